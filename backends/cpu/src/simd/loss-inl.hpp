// Included once per target by dispatch.cpp. The losses that compare each element with its target.

namespace kiln::detail::cpu::HWY_NAMESPACE {

void point_loss(PointLossKind kind, float delta, Index count, const float* x, const float* target, float* y) {
  for_each_vector(count, [=](Index i, Index n) {
    const Vec value = load(x + i, n);
    const Vec wanted = load(target + i, n);
    const Vec gap = hn::Abs(value - wanted);
    Vec loss = gap;
    if (kind == PointLossKind::mse_loss) loss = gap * gap;
    if (kind == PointLossKind::huber_loss)
      loss = hn::IfThenElse(gap < splat(delta), gap * gap * splat(0.5F), (gap - splat(delta / 2)) * splat(delta));
    if (kind == PointLossKind::binary_cross_entropy_with_logits)
      loss = relu(value) - value * wanted + hn::Log1p(tag, exponential(hn::Neg(hn::Abs(value))));
    store(loss, y + i, n);
  });
}

void point_slope(PointLossKind kind, float delta, float factor, Index count, const float* x, const float* target,
                 float* dx) {
  for_each_vector(count, [=](Index i, Index n) {
    const Vec value = load(x + i, n);
    const Vec wanted = load(target + i, n);
    const Vec gap = value - wanted;
    Vec slope = gap + gap;
    if (kind == PointLossKind::l1_loss)
      slope = hn::IfThenElseZero(gap > splat(0), splat(1)) - hn::IfThenElseZero(gap < splat(0), splat(1));
    if (kind == PointLossKind::huber_loss) slope = clamp(gap, -delta, delta);
    if (kind == PointLossKind::binary_cross_entropy_with_logits) slope = logistic(value) - wanted;
    store(slope * splat(factor), dx + i, n);
  });
}

}  // namespace kiln::detail::cpu::HWY_NAMESPACE
