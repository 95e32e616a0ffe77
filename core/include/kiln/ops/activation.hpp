#pragma once

#include <numbers>

#include "kiln/ops/value.hpp"

namespace kiln {

/// The functions of `op::Activation`, named as in `torch.nn.functional`.
enum class ActivationKind : std::uint8_t { relu, leaky_relu, elu, gelu, silu, softplus };
constexpr auto names_of(ActivationKind) { return names("relu", "leaky_relu", "elu", "gelu", "silu", "softplus"); }

/// The functions of `op::Softmax`.
enum class SoftmaxKind : std::uint8_t { softmax, log_softmax };
constexpr auto names_of(SoftmaxKind) { return names("softmax", "log_softmax"); }

namespace detail {

template <class B>
Value<B> normal_cdf(const Value<B>& x) {
  return (erf(x / std::numbers::sqrt2) + 1) * 0.5;
}

/// log(1 + exp(x)), without overflow.
template <class B>
Value<B> softplus(const Value<B>& x) {
  return at_least(x, 0) + log1p(exp(-abs(x)));
}

}  // namespace detail

namespace op {

/// An elementwise activation function, such as `F.relu` or the exact `F.gelu`.
struct Activation {
  static constexpr std::string_view name = "activation";
  static constexpr Gradient gradient = Gradient::rule;
  static constexpr bool named_by_kind = true;
  ActivationKind kind = ActivationKind::relu;  ///< Which function.
  std::optional<double> alpha = {};            ///< The negative slope of `leaky_relu`, or the scale of `elu`.

  TensorMeta infer(const TensorMeta& x) const;
  /// `alpha`, or its default: 0.01 for `leaky_relu`, else 1.
  double slope() const { return alpha.value_or(kind == ActivationKind::leaky_relu ? 0.01 : 1); }

  template <class B>
  Result<B, Activation> decompose(const Value<B>& x) const {
    switch (kind) {
      case ActivationKind::relu: return at_least(x, 0);
      case ActivationKind::leaky_relu: return where(x > 0, x, x * slope());
      case ActivationKind::elu: return where(x > 0, x, expm1(x) * slope());
      case ActivationKind::gelu: return x * detail::normal_cdf(x);
      case ActivationKind::silu: return x * sigmoid(x);
      case ActivationKind::softplus: break;
    }
    return detail::softplus(x);
  }
};

/// The gradient of an activation's input `x`. For `relu`, `x` may be the output instead, which is cheaper to save.
struct ActivationBackward {
  static constexpr std::string_view name = "activation_backward";
  static constexpr Gradient gradient = Gradient::decompose;
  Activation options;  ///< The forward op's attributes.

  static TensorMeta infer(const TensorMeta& x, const TensorMeta& grad);

  template <class B>
  Result<B, ActivationBackward> decompose(const Value<B>& x, const Value<B>& grad) const {
    switch (options.kind) {
      case ActivationKind::relu: return where(x <= 0, 0, grad);
      case ActivationKind::leaky_relu: return where(x > 0, grad, grad * options.slope());
      // The inner `where` keeps an overflow in the unused branch out of second derivatives.
      case ActivationKind::elu: return where(x > 0, grad, grad * exp(where(x > 0, 0, x)) * options.slope());
      case ActivationKind::gelu:
        return grad *
               (detail::normal_cdf(x) + x * exp(x * x * -0.5) * (std::numbers::inv_sqrtpi / std::numbers::sqrt2));
      case ActivationKind::silu: return grad * sigmoid(x) * (x * sigmoid(-x) + 1);
      case ActivationKind::softplus: break;
    }
    return grad * sigmoid(x);
  }
};

/// `F.hardtanh`: `x` limited to two bounds.
struct Hardtanh {
  static constexpr std::string_view name = "hardtanh";
  static constexpr Gradient gradient = Gradient::rule;
  double min_val = -1;  ///< The lower bound.
  double max_val = 1;   ///< The upper bound.

  TensorMeta infer(const TensorMeta& x) const;

