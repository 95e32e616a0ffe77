// Included once per target by dispatch.cpp. Loops over channels-last pixels, for norms and pools.

namespace kiln::detail::cpu::HWY_NAMESPACE {

template <bool Scales, bool Adds, bool Clips>
void finish_with(Index pixels, Index channels, const float* x, const Finish finish, float* y) {
  for (Index at = 0; at < pixels * channels; at += channels) {
    for_each_vector(channels, [=](Index c, Index n) {
      Vec v = load(x + at + c, n);
      if constexpr (Scales) v = hn::MulAdd(v, load(finish.scale + c, n), load(finish.shift + c, n));
      if constexpr (Adds) v = v + load(finish.residual + at + c, n);
      store(Clips ? clamp(v, finish.activation.low, finish.activation.high) : v, y + at + c, n);
    });
  }
}

void finish_pixels(Index pixels, Index channels, const float* x, const Finish& finish, float* y) {
  constexpr std::array variants{finish_with<false, false, false>, finish_with<false, false, true>,
                                finish_with<false, true, false>,  finish_with<false, true, true>,
                                finish_with<true, false, false>,  finish_with<true, false, true>,
                                finish_with<true, true, false>,   finish_with<true, true, true>};
  variants[(finish.scale != nullptr ? 4U : 0U) + (finish.residual != nullptr ? 2U : 0U) +
           (finish.activation.is_clamp() ? 1U : 0U)](pixels, channels, x, finish, y);
  if (finish.activation.needs_own_pass()) activate(finish.activation, pixels * channels, y, y);
}

/// Several vectors of channels at a time, so that the additions do not wait for each other.
template <std::size_t Vectors, bool HasOther>
HWY_INLINE void sum_channels(Index pixels, Index channels, Index n, const float* x, const float* centre,
                             const float* other, float* sums, float* products) {
  std::array<Vec, Vectors> total;
  std::array<Vec, Vectors> product;
  HWY_UNROLL(4)
  for (std::size_t v = 0; v < Vectors; ++v) total[v] = product[v] = splat(0);
  for (Index at = 0; at < pixels * channels; at += channels) {
    HWY_UNROLL(4)
    for (std::size_t v = 0; v < Vectors; ++v) {
      const Vec deviation = load(x + at + v * lanes, n) - load(centre + v * lanes, n);
      const Vec u = HasOther ? load(other + at + v * lanes, n) : deviation;
      total[v] = total[v] + u;
      product[v] = hn::MulAdd(u, deviation, product[v]);
    }
  }
  HWY_UNROLL(4)
  for (std::size_t v = 0; v < Vectors; ++v) {
    store(load(sums + v * lanes, n) + total[v], sums + v * lanes, n);
    store(load(products + v * lanes, n) + product[v], products + v * lanes, n);
  }
}

template <bool HasOther>
void channel_sums_with(Index pixels, Index channels, const float* x, const float* centre, const float* other,
                       float* sums, float* products) {
  Index c = 0;
  for (; c + 4 * lanes <= channels; c += 4 * lanes)
    sum_channels<4, HasOther>(pixels, channels, lanes, x + c, centre + c, other + c, sums + c, products + c);
  for (; c + 2 * lanes <= channels; c += 2 * lanes)
    sum_channels<2, HasOther>(pixels, channels, lanes, x + c, centre + c, other + c, sums + c, products + c);
  for (; c < channels; c += lanes)
    sum_channels<1, HasOther>(pixels, channels, channels - c, x + c, centre + c, other + c, sums + c, products + c);
}

void channel_sums(Index pixels, Index channels, const float* x, const float* centre, const float* other, float* sums,
                  float* products) {
  if (other != nullptr)
    channel_sums_with<true>(pixels, channels, x, centre, other, sums, products);
  else
    channel_sums_with<false>(pixels, channels, x, centre, x, sums, products);
}

void norm_backward(Index pixels, Index channels, const float* x, const float* centre, const float* grad,
                   const float* abc, float* dx) {
  for (Index at = 0; at < pixels * channels; at += channels) {
    for_each_vector(channels, [=](Index c, Index n) {
      const Vec rest = hn::MulAdd(load(x + at + c, n) - load(centre + c, n), load(abc + channels + c, n),
                                  load(abc + 2 * channels + c, n));
      store(hn::MulAdd(load(grad + at + c, n), load(abc + c, n), rest), dx + at + c, n);
    });
  }
}

constexpr hn::RebindToSigned<Tag> int_tag;
constexpr hn::Rebind<std::uint8_t, Tag> byte_tag;

/// The range of taps of window `out_index` that do not fall in the padding.
HWY_INLINE std::pair<Index, Index> taps_inside(const WindowAxis& axis, Index out_index) {
  Index first = 0;
  Index last = axis.kernel;
  while (axis.cell(out_index, first) < 0) ++first;
  while (axis.cell(out_index, last - 1) >= axis.input) --last;
  return {first, last};
}

template <std::size_t Vectors, bool KeepsTaps>
HWY_INLINE void pool_window(std::span<const PoolLine> lines, Index start, Index step, Index first, Index last, Index n,
                            float* y, std::uint8_t* taps) {
  std::array<Vec, Vectors> best;
  std::array<hn::Vec<decltype(int_tag)>, Vectors> winner;
  HWY_UNROLL(2)
  for (std::size_t v = 0; v < Vectors; ++v) {
    best[v] = splat(-std::numeric_limits<float>::infinity());
    winner[v] = hn::Set(int_tag, lines[0].first_tap + static_cast<int>(first));
  }
  for (const PoolLine& line : lines) {
    for (Index tap = first; tap < last; ++tap) {
      HWY_UNROLL(2)
      for (std::size_t v = 0; v < Vectors; ++v) {
        const Vec next = load(line.values + (start + tap * step) + v * lanes, n);
        const auto wins = hn::Or(hn::Gt(next, best[v]), hn::IsNaN(next));
        best[v] = hn::IfThenElse(wins, next, best[v]);
        if constexpr (KeepsTaps)
          winner[v] = hn::IfThenElse(hn::RebindMask(int_tag, wins),
                                     hn::Set(int_tag, line.first_tap + static_cast<int>(tap)), winner[v]);
      }
    }
  }
  HWY_UNROLL(2)
  for (std::size_t v = 0; v < Vectors; ++v) {
    store(best[v], y + v * lanes, n);
    if (KeepsTaps && n >= lanes)
      hn::StoreU(hn::U8FromU32(hn::BitCast(hn::RebindToUnsigned<Tag>(), winner[v])), byte_tag, taps + v * lanes);
    else if (KeepsTaps)
      hn::StoreN(hn::DemoteTo(byte_tag, winner[v]), byte_tag, taps, static_cast<std::size_t>(n));
  }
}

template <bool KeepsTaps>
void max_pool_with(const WindowAxis axis, Index channels, std::span<const PoolLine> lines, float* y,
                   std::uint8_t* taps) {
  for (Index out_index = 0; out_index < axis.output; ++out_index) {
    const auto [first, last] = taps_inside(axis, out_index);
    const Index start = axis.cell(out_index, 0) * channels;
    const Index at = out_index * channels;
    const Index step = axis.dilation * channels;
    Index c = 0;
    for (; c + 2 * lanes <= channels; c += 2 * lanes)
      pool_window<2, KeepsTaps>(lines, start + c, step, first, last, lanes, y + at + c,
                                KeepsTaps ? taps + at + c : taps);
    for (; c < channels; c += lanes)
      pool_window<1, KeepsTaps>(lines, start + c, step, first, last, channels - c, y + at + c,
                                KeepsTaps ? taps + at + c : taps);
  }
}

void max_pool(const WindowAxis& axis, Index channels, std::span<const PoolLine> lines, float* y, std::uint8_t* taps) {
  if (taps != nullptr)
    max_pool_with<true>(axis, channels, lines, y, taps);
  else
    max_pool_with<false>(axis, channels, lines, y, taps);
}

template <bool Adds>
void unpool_line(const WindowAxis axis, Index channels, const PoolLine line, float* dx) {
  for (Index out_index = 0; out_index < axis.output; ++out_index) {
    const auto [first, last] = taps_inside(axis, out_index);
    const Index at = out_index * channels;
    for (Index tap = first; tap < last; ++tap) {
      float* cell = dx + axis.cell(out_index, tap) * channels;
      const auto number = hn::Set(int_tag, line.first_tap + static_cast<int>(tap));
      for_each_vector(channels, [=](Index c, Index n) {
        const auto argmax_taps = load(byte_tag, line.taps + at + c, n);
        const Vec routed = hn::IfThenElseZero(hn::RebindMask(tag, hn::Eq(hn::PromoteTo(int_tag, argmax_taps), number)),
                                              load(line.values + at + c, n));
        store(Adds ? routed + load(cell + c, n) : routed, cell + c, n);
      });
    }
  }
}

void max_unpool(const WindowAxis& axis, Index channels, std::span<const PoolLine> lines, float* dx) {
  const bool tiles_exactly =
      axis.kernel == axis.stride && axis.dilation == 1 && axis.cell(axis.output, 0) >= axis.input;
  if (lines.size() == 1 && tiles_exactly) return unpool_line<false>(axis, channels, lines[0], dx);
  std::fill_n(dx, axis.input * channels, 0.0F);
  for (const PoolLine& line : lines) unpool_line<true>(axis, channels, line, dx);
}

}  // namespace kiln::detail::cpu::HWY_NAMESPACE
