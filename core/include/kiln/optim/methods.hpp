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

op::AdamStep adam_step_of(const auto& options, bool decoupled, std::int64_t step) {
  return {.lr = options.lr,
          .beta1 = options.beta1,
          .beta2 = options.beta2,
          .eps = options.eps,
          .weight_decay = options.weight_decay,
          .decoupled = decoupled,
          .step = step};
}
}  // namespace detail

namespace optim {

/// The options and update rule of `SGD`.
struct SGDOptions {
  static constexpr std::string_view type_name = "SGDOptions";
  static constexpr auto slot_names = names("momentum_buffer");  ///< The state kept for each parameter.
  static constexpr bool reuses_state = true;                    ///< `update` overwrites the state in place.
  double lr = 1e-3;                                             ///< The learning rate.
  double momentum = 0;      ///< The decay of the momentum buffer, or 0 for no momentum.
  double dampening = 0;     ///< Gradients after the first enter the buffer scaled by 1 - dampening.
  double weight_decay = 0;  ///< The L2 penalty, added to the gradient.
  bool nesterov = false;    ///< Whether to use Nesterov momentum.

  /// What a parameter group may change.
  struct Changes {
    /// \cond
    std::optional<double> lr = {};
    std::optional<double> momentum = {};
    std::optional<double> dampening = {};
    std::optional<double> weight_decay = {};
    std::optional<bool> nesterov = {};
    /// \endcond
  };

  /// Throws if an option is invalid.
  void check() const;

  /// Returns the parameter after one step, and updates `state`.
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

/// The options and update rule of `Adam`, or of `AdamW` if `Decoupled`.
template <bool Decoupled>
struct BasicAdamOptions {
  static constexpr std::string_view type_name = Decoupled ? "AdamWOptions" : "AdamOptions";
  static constexpr auto slot_names = names("exp_avg", "exp_avg_sq");  ///< The state kept for each parameter.
  static constexpr bool reuses_state = true;                          ///< `update` overwrites the state in place.
  double lr = 1e-3;                                                   ///< The learning rate.
  double beta1 = 0.9;                                                 ///< The decay of the gradient's moving average.
  double beta2 = 0.999;  ///< The decay of the squared gradient's moving average.
  double eps = 1e-8;     ///< Added to the denominator.
  /// An L2 penalty on the gradient, or if `Decoupled` a decay of the parameter itself.
  double weight_decay = Decoupled ? 0.01 : 0;

  /// What a parameter group may change.
  struct Changes {
    /// \cond
    std::optional<double> lr = {};
    std::optional<double> beta1 = {};
    std::optional<double> beta2 = {};
    std::optional<double> eps = {};
    std::optional<double> weight_decay = {};
    /// \endcond
  };

  /// Throws if an option is invalid.
  void check() const;

  /// Returns the parameter after one step, and updates `state`.
  template <class B>
  Value<B> update(Value<B> parameter, const Value<B>& grad, ParameterState<B, 2>& state) const {
    Value<B> old_mean = state.take(0, parameter);
    Value<B> old_square = state.take(1, parameter);
    auto [updated, mean, square] = apply<B>(detail::adam_step_of(*this, Decoupled, state.steps), std::move(parameter),
                                            grad, std::move(old_mean), std::move(old_square));
    state.slots = {std::move(mean), std::move(square)};
    return std::move(updated);
  }
};

/// The options of `Adam`.
using AdamOptions = BasicAdamOptions<false>;
/// The options of `AdamW`.
using AdamWOptions = BasicAdamOptions<true>;

/// The options and update rule of `RMSprop`.
struct RMSpropOptions {
  static constexpr std::string_view type_name = "RMSpropOptions";
  /// The state kept for each parameter.
  static constexpr auto slot_names = names("square_avg", "grad_avg", "momentum_buffer");
  static constexpr bool reuses_state = true;  ///< `update` overwrites the state in place.
  double lr = 1e-2;                           ///< The learning rate.
  double alpha = 0.99;                        ///< The decay of the moving averages.
  double eps = 1e-8;                          ///< Added to the denominator.
  double weight_decay = 0;                    ///< The L2 penalty, added to the gradient.
  double momentum = 0;                        ///< The decay of the momentum buffer, or 0 for no momentum.
  bool centered = false;                      ///< Whether to normalise by the gradient's variance, not its mean square.

