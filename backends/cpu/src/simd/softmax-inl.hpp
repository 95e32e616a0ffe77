// Included once per target by dispatch.cpp. Softmax along one contiguous line.

namespace kiln::detail::cpu::HWY_NAMESPACE {

HWY_INLINE Vec first_lanes(Vec values, Index count) {
  return hn::IfThenElseZero(hn::FirstN(tag, static_cast<std::size_t>(count)), values);
}

void softmax(bool takes_log, Index count, const float* x, float* y) {
  const Vec top = splat(extreme(true, count, x));
  Vec sums = splat(0);
  for_each_vector(count, [&](Index i, Index n) {
    const Vec shifted = load(x + i, n) - top;
    const Vec power = exponential(shifted);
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
