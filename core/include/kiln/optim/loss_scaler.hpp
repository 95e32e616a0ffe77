#pragma once

#include "kiln/tensor/gradients.hpp"

namespace kiln::optim {

/// `torch.amp.GradScaler`: keeps small gradients from vanishing in f16, by multiplying the loss with the largest factor
/// under which they stay finite. bf16 has the range of f32, and needs none.
struct LossScaler {
  double scale = 65536;                 ///< The present factor.
  std::int64_t growth_interval = 2000;  ///< It doubles after this many steps without an overflow.
  std::int64_t finite_steps = 0;        ///< The steps since it last changed.

  /// `loss.backward()`, with gradients that are `scale` times too large.
  template <class B>
  Gradients<B> backward(const Tensor<B, 0>& loss) const {
    return Tensor<B, 0>(Value<B>(loss.primitive()).widened() * scale).backward();
  }

  /// Divides `gradients` by `scale`, and adapts that for the next step. Returns false if one of them has overflowed;
  /// skip the optimizer's step then. It waits for the device.
  template <class B>
  [[nodiscard]] bool unscale(Gradients<B>& gradients) {
    using V = Value<typename B::Inner>;
    std::optional<V> zero_or_nan;
    for (auto& [leaf, gradient] : detail::by_leaf(gradients)) {
      gradient = std::move(gradient) * (1 / scale);
      const V part = (gradient * 0.0).sum().cast(DType::f32);
      zero_or_nan = zero_or_nan ? *zero_or_nan + part : part;
    }
    const bool are_finite = !zero_or_nan || B::Inner::read(*zero_or_nan).template item<double>() == 0;
    adapt(are_finite);
    return are_finite;
  }

 private:
  void adapt(bool are_finite);
};

}  // namespace kiln::optim
