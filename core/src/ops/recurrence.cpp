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

std::array<kiln::TensorMeta, 2> kiln::detail::FusedLstm::infer(const TensorMeta& x, const TensorMeta& initial,
                                                               const TensorMeta& weight_ih, const TensorMeta& weight_hh,
                                                               const TensorMeta& bias) {
  op::Recurrence{}.infer(op::Linear::infer(x, weight_ih, bias), initial, weight_hh, bias, {});
  return {x.with({x.shape[0] + 1, x.shape[1], weight_hh.shape[1]}), x.with(Shape{0})};
}
