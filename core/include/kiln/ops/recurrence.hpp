#pragma once

#include "kiln/ops/value.hpp"

namespace kiln {

/// The cells of `op::Recurrence`, with PyTorch's equations and order of gates.
enum class CellKind : std::uint8_t { lstm, gru, rnn_tanh, rnn_relu };
constexpr auto names_of(CellKind) { return names("lstm", "gru", "rnn_tanh", "rnn_relu"); }

namespace detail {

constexpr std::int64_t gates_of(CellKind kind) { return kind == CellKind::lstm ? 4 : kind == CellKind::gru ? 3 : 1; }
/// An LSTM's state is h and c side by side.
constexpr std::int64_t state_parts_of(CellKind kind) { return kind == CellKind::lstm ? 2 : 1; }

/// One step of a cell, from the two contributions to its gates [N, G H] and the state before it.
template <class B>
struct Cell {
  CellKind kind;
  Value<B> from_input;
  Value<B> from_hidden;
  Value<B> previous;

  Value<B> next_state() const {
    if (kind == CellKind::gru) {
      const Value<B> update = sigmoid(gate(1));
      return candidate(sigmoid(gate(0))) * (1 - update) + previous * update;
    }
    if (kind != CellKind::lstm) return kind == CellKind::rnn_tanh ? tanh(gate(0)) : at_least(gate(0), 0);
    const Value<B> gates = from_input + from_hidden;
    const Value<B> open = sigmoid(gates);
    const Value<B> memory = part(open, 1) * part(previous, 1) + part(open, 0) * tanh(part(gates, 2));
    return joined({part(open, 3) * tanh(memory), memory});
  }

  /// The gradients of `from_input` and `from_hidden`, and that of `previous` but for its path through `from_hidden`.
  std::array<Value<B>, 3> gradients(const Value<B>& next, const Value<B>& grad) const {
    if (kind == CellKind::lstm) return lstm_gradients(next, grad);
    if (kind == CellKind::gru) return gru_gradients(grad);
    const Value<B> of_gate = kind == CellKind::rnn_tanh ? grad * (1 - next * next) : where(next <= 0, 0, grad);
    return {of_gate, of_gate, Value<B>::full(grad.meta(), 0)};
  }

 private:
  Value<B> part(const Value<B>& x, std::int64_t index) const {
    const std::int64_t width = previous.size(-1) / state_parts_of(kind);
    return x.slice(-1, index * width, (index + 1) * width);
  }
  Value<B> gate(std::int64_t index) const { return part(from_input, index) + part(from_hidden, index); }
  Value<B> candidate(const Value<B>& reset) const { return tanh(part(from_input, 2) + reset * part(from_hidden, 2)); }
  static Value<B> joined(std::vector<Primitive<B>> parts) { return apply<B>(op::Concat{-1}, std::move(parts)); }

  std::array<Value<B>, 3> lstm_gradients(const Value<B>& next, const Value<B>& grad) const {
    const Value<B> gates = from_input + from_hidden;
    const Value<B> open = sigmoid(gates);
    const Value<B> slope = open * (1 - open);
    const Value<B> written = tanh(part(gates, 2));
    const Value<B> shown = tanh(part(next, 1));
    const Value<B> of_memory = part(grad, 1) + part(grad, 0) * part(open, 3) * (1 - shown * shown);
    const Value<B> of_gates =
        joined({of_memory * written * part(slope, 0), of_memory * part(previous, 1) * part(slope, 1),
                of_memory * part(open, 0) * (1 - written * written), part(grad, 0) * shown * part(slope, 3)});
    return {of_gates, of_gates, joined({Value<B>::full(shown.meta(), 0), of_memory * part(open, 1)})};
  }

  std::array<Value<B>, 3> gru_gradients(const Value<B>& grad) const {
    const Value<B> reset = sigmoid(gate(0));
    const Value<B> update = sigmoid(gate(1));
    const Value<B> fresh = candidate(reset);
    const Value<B> of_fresh = grad * (1 - update) * (1 - fresh * fresh);
    const Value<B> of_reset = of_fresh * part(from_hidden, 2) * reset * (1 - reset);
    const Value<B> of_update = grad * (previous - fresh) * update * (1 - update);
    return {joined({of_reset, of_update, of_fresh}), joined({of_reset, of_update, of_fresh * reset}), grad * update};
  }
};

/// Entry `t` of the first axis, in the dtype for sums unless it is a mask.
template <class B>
Value<B> time_step(const Value<B>& x, std::int64_t t) {
  const Value<B> step = x.slice(0, t, t + 1).reshape({x.size(1), x.rank() > 2 ? x.shape().sym_size(2) : SymInt(1)});
  return x.dtype() == DType::boolean ? step : step.widened();
}

template <class B>
Value<B> stack_steps(std::vector<Primitive<B>> steps, const TensorMeta& whole) {
  return Value<B>(apply<B>(op::Concat{0}, std::move(steps))).reshape(whole.shape).cast(whole.dtype);
}

}  // namespace detail

namespace op {

/// One direction of one layer of an LSTM, a GRU or a plain RNN, over a whole sequence. With G gates of width H,
/// `inputs` [T, N, G H] is the layer's input times `weight_ih`, plus `bias_ih`. `weight` [G H, H] and `bias` [G H] are
/// `weight_hh` and `bias_hh`. A state is h [N, H], or for an LSTM h and c side by side, [N, 2 H]. Where `is_valid`
/// [T, N] is false, a step passes its state on unchanged.
///
/// It returns the state after each step, [T, N, H or 2 H], and for the backward op what the state before each step
/// added to the gates, [T, N, G H].
struct Recurrence {
  static constexpr std::string_view name = "recurrence";
  static constexpr Gradient gradient = Gradient::rule;
  static constexpr bool named_by_kind = true;
  CellKind kind = CellKind::lstm;  ///< Which cell.
  bool reverse = false;            ///< Whether it runs from the last step to the first.

