// Included once per target by dispatch.cpp. Softmax along one contiguous line.

namespace kiln::detail::cpu::HWY_NAMESPACE {

HWY_INLINE Vec first_lanes(Vec values, Index count) {
  return hn::IfThenElseZero(hn::FirstN(tag, static_cast<std::size_t>(count)), values);
}

/// The greatest of `scale * x`. Unlike `extreme` it may overlook a NaN, which reaches a softmax's sum all the same.
float greatest_scaled(Index count, float scale, const float* x) {
  if (count < lanes) return extreme(scale >= 0, count, x) * scale;
  Vec even = load(x + count - lanes) * splat(scale);
  Vec odd = load(x) * splat(scale);
  Index i = lanes;
  for (; i + 2 * lanes <= count; i += 2 * lanes) {
    even = hn::Max(even, load(x + i) * splat(scale));
    odd = hn::Max(odd, load(x + i + lanes) * splat(scale));
  }
  if (i + lanes <= count) even = hn::Max(even, load(x + i) * splat(scale));
  return hn::ReduceMax(tag, hn::Max(even, odd));
}

void softmax(bool takes_log, Index count, const float* x, float* y) {
  const Vec top = splat(greatest_scaled(count, 1, x));
  Vec sums = splat(0);
  for_each_vector(count, [&](Index i, Index n) {
    const Vec shifted = load(x + i, n) - top;
    const Vec power = takes_log ? decay(shifted) : exponential(shifted);
    sums = sums + first_lanes(power, n);
    store(takes_log ? shifted : power, y + i, n);
  });
  const float total = hn::ReduceSum(tag, sums);
  const Vec norm = splat(takes_log ? std::log(total) : total);
  for_each_vector(
      count, [=](Index i, Index n) { store(takes_log ? load(y + i, n) - norm : load(y + i, n) / norm, y + i, n); });
}

void softmax_backward(bool takes_log, Index count, const float* y, const float* grad, float* dx) {
  Vec sums = splat(0);
  for_each_vector(count, [&](Index i, Index n) {
    sums = hn::MulAdd(load(grad + i, n), takes_log ? splat(1) : load(y + i, n), sums);
  });
  const Vec total = hn::SumOfLanes(tag, sums);
  for_each_vector(count, [=](Index i, Index n) {
    const Vec out = load(y + i, n);
    const Vec dy = load(grad + i, n);
    store(takes_log ? hn::NegMulAdd(exponential(out), total, dy) : out * (dy - total), dx + i, n);
  });
}

}  // namespace kiln::detail::cpu::HWY_NAMESPACE
