#include "kiln/ops/activation.hpp"

#include <cmath>

#include "check.hpp"

namespace kiln::op {

using detail::Check;

TensorMeta Activation::infer(const TensorMeta& x) const {
  const Check check(to_string(kind));
  check.is_float("input", x);
  check(!alpha || kind == ActivationKind::leaky_relu || kind == ActivationKind::elu, "it takes no alpha");
  check(std::isfinite(slope()), "alpha is {}, but must be finite", slope());
  return x;
}

TensorMeta ActivationBackward::infer(const TensorMeta& x, const TensorMeta& grad) {
  const Check check(name);
  check.is_float("input", x);
  check.matches("gradient", grad, x);
  return x;
}

TensorMeta Hardtanh::infer(const TensorMeta& x) const {
  const Check check(name);
  check.is_float("input", x);
  check(min_val <= max_val, "min_val {} is above max_val {}", min_val, max_val);
  return x;
}

TensorMeta HardtanhBackward::infer(const TensorMeta& x, const TensorMeta& grad) const {
  Check(name).matches("gradient", grad, options.infer(x));
  return x;
}

TensorMeta GeluTanh::infer(const TensorMeta& x) {
  Check(name).is_float("input", x);
  return x;
}

TensorMeta GeluTanhBackward::infer(const TensorMeta& x, const TensorMeta& grad) {
  Check(name).matches("gradient", grad, GeluTanh::infer(x));
  return x;
}

TensorMeta Softmax::infer(const TensorMeta& x) const {
  const Check check(to_string(kind));
  check.is_float("input", x);
  check.axis(x.shape, dim);
  return x;
}

TensorMeta SoftmaxBackward::infer(const TensorMeta& y, const TensorMeta& grad) const {
  Check(name).matches("gradient", grad, options.infer(y));
  return y;
}

}  // namespace kiln::op
