#include "kiln/ops/recurrence.hpp"

#include "check.hpp"
#include "kiln/ops/fused.hpp"

namespace kiln::op {

std::array<TensorMeta, 2> Recurrence::infer(const TensorMeta& inputs, const TensorMeta& initial,
                                            const TensorMeta& weight, const TensorMeta& bias,
                                            const OptionalMeta& is_valid) const {
  const detail::Check check(to_string(kind));
  check.is_float("input", inputs);
  check.has_rank("input", inputs, 3);
  check.has_rank("weight", weight, 2);
  check(inputs.shape.example()[0] > 0, "the input {} has no steps", inputs.shape);
  const std::int64_t width = weight.shape[1];
  const std::int64_t gates = detail::gates_of(kind) * width;
  check(width > 0 && inputs.shape[2] == gates, "the weight {} is for {} gate values, but the input {} has {}",
        weight.shape, gates, inputs.shape, inputs.shape[2]);
  check.matches("weight", weight, inputs.with({gates, width}));
  check.matches("bias", bias, inputs.with(Shape{gates}));
  check.matches("initial state", initial,
                inputs.with({inputs.shape.sym_size(1), detail::state_parts_of(kind) * width}));
  if (is_valid)
    check.matches("mask of valid steps", *is_valid, {inputs.shape.before(2), DType::boolean, inputs.device});
  return {inputs.with(inputs.shape.with(2, initial.shape[1])), inputs};
}

std::array<TensorMeta, 3> RecurrenceBackward::infer(const TensorMeta& inputs, const TensorMeta& initial,
                                                    const TensorMeta& weight, const TensorMeta& bias,
                                                    const TensorMeta& states, const TensorMeta& from_hidden,
                                                    const TensorMeta& grad, const OptionalMeta& is_valid) const {
  const detail::Check check(name);
  const std::array forward = options.infer(inputs, initial, weight, bias, is_valid);
  check.matches("states", states, forward[0]);
  check.matches("hidden part of the gates", from_hidden, forward[1]);
  check.matches("gradient", grad, forward[0]);
  return {inputs, inputs, initial};
}

}  // namespace kiln::op

namespace kiln::detail {

std::array<TensorMeta, 2> FusedLstm::infer(const TensorMeta& x, const TensorMeta& initial,
                                           const std::vector<TensorMeta>& weights) const {
  const Check check(name);
  check.has_rank("initial state", initial, 3);
  const std::int64_t all = std::ssize(weights) / weights_each;
  check(initial.shape[0] == all, "the initial state {} is not for {} layers and directions", initial.shape, all);
  TensorMeta input = x;
  for (std::int64_t i = 0; i < all; ++i) {
    const TensorMeta* own = &weights[i * weights_each];
    op::Recurrence{}.infer(op::Linear::infer(input, own[0], own[2]), initial.with(initial.shape.from(1)), own[1],
                           own[3], {});
    if ((i + 1) % directions == 0) input = x.with(x.shape.with(2, directions * own[1].shape[1]));
  }
  return {x.with(Shape{input.shape.numel() + initial.shape.numel()}), x.with(Shape{0})};
}

}  // namespace kiln::detail
