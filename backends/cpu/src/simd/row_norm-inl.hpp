// Included once per target by dispatch.cpp. Layer norm and RMS norm of one row.

namespace kiln::detail::cpu::HWY_NAMESPACE {

HWY_INLINE RowMoments row_moments(const RowNorm& norm, const float* x) {
  const auto width = static_cast<float>(norm.width);
  // Deviations from a first mean, since E[x^2] - E[x]^2 would cancel where the mean is large.
  const float rough_mean = norm.centres ? sum(norm.width, x) / width : 0;
  Vec sums = splat(0);
  Vec squares = splat(0);
  for_each_vector(norm.width, [&](Index i, Index n) {
    const Vec deviation = first_lanes(load(x + i, n) - splat(rough_mean), n);
    sums = sums + deviation;
    squares = hn::MulAdd(deviation, deviation, squares);
  });
  const float correction = norm.centres ? hn::ReduceSum(tag, sums) / width : 0;
  const float variance = hn::ReduceSum(tag, squares) / width - correction * correction;
  return {rough_mean + correction, 1 / std::sqrt(std::max(variance, 0.0F) + norm.eps)};
}

RowMoments row_norm(const RowNorm& norm, const float* x, float* y) {
  const RowMoments moments = row_moments(norm, x);
  for_each_vector(norm.width, [=](Index i, Index n) {
    const Vec scaled = (load(x + i, n) - splat(moments.mean)) * splat(moments.inverse_std) * load(norm.weight + i, n);
    store(norm.bias != nullptr ? scaled + load(norm.bias + i, n) : scaled, y + i, n);
  });
  return moments;
}

void row_norm_backward(const RowNorm& norm, const float* x, const float* grad, float* dx, float* sums) {
  const RowMoments moments = row_moments(norm, x);
  const auto standard = [=](Index i, Index n) {
    return first_lanes((load(x + i, n) - splat(moments.mean)) * splat(moments.inverse_std), n);
  };
  Vec plain = splat(0);
  Vec aligned = splat(0);
  for_each_vector(norm.width, [&](Index i, Index n) {
    const Vec dy = load(grad + i, n);
    const Vec scaled = dy * load(norm.weight + i, n);
    plain = plain + scaled;
    aligned = hn::MulAdd(scaled, standard(i, n), aligned);
    store(hn::MulAdd(dy, standard(i, n), load(sums + i, n)), sums + i, n);
    store(dy + load(sums + norm.width + i, n), sums + norm.width + i, n);
  });
  const Vec width = splat(static_cast<float>(norm.width));
  const Vec shift = norm.centres ? hn::SumOfLanes(tag, plain) / width : splat(0);
  const Vec slope = hn::SumOfLanes(tag, aligned) / width;
  for_each_vector(norm.width, [=](Index i, Index n) {
    const Vec centred = hn::MulSub(load(grad + i, n), load(norm.weight + i, n), shift);
    store(hn::NegMulAdd(standard(i, n), slope, centred) * splat(moments.inverse_std), dx + i, n);
  });
}

}  // namespace kiln::detail::cpu::HWY_NAMESPACE