  /// What a parameter group may change.
  struct Changes {
    /// \cond
    std::optional<double> lr = {};
    std::optional<double> alpha = {};
    std::optional<double> eps = {};
    std::optional<double> weight_decay = {};
    std::optional<double> momentum = {};
    std::optional<bool> centered = {};
    /// \endcond
  };

  /// Throws if an option is invalid.
  void check() const;

  /// Returns the parameter after one step, and updates `state`.
  template <class B>
  Value<B> update(Value<B> parameter, Value<B> grad, ParameterState<B, 3>& state) const {
    const auto accumulate = [&](std::size_t slot, double decay, double share, Value<B> now) {
      return state.slots[slot].emplace(detail::add_scaled(state.take(slot, parameter) * decay, share, std::move(now)));
    };
    grad = detail::add_scaled(std::move(grad), weight_decay, parameter);
    Value<B> variance = accumulate(0, alpha, 1 - alpha, grad * grad);
    if (centered) {
      const Value<B> mean = accumulate(1, alpha, 1 - alpha, grad);
      variance = variance - mean * mean;
    }
    Value<B> direction = std::move(grad) / (sqrt(std::move(variance)) + eps);
    if (momentum != 0) direction = accumulate(2, momentum, 1, std::move(direction));
    return detail::add_scaled(std::move(parameter), -lr, std::move(direction));
  }
};

}  // namespace optim

namespace detail {

template <>
inline constexpr bool is_compiled_method<optim::SGDOptions> = true;
template <bool Decoupled>
inline constexpr bool is_compiled_method<optim::BasicAdamOptions<Decoupled>> = true;

template <>
struct ListStep<optim::SGDOptions> {
  static std::optional<std::size_t> slots_of(const optim::SGDOptions& sgd) {
    return sgd.dampening != 0 ? std::nullopt : std::optional<std::size_t>(sgd.momentum != 0 ? 1 : 0);
  }

  static void update(const optim::SGDOptions& sgd, auto& lists) {
    auto& [steps, parameters, gradients, slots] = lists;
    gradients = add_scaled_each(std::move(gradients), sgd.weight_decay, parameters);
    if (sgd.momentum != 0) {
      slots[0] = add_scaled_each(gradients, sgd.momentum, std::move(slots[0]));
      gradients = sgd.nesterov ? add_scaled_each(std::move(gradients), sgd.momentum, slots[0]) : slots[0];
    }
    parameters = add_scaled_each(std::move(parameters), -sgd.lr, std::move(gradients));
  }
};

template <bool Decoupled>
struct ListStep<optim::BasicAdamOptions<Decoupled>> {
  static std::optional<std::size_t> slots_of(const optim::BasicAdamOptions<Decoupled>&) { return 2; }

  static void update(const optim::BasicAdamOptions<Decoupled>& adam, auto& lists) {
    auto& [steps, parameters, gradients, slots] = lists;
    auto [updated, means, squares] = adam_step_each(adam_step_of(adam, Decoupled, steps), std::move(parameters),
                                                    std::move(gradients), std::move(slots[0]), std::move(slots[1]));
    parameters = std::move(updated);
    slots = {std::move(means), std::move(squares)};
  }
};

}  // namespace detail

namespace optim {

/// `torch.optim.SGD`, made from `SGDOptions`.
template <class B>
using SGD = Optimizer<B, SGDOptions>;
/// `torch.optim.Adam`, made from `AdamOptions`.
template <class B>
using Adam = Optimizer<B, AdamOptions>;
/// `torch.optim.AdamW`, made from `AdamWOptions`.
template <class B>
using AdamW = Optimizer<B, AdamWOptions>;
/// `torch.optim.RMSprop`, made from `RMSpropOptions`.
template <class B>
using RMSprop = Optimizer<B, RMSpropOptions>;

}  // namespace optim
}  // namespace kiln
