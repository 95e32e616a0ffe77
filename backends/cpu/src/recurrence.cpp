// Samples do not depend on each other, so each thread takes its own through all steps, and none waits for another.
// With too few samples for that, the threads share the hidden units of each step.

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
  Arithmetic arithmetic = requested_arithmetic();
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
  Matrix<float> hidden_part(const Matrix<float>& state) const { return state.with_columns(0, width); }

  /// Step number `i` of one sample, for the hidden units from `first` to `last`. `gates_now` holds the weight's
  /// product.
  void advance(Index i, Index sample, Index first, Index last, const Array& bias, float* gates_now,
               const Array& states) const {
    const Index t = op.step_at(i, steps);
    const float* previous = before(states, i).row(sample);
    float* next = at(states, t).row(sample);
    for (Index k = first; k < gates; k += width)
      simd().binary(BinaryKind::add, last - first, gates_now + k, bias.as<float>() + k, gates_now + k);
    if (!skips(t, sample))
      return simd().cell({op.kind, width, at(inputs, t).row(sample), gates_now, previous, first, last}, next);
    for (Index k = first; k < state_size; k += width) std::copy_n(previous + k, last - first, next + k);
  }
};

void recur_by_samples(const RecurrenceCall& call, const Array& bias, const Array& states, const Array& from_hidden) {
  const SharedMatrix transposed_weight(Matrix<float>::last_two_axes(call.weight, 0).transposed(), call.samples,
                                       call.arithmetic);
  parallel_for(call.samples, call.work(), [&](Index first, Index last) {
    for (Index i = 0; i < call.steps; ++i) {
      const Matrix<float> gates = call.at(from_hidden, call.op.step_at(i, call.steps));
      transposed_weight.multiply(call.hidden_part(call.before(states, i)).with_rows(first, last - first),
                                 gates.with_rows(first, last - first));
      for (Index n = first; n < last; ++n) call.advance(i, n, 0, call.width, bias, gates.row(n), states);
    }
  });
}

/// Each thread reads the same part of the weight in every step, which then stays in its core's cache.
void recur_by_units(const RecurrenceCall& call, const Array& bias, const Array& states, const Array& from_hidden) {
  constexpr Index group = 16;  // a cache line of the state
  const auto weight = Matrix<float>::last_two_axes(call.weight, 0);
  const Index groups = ceil_div(call.width, group);
  const Index parts = parts_for(groups, group * call.gates / 2);
  run_in_lockstep(call.steps, parts, [&](Index i, Index part) {
    const Index t = call.op.step_at(i, call.steps);
    const Matrix<float> previous = call.hidden_part(call.before(states, i));
    const Matrix<float> inputs = call.at(call.inputs, t);
    const Matrix<float> gates = call.at(from_hidden, t);
    const Index first = groups * part / parts * group;
    const Index last = std::min(call.width, groups * (part + 1) / parts * group);
    for (Index gate = 0; gate < call.gates; gate += call.width) {
      // Every other step goes backwards, and so starts with what a cache that is too small still holds.
      const Index at = first + (i % 2 == 0 ? gate : call.gates - call.width - gate);
      for (Index n = 0; n < call.samples; ++n) {
        for (Index unit = 0; unit < last - first; unit += group) __builtin_prefetch(inputs.row(n) + at + unit);
      }
      multiply_as_dots(previous, weight.with_rows(at, last - first).transposed(), gates.with_columns(at, last - first));
    }
    for (Index n = 0; n < call.samples; ++n) call.advance(i, n, first, last, bias, gates.row(n), states);
  });
}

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
  (call.samples < 4 ? recur_by_units : recur_by_samples)(call, shift, states, from_hidden);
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
  const SharedMatrix shared_weight(Matrix<float>::last_two_axes(call.weight, 0), call.samples, call.arithmetic);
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
