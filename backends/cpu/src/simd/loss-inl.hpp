// Included once per target by dispatch.cpp. The losses that compare each element with its target.

namespace kiln::detail::cpu::HWY_NAMESPACE {

void point_loss(PointLossKind kind, float delta, Index count, const float* x, const float* target, float* y) {
  for_each_vector(count, [=](Index i, Index n) {
    const Vec value = load(x + i, n);
    const Vec wanted = load(target + i, n);
    const Vec gap = hn::Abs(value - wanted);
    switch (kind) {
      case PointLossKind::l1_loss: return store(gap, y + i, n);
      case PointLossKind::mse_loss: return store(gap * gap, y + i, n);
      case PointLossKind::huber_loss:
        return store(
            hn::IfThenElse(gap < splat(delta), gap * gap * splat(0.5F), (gap - splat(delta / 2)) * splat(delta)), y + i,
            n);
      case PointLossKind::binary_cross_entropy_with_logits:
        return store(relu(value) - value * wanted + hn::Log1p(tag, exponential(hn::Neg(hn::Abs(value)))), y + i, n);
      case PointLossKind::binary_cross_entropy: return store(splat(NAN), y + i, n);
    }
  });
}

void point_slope(PointLossKind kind, float delta, float factor, Index count, const float* x, const float* target,
                 float* dx) {
  for_each_vector(count, [=](Index i, Index n) {
    const Vec value = load(x + i, n);
    const Vec wanted = load(target + i, n);
    const Vec gap = value - wanted;
    const auto give = [&](Vec slope) { store(slope * splat(factor), dx + i, n); };
    switch (kind) {
      case PointLossKind::l1_loss:
        return give(hn::IfThenElseZero(gap > splat(0), splat(1)) - hn::IfThenElseZero(gap < splat(0), splat(1)));
      case PointLossKind::mse_loss: return give(gap + gap);
      case PointLossKind::huber_loss: return give(clamp(gap, -delta, delta));
      case PointLossKind::binary_cross_entropy_with_logits: return give(logistic(value) - wanted);
      case PointLossKind::binary_cross_entropy: return give(splat(NAN));
    }
  });
}

}  // namespace kiln::detail::cpu::HWY_NAMESPACE
