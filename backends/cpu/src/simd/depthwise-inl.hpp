// Included once per target by dispatch.cpp. Depthwise convs on channels-last pixels.

namespace kiln::detail::cpu::HWY_NAMESPACE {

/// The taps in a row of the commonest window.
constexpr Index row_taps = 3;

/// Whether the taps come in such rows, along which each reads what the one before reads for the next pixel.
bool slides_by_one(const DepthwiseRun& run) {
  if (run.taps.size() % row_taps != 0) return false;
  for (std::size_t t = 1; t < run.taps.size(); ++t) {
    if (t % row_taps != 0 && run.taps[t].source != run.taps[t - 1].source + run.source_step) return false;
  }
  return true;
}

/// Several pixels at a time, so that each weight is loaded once for all and the additions do not wait for each other.
/// Each pixel of the source is loaded once for `Taps` taps.
template <Index Pixels, Index Taps>
HWY_INLINE void filter_pixels(const DepthwiseRun run, const float* source, const float* weight, const Finish finish,
                              Index start, float* result) {
  for_each_vector(run.channels, [=](Index c, Index n) {
    std::array<Vec, Pixels> sums;
    HWY_UNROLL(8)
    for (Index i = 0; i < Pixels; ++i) sums[i] = splat(0);
    for (const DepthwiseTap* tap = run.taps.data(); tap != run.taps.data() + run.taps.size(); tap += Taps) {
      std::array<Vec, Taps> factors;
      HWY_UNROLL(3)
      for (Index t = 0; t < Taps; ++t) factors[t] = load(weight + tap[t].weight + c, n);
      const float* first = source + tap->source + c;
      HWY_UNROLL(8)
      for (Index i = 0; i < Pixels + Taps - 1; ++i) {
        const Vec pixel = load(first + i * run.source_step, n);
        HWY_UNROLL(3)
        for (Index t = 0; t < Taps; ++t) {
          if (i - t >= 0 && i - t < Pixels) sums[i - t] = hn::MulAdd(pixel, factors[t], sums[i - t]);
        }
      }
    }
    const Vec scale = finish.scale != nullptr ? load(finish.scale + c, n) : splat(1);
    const Vec shift = finish.shift != nullptr ? load(finish.shift + c, n) : splat(0);
    HWY_UNROLL(8)
    for (Index i = 0; i < Pixels; ++i) {
      const Index at = start + i * run.result_step + c;
      Vec value = hn::MulAdd(sums[i], scale, shift);
      if (finish.residual != nullptr) value = value + load(finish.residual + at, n);
      if (finish.activation.is_clamp()) value = clamp(value, finish.activation.low, finish.activation.high);
      store(value, result + at, n);
    }
  });
}

template <Index Pixels, Index Taps = 1>
void filter_blocks(const DepthwiseRun& run, const float* source, const float* weight, const Finish& finish,
                   float* result) {
  for (Index next = 0; next < run.pixels; next += Pixels) {
    const Index first = std::min(next, run.pixels - Pixels);  // the last block may overlap the one before
    filter_pixels<Pixels, Taps>(run, source + first * run.source_step, weight, finish,
                                run.result_start + first * run.result_step, result);
  }
}

void depthwise(const DepthwiseRun& run, const float* source, const float* weight, const Finish& finish, float* result) {
  if (run.pixels >= 6 && slides_by_one(run)) return filter_blocks<6, row_taps>(run, source, weight, finish, result);
  if (run.pixels == 5 && slides_by_one(run)) return filter_blocks<5, row_taps>(run, source, weight, finish, result);
  const auto blocks = run.pixels >= 6 ? filter_blocks<6> : run.pixels >= 3 ? filter_blocks<3> : filter_blocks<1>;
  blocks(run, source, weight, finish, result);
}

/// Several taps at a time, so that each gradient is loaded once for all.
template <std::size_t Taps>
void correlate_taps(const DepthwiseRun run, const DepthwiseTap* taps, const float* source, const float* dy, float* dw) {
  for_each_vector(run.channels, [=](Index c, Index n) {
    std::array<Vec, Taps> sums;
    HWY_UNROLL(9)
    for (std::size_t t = 0; t < Taps; ++t) sums[t] = splat(0);
    for (Index i = 0; i < run.pixels; ++i) {
      const Vec gradient = load(dy + i * run.result_step + c, n);
      const float* pixel = source + i * run.source_step + c;
      HWY_UNROLL(9)
      for (std::size_t t = 0; t < Taps; ++t) sums[t] = hn::MulAdd(load(pixel + taps[t].source, n), gradient, sums[t]);
    }
    HWY_UNROLL(9)
    for (std::size_t t = 0; t < Taps; ++t)
      store(load(dw + taps[t].weight + c, n) + sums[t], dw + taps[t].weight + c, n);
  });
}

void depthwise_weight_gradient(const DepthwiseRun& run, const float* source, const float* dy, float* dw) {
  const DepthwiseTap* next = run.taps.data();
  const DepthwiseTap* end = next + run.taps.size();
  for (; end - next >= 9; next += 9) correlate_taps<9>(run, next, source, dy + run.result_start, dw);
  for (; end - next >= 3; next += 3) correlate_taps<3>(run, next, source, dy + run.result_start, dw);
  for (; next < end; ++next) correlate_taps<1>(run, next, source, dy + run.result_start, dw);
}

}  // namespace kiln::detail::cpu::HWY_NAMESPACE