  std::array<TensorMeta, 2> infer(const TensorMeta& inputs, const TensorMeta& initial, const TensorMeta& weight,
                                  const TensorMeta& bias, const OptionalMeta& is_valid) const;
  /// The step that runs as number `i` of `steps`.
  std::int64_t step_at(std::int64_t i, std::int64_t steps) const { return reverse ? steps - 1 - i : i; }

  /// The state before each step, from the states after them.
  template <class B>
  Value<B> states_before(const Value<B>& initial, const Value<B>& states) const {
    std::vector<Primitive<B>> parts{initial.unsqueeze(0),
                                    reverse ? states.slice(0, 1, INT64_MAX) : states.slice(0, 0, -1)};
    if (reverse) std::swap(parts[0], parts[1]);
    return apply<B>(Concat{0}, std::move(parts));
  }

  template <class B>
  Result<B, Recurrence> decompose(const Value<B>& inputs, const Value<B>& initial, const Value<B>& weight,
                                  const Value<B>& bias, const std::optional<Value<B>>& is_valid) const {
    const std::int64_t steps = inputs.size(0);
    const Value<B> wide_weight = weight.widened();
    const std::optional<Primitive<B>> wide_bias = bias.widened();
    std::vector<Primitive<B>> states(static_cast<std::size_t>(steps));
    std::vector<Primitive<B>> from_hidden(states.size());
    Value<B> state = initial.widened();
    for (std::int64_t i = 0; i < steps; ++i) {
      const std::int64_t t = step_at(i, steps);
      from_hidden[t] = apply<B>(Linear{}, state.slice(1, 0, weight.size(1)), wide_weight, wide_bias);
      const Value<B> next = detail::Cell<B>{kind, detail::time_step(inputs, t), from_hidden[t], state}.next_state();
      state = is_valid ? where(detail::time_step(*is_valid, t), next, state) : next;
      states[t] = state;
    }
    return {detail::stack_steps<B>(std::move(states), inputs.meta().with(Shape{steps} + initial.shape())),
            detail::stack_steps<B>(std::move(from_hidden), inputs.meta())};
  }
};

/// For `grad` on a recurrence's states, the gradients of `inputs`, of `from_hidden` and of `initial`. `states` and
/// `from_hidden` must be the forward op's results.
struct RecurrenceBackward {
  static constexpr std::string_view name = "recurrence_backward";
  static constexpr Gradient gradient = Gradient::decompose;
  Recurrence options;  ///< The forward op's attributes.

  std::array<TensorMeta, 3> infer(const TensorMeta& inputs, const TensorMeta& initial, const TensorMeta& weight,
                                  const TensorMeta& bias, const TensorMeta& states, const TensorMeta& from_hidden,
                                  const TensorMeta& grad, const OptionalMeta& is_valid) const;

  // `from_hidden` is computed again, since a second derivative must see that it depends on the states.
  template <class B>
  Result<B, RecurrenceBackward> decompose(const Value<B>& inputs, const Value<B>& initial, const Value<B>& weight,
                                          const Value<B>& bias, const Value<B>& states, const Value<B>& /*from_hidden*/,
                                          const Value<B>& grad, const std::optional<Value<B>>& is_valid) const {
    const std::int64_t steps = inputs.size(0);
    const std::int64_t width = weight.size(1);
    const Value<B> wide_weight = weight.widened();
    const Value<B> previous = options.states_before(initial, states).widened();
    const Value<B> from_hidden =
        apply<B>(Linear{}, previous.slice(2, 0, width), wide_weight, std::optional<Primitive<B>>(bias.widened()));
    std::vector<Primitive<B>> of_inputs(static_cast<std::size_t>(steps));
    std::vector<Primitive<B>> of_hidden(of_inputs.size());
    Value<B> carried = Value<B>::full(initial.meta().with(wide_weight.dtype()), 0);
    for (std::int64_t i = steps; i-- > 0;) {
      const std::int64_t t = options.step_at(i, steps);
      const auto at = [t](const Value<B>& x) { return detail::time_step(x, t); };
      const Value<B> total = std::move(carried) + at(grad);
      auto [of_input, of_gates, direct] =
          detail::Cell<B>{options.kind, at(inputs), at(from_hidden), at(previous)}.gradients(at(states), total);
      if (is_valid) {
        of_input = where(at(*is_valid), of_input, 0);
        of_gates = where(at(*is_valid), of_gates, 0);
        direct = where(at(*is_valid), direct, total);
      }
      Value<B> of_h = matmul(of_gates, wide_weight) + direct.slice(1, 0, width);
      carried = apply<B>(SliceAssign{{1, 0, width}}, std::move(direct), std::move(of_h));
      of_inputs[t] = std::move(of_input);
      of_hidden[t] = std::move(of_gates);
    }
    return {detail::stack_steps<B>(std::move(of_inputs), inputs.meta()),
            detail::stack_steps<B>(std::move(of_hidden), inputs.meta()), carried.cast(initial.dtype())};
  }
};

}  // namespace op
}  // namespace kiln
