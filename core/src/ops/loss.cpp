#include "kiln/ops/loss.hpp"

#include "check.hpp"

namespace kiln::op {
namespace {

using detail::Check;

TensorMeta class_loss(const Check& check, Reduction reduction, const TensorMeta& x, const TensorMeta& labels,
                      const OptionalMeta& weight) {
  check.is_float("input", x);
  check(x.shape.rank() >= 2 && x.shape.example()[1] > 0, "the input {} has no classes; expected [N, C, ...]", x.shape);
  check.matches("label tensor", labels, {x.shape.before(1) + x.shape.from(2), DType::i64, x.device});
  if (weight) check.matches("class weight", *weight, x.with(Shape{x.shape.sym_size(1)}));
  return x.with(reduction == Reduction::none ? labels.shape : Shape{});
}

}  // namespace

TensorMeta NllLoss::infer(const TensorMeta& x, const TensorMeta& labels, const OptionalMeta& weight) const {
  return class_loss(Check(name), reduction, x, labels, weight);
}

TensorMeta NllLossBackward::infer(const TensorMeta& x, const TensorMeta& labels, const TensorMeta& grad,
                                  const OptionalMeta& weight) const {
  const Check check(name);
  check.matches("gradient", grad, class_loss(check, options.reduction, x, labels, weight));
  return x;
}

TensorMeta CrossEntropy::infer(const TensorMeta& logits, const TensorMeta& labels, const OptionalMeta& weight) const {
  const Check check(name);
  check(label_smoothing >= 0 && label_smoothing <= 1, "label_smoothing is {}, but must be from 0 to 1",
        label_smoothing);
  return class_loss(check, reduction, logits, labels, weight);
}

TensorMeta LinearCrossEntropy::infer(const TensorMeta& weight, const TensorMeta& x, const TensorMeta& labels) const {
  const Check check(name);
  check.has_rank("input", x, 2);
  const TensorMeta logits = detail::in_context(name, [&] { return Linear::infer(x, weight, std::nullopt); });
  check(logits.shape[1] > 0, "the weight {} has no classes", weight.shape);
  check.matches("labels", labels, {x.shape.before(1), DType::i64, x.device});
  return x.with(Shape{});
}

TensorMeta PointLoss::infer(const TensorMeta& x, const TensorMeta& target) const {
  const Check check(to_string(kind));
  check.is_float("input", x);
  check.matches("target", target, x);
  check(delta > 0, "delta is {}, but must be positive", delta);
  return reduction == Reduction::none ? x : x.with(Shape{});
}

TensorMeta PointLossBackward::infer(const TensorMeta& x, const TensorMeta& target, const TensorMeta& grad) const {
  Check(name).matches("gradient", grad, options.infer(x, target));
  return x;
}

}  // namespace kiln::op
