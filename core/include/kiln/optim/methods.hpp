#pragma once

#include "kiln/ops/adam.hpp"
#include "kiln/optim/optimizer.hpp"

/// The optimizers, with PyTorch's formulas and defaults.
namespace kiln {

namespace detail {
template <class B>
Value<B> add_scaled(Value<B> a, double scale, Value<B> b) {
  if (scale == 0) return a;
  return apply<B>(op::AddScaled{scale}, std::move(a), std::move(b));
}
}  // namespace detail

namespace optim {

struct SGDOptions {
  static constexpr std::string_view type_name = "SGDOptions";
  static constexpr auto slot_names = names("momentum_buffer");
  static constexpr bool reuses_state = true;
  double lr = 1e-3;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;

  void check() const;

  template <class B>
  Value<B> update(Value<B> parameter, Value<B> grad, ParameterState<B, 1>& state) const {
    grad = detail::add_scaled(std::move(grad), weight_decay, parameter);
    if (momentum != 0) {
      if (dampening != 0 && state.steps > 1) grad = std::move(grad) * (1 - dampening);
      const Value<B> velocity = detail::add_scaled(grad, momentum, state.take(0, parameter));
      state.slots[0] = velocity;
      grad = nesterov ? detail::add_scaled(std::move(grad), momentum, velocity) : velocity;
    }
    return detail::add_scaled(std::move(parameter), -lr, std::move(grad));
  }
};

template <bool Decoupled>
struct BasicAdamOptions {
  static constexpr std::string_view type_name = Decoupled ? "AdamWOptions" : "AdamOptions";
  static constexpr auto slot_names = names("exp_avg", "exp_avg_sq");
  static constexpr bool reuses_state = true;
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = Decoupled ? 0.01 : 0;

  void check() const;

  template <class B>
  Value<B> update(Value<B> parameter, const Value<B>& grad, ParameterState<B, 2>& state) const {
    Value<B> old_mean = state.take(0, parameter);
    Value<B> old_square = state.take(1, parameter);
    auto [updated, mean, square] = apply<B>(op::AdamStep{.lr = lr,
                                                         .beta1 = beta1,
                                                         .beta2 = beta2,
                                                         .eps = eps,
                                                         .weight_decay = weight_decay,
                                                         .decoupled = Decoupled,
                                                         .step = state.steps},
                                            std::move(parameter), grad, std::move(old_mean), std::move(old_square));
    state.slots = {std::move(mean), std::move(square)};
    return std::move(updated);
  }
};

using AdamOptions = BasicAdamOptions<false>;
using AdamWOptions = BasicAdamOptions<true>;

struct RMSpropOptions {
  static constexpr std::string_view type_name = "RMSpropOptions";
  static constexpr auto slot_names = names("square_avg", "grad_avg", "momentum_buffer");
  static constexpr bool reuses_state = true;
  double lr = 1e-2;
  double alpha = 0.99;
  double eps = 1e-8;
  double weight_decay = 0;
  double momentum = 0;
  bool centered = false;

  void check() const;

  template <class B>
  Value<B> update(Value<B> parameter, Value<B> grad, ParameterState<B, 3>& state) const {
    const auto remember = [&](std::size_t slot, double decay, double share, Value<B> now) {
      return state.slots[slot].emplace(detail::add_scaled(state.take(slot, parameter) * decay, share, std::move(now)));
    };
    grad = detail::add_scaled(std::move(grad), weight_decay, parameter);
    Value<B> variance = remember(0, alpha, 1 - alpha, grad * grad);
    if (centered) {
      const Value<B> mean = remember(1, alpha, 1 - alpha, grad);
      variance = variance - mean * mean;
    }
    Value<B> direction = std::move(grad) / (sqrt(std::move(variance)) + eps);
    if (momentum != 0) direction = remember(2, momentum, 1, std::move(direction));
    return detail::add_scaled(std::move(parameter), -lr, std::move(direction));
  }
};

template <class B>
using SGD = Optimizer<B, SGDOptions>;
template <class B>
using Adam = Optimizer<B, AdamOptions>;
template <class B>
using AdamW = Optimizer<B, AdamWOptions>;
template <class B>
using RMSprop = Optimizer<B, RMSpropOptions>;

}  // namespace optim
}  // namespace kiln
