// Samples do not depend on each other, so each thread takes its own through all steps, and none waits for another.

#include "deferred.hpp"
#include "matrix.hpp"

namespace kiln {

using namespace detail::cpu;

namespace {

Array dense_floats(Handle x) { return contiguous(widened(take(std::move(x)))); }

/// The operands that both passes have.
struct RecurrenceCall {
  op::Recurrence op;
  Array inputs;
  Array initial;
  Array weight;
  std::optional<Array> is_valid;
  Index steps = inputs.shape()[0];
  Index samples = inputs.shape()[1];
  Index gates = inputs.shape()[2];
  Index width = weight.shape()[1];
  Index state_size = initial.shape()[1];

  static RecurrenceCall of(const op::Recurrence& op, Handle inputs, Handle initial, Handle weight,
                           std::optional<Handle> is_valid) {
    return {op, dense_floats(std::move(inputs)), dense_floats(std::move(initial)), dense_floats(std::move(weight)),
            is_valid ? std::optional(contiguous(take(std::move(*is_valid)))) : std::nullopt};
  }

  Index work() const { return steps * gates * (width / 16 + 8); }
  bool skips(Index t, Index sample) const { return is_valid && !is_valid->as<bool>()[t * samples + sample]; }

  /// Step `t` of an array [T, N, ...].
  Matrix<float> at(const Array& x, Index t) const { return Matrix<float>::last_two_axes(x, t * x.strides[0]); }
  /// The states before the step that runs as number `i`.
  Matrix<float> before(const Array& states, Index i) const {
    return i == 0 ? Matrix<float>::last_two_axes(initial, 0) : at(states, op.step_at(i - 1, steps));
  }
  /// h without an LSTM's c.
  Matrix<float> hidden_part(Matrix<float> state) const {
    state.columns = width;
    return state;
  }
};

}  // namespace

std::array<Handle, 2> Cpu::run(const op::Recurrence& op, Primitive inputs, Primitive initial, Primitive weight,
                               Primitive bias, std::optional<Primitive> is_valid) {
  const DType dtype = meta(inputs).dtype;
  if (dtype == DType::f64 || meta(inputs).shape.numel() == 0)
    return op.decompose<Cpu>(inputs, initial, weight, bias, is_valid);
  const auto call =
      RecurrenceCall::of(op, std::move(inputs), std::move(initial), std::move(weight), std::move(is_valid));
  const Array shift = dense_floats(std::move(bias));
  Array states = Array::allocate({{call.steps, call.samples, call.state_size}});
  Array from_hidden = Array::allocate(call.inputs.meta);
  const SharedMatrix transposed_weight(Matrix<float>::last_two_axes(call.weight, 0).transposed(), call.samples);
  parallel_for(call.samples, call.work(), [&](Index first, Index last) {
    for (Index i = 0; i < call.steps; ++i) {
      const Index t = op.step_at(i, call.steps);
      const Matrix<float> previous = call.before(states, i);
      const Matrix<float> gates = call.at(from_hidden, t);
      transposed_weight.multiply(call.hidden_part(previous).with_rows(first, last - first),
                                 gates.with_rows(first, last - first));
      for (Index n = first; n < last; ++n) {
        float* next = call.at(states, t).row(n);
        simd().binary(BinaryKind::add, call.gates, gates.row(n), shift.as<float>(), gates.row(n));
        if (call.skips(t, n))
          std::copy_n(previous.row(n), call.state_size, next);
        else
          simd().cell({op.kind, call.width, call.at(call.inputs, t).row(n), gates.row(n), previous.row(n)}, next);
      }
    }
  });
  return {wrap(converted(std::move(states), dtype)), wrap(converted(std::move(from_hidden), dtype))};
}

std::array<Handle, 3> Cpu::run(const op::RecurrenceBackward& op, Primitive inputs, Primitive initial, Primitive weight,
                               Primitive bias, Primitive states, Primitive from_hidden, Primitive grad,
                               std::optional<Primitive> is_valid) {
  const DType dtype = meta(inputs).dtype;
  if (dtype == DType::f64 || meta(inputs).shape.numel() == 0)
    return op.decompose<Cpu>(inputs, initial, weight, bias, states, from_hidden, grad, is_valid);
  const CellKind kind = op.options.kind;
  const auto call =
      RecurrenceCall::of(op.options, std::move(inputs), std::move(initial), std::move(weight), std::move(is_valid));
  const Array after = dense_floats(std::move(states));
  const Array gates = dense_floats(std::move(from_hidden));
  const Array dy = dense_floats(std::move(grad));
  const Array of_inputs = Array::allocate(call.inputs.meta);
  // Only a GRU treats the two parts of its gates differently.
  const Array of_hidden = kind == CellKind::gru ? Array::allocate(call.inputs.meta) : of_inputs;
  const Array of_initial = Array::allocate(call.initial.meta);
  const auto carried = Matrix<float>::last_two_axes(of_initial, 0);
  std::fill_n(carried.data, of_initial.numel(), 0.0F);
  const SharedMatrix shared_weight(Matrix<float>::last_two_axes(call.weight, 0), call.samples);
  parallel_for(call.samples, call.work(), [&](Index first, Index last) {
    for (Index i = call.steps; i-- > 0;) {
      const Index t = op.options.step_at(i, call.steps);
      for (Index n = first; n < last; ++n) {
        const auto row = [&](const Array& x) { return call.at(x, t).row(n); };
        simd().binary(BinaryKind::add, call.state_size, carried.row(n), row(dy), carried.row(n));
        if (call.skips(t, n)) {
          std::fill_n(row(of_inputs), call.gates, 0.0F);
          std::fill_n(row(of_hidden), call.gates, 0.0F);
        } else {
          simd().cell_backward({kind, call.width, row(call.inputs), row(gates), call.before(after, i).row(n)},
                               row(after), carried.row(n), row(of_inputs), row(of_hidden));
        }
      }
      shared_weight.multiply(call.at(of_hidden, t).with_rows(first, last - first),
                             call.hidden_part(carried).with_rows(first, last - first), true);
    }
  });
  return {wrap(converted(of_inputs, dtype)), wrap(converted(of_hidden, dtype)), wrap(converted(of_initial, dtype))};
}

}  // namespace kiln