  template <class B>
  Result<B, Hardtanh> decompose(const Value<B>& x) const {
    return where(x <= min_val, min_val, where(x.scalar(max_val) < x, max_val, x));
  }
};

/// The gradient of the input of `Hardtanh`, from its input or its output `x`. None passes at the bounds.
struct HardtanhBackward {
  static constexpr std::string_view name = "hardtanh_backward";
  static constexpr Gradient gradient = Gradient::decompose;
  Hardtanh options;  ///< The forward op's attributes.

  TensorMeta infer(const TensorMeta& x, const TensorMeta& grad) const;

  template <class B>
  Result<B, HardtanhBackward> decompose(const Value<B>& x, const Value<B>& grad) const {
    const Value<B> is_high = apply<B>(Compare{CompareKind::ge}, x, x.scalar(options.max_val));
    return where(x <= options.min_val, 0, where(is_high, 0, grad));
  }
};

/// `F.gelu(x, approximate="tanh")`. Since (1 + tanh(u)) / 2 is sigmoid(2 u), it is x sigmoid(linear x + cubic x^3).
struct GeluTanh {
  static constexpr std::string_view name = "gelu_tanh";
  static constexpr Gradient gradient = Gradient::rule;
  /// The factor of x.
  static constexpr double linear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  /// The factor of x^3.
  static constexpr double cubic = 0.044715 * linear;

  static TensorMeta infer(const TensorMeta& x);

  template <class B>
  Result<B, GeluTanh> decompose(const Value<B>& x) const {
    const Value<B> v = x.widened();
    return (v * sigmoid(v * (v * v * cubic + linear))).cast(x.dtype());
  }
};

/// The gradient of the input `x` of `GeluTanh`.
struct GeluTanhBackward {
  static constexpr std::string_view name = "gelu_tanh_backward";
  static constexpr Gradient gradient = Gradient::decompose;

  static TensorMeta infer(const TensorMeta& x, const TensorMeta& grad);

  template <class B>
  Result<B, GeluTanhBackward> decompose(const Value<B>& x, const Value<B>& grad) const {
    const Value<B> v = x.widened();
    const Value<B> gate = sigmoid(v * (v * v * GeluTanh::cubic + GeluTanh::linear));
    const Value<B> slope = gate + gate * (1 - gate) * v * (v * v * (3 * GeluTanh::cubic) + GeluTanh::linear);
    return (grad.widened() * slope).cast(x.dtype());
  }
};

/// `F.softmax` or `F.log_softmax` along `dim`. The shape is unchanged.
struct Softmax {
  static constexpr std::string_view name = "softmax";
  static constexpr Gradient gradient = Gradient::rule;
  static constexpr bool named_by_kind = true;
  SoftmaxKind kind = SoftmaxKind::softmax;  ///< Which function.
  std::int64_t dim = -1;                    ///< The axis to normalize over.

  TensorMeta infer(const TensorMeta& x) const;

  template <class B>
  Result<B, Softmax> decompose(const Value<B>& x) const {
    if (x.numel() == 0) return x;
    const Value<B> shifted = x.widened() - x.max({dim}, true).widened();
    const Value<B> total = exp(shifted).sum({dim}, true);
    return (kind == SoftmaxKind::softmax ? exp(shifted) / total : shifted - log(total)).cast(x.dtype());
  }
};

/// The gradient of a softmax's input, from its output `y` and the gradient of `y`.
struct SoftmaxBackward {
  static constexpr std::string_view name = "softmax_backward";
  static constexpr Gradient gradient = Gradient::decompose;
  Softmax options;  ///< The forward op's attributes.

  TensorMeta infer(const TensorMeta& y, const TensorMeta& grad) const;

  template <class B>
  Result<B, SoftmaxBackward> decompose(const Value<B>& y, const Value<B>& grad) const {
    const Value<B> wide = y.widened();
    const Value<B> dy = grad.widened();
    if (options.kind == SoftmaxKind::softmax)
      return (wide * (dy - (dy * wide).sum({options.dim}, true))).cast(y.dtype());
    return (dy - exp(wide) * dy.sum({options.dim}, true)).cast(y.dtype());
  }
};

}  // namespace op
}  // namespace kiln
