// Included once per target by dispatch.cpp. Attention's loops over one row, and the rotary embedding.

namespace kiln::detail::cpu::HWY_NAMESPACE {

float attention_softmax(Index count, float scale, float* x) {
  if (count == 0) return 0;
  const float greatest = greatest_scaled(count, scale, x);
  if (greatest == -std::numeric_limits<float>::infinity() && !std::isnan(extreme(true, count, x))) {
    std::fill_n(x, count, 0.0F);
    return 0;
  }
  Vec sums = splat(0);
  for_each_vector(count, [&](Index i, Index n) {
    const Vec power = decay(load(x + i, n) * splat(scale) - splat(greatest));
    sums = sums + first_lanes(power, n);
    store(power, x + i, n);
  });
  const float total = hn::ReduceSum(tag, sums);
  const Vec share = splat(1 / total);
  for_each_vector(count, [=](Index i, Index n) { store(load(x + i, n) * share, x + i, n); });
  return greatest + std::log(total);
}

void attention_softmax_backward(Index count, float scale, const float* weights, float* grad) {
  Vec sums = splat(0);
  for_each_vector(count, [&](Index i, Index n) { sums = hn::MulAdd(load(grad + i, n), load(weights + i, n), sums); });
  const Vec total = hn::SumOfLanes(tag, sums);
  for_each_vector(count, [=](Index i, Index n) {
    store(load(weights + i, n) * (load(grad + i, n) - total) * splat(scale), grad + i, n);
  });
}

void rotate(Index half, const float* x, const float* cosines, const float* sines, float* y) {
  for_each_vector(half, [=](Index i, Index n) {
    const Vec a = load(x + i, n);
    const Vec b = load(x + half + i, n);
    const Vec cosine = load(cosines + i, n);
    const Vec sine = load(sines + i, n);
    store(hn::NegMulAdd(b, sine, a * cosine), y + i, n);
    store(hn::MulAdd(a, sine, b * cosine), y + half + i, n);
  });
}

}  // namespace kiln::detail::cpu::HWY_NAMESPACE
