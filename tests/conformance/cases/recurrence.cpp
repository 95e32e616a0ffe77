#include <cmath>

#include "checks.hpp"

namespace kiln::conformance {
namespace {

/// The inputs are those of the op.
Grid plain_recurrence(const op::Recurrence& op, const Arrays& inputs) {
  const Grid x = inputs[0];
  const Grid weight = inputs[2];
  const Grid bias = inputs[3];
  const Grid is_valid = inputs.size() > 4 ? Grid(inputs[4]) : Grid(x.shape().before(2), 1);
  const std::int64_t width = weight.shape()[1];
  const auto sigmoid = [](double v) { return 1 / (1 + std::exp(-v)); };
  Grid state = inputs[1];
  Grid states(x.shape().with(2, state.shape()[1]));
  for (std::int64_t i = 0; i < x.shape()[0]; ++i) {
    const std::int64_t t = op.reverse ? x.shape()[0] - 1 - i : i;
    const Grid before = state;
    for_each_place({x.shape()[1], width}, [&](const Dims& at) {
      const std::int64_t n = at[0];
      if (is_valid[{t, n}] == 0) return;
      const auto input = [&](std::int64_t gate) { return x[{t, n, gate * width + at[1]}]; };
      const auto hidden = [&](std::int64_t gate) {
        double sum = bias[{gate * width + at[1]}];
        for (std::int64_t j = 0; j < width; ++j) sum += weight[{gate * width + at[1], j}] * before[{n, j}];
        return sum;
      };
      const auto both = [&](std::int64_t gate) { return input(gate) + hidden(gate); };
      if (op.kind == CellKind::lstm) {
        const Dims memory{n, width + at[1]};
        state[memory] = sigmoid(both(1)) * before[memory] + sigmoid(both(0)) * std::tanh(both(2));
        state[at] = sigmoid(both(3)) * std::tanh(state[memory]);
      } else if (op.kind == CellKind::gru) {
        state[at] = std::lerp(std::tanh(input(2) + sigmoid(both(0)) * hidden(2)), before[at], sigmoid(both(1)));
      } else {
        state[at] = op.kind == CellKind::rnn_tanh ? std::tanh(both(0)) : std::max(both(0), 0.0);
      }
    });
    for_each_place(state.shape(), [&](const Dims& at) { states[Dims{t} + at] = state[at]; });
  }
  return states;
}

}  // namespace

TEST_CASE("recurrences match plain loops in both directions, and pass over steps that are not valid", "[recurrence]") {
  Dice dice;
  for (const CellKind kind : {CellKind::lstm, CellKind::gru, CellKind::rnn_tanh, CellKind::rnn_relu}) {
    for (const Dims& sizes : {Dims{3, 5, 3}, Dims{2, 1, 18}}) {
      const std::int64_t gates = detail::gates_of(kind) * sizes[2];
      Arrays inputs{dice.normal({sizes[0], sizes[1], gates}),
                    dice.normal({sizes[1], detail::state_parts_of(kind) * sizes[2]}),
                    dice.uniform({gates, sizes[2]}, -0.5, 0.5), dice.normal({gates})};
      const op::Recurrence op{kind, dice.chance(0.5)};
      check_op(op, inputs, {plain_recurrence(op, inputs)});
      inputs.push_back(dice.indices({sizes[0], sizes[1]}, 2).cast(DType::boolean));
      const op::Recurrence other{kind, !op.reverse};
      check_op(other, inputs, {plain_recurrence(other, inputs)});
    }
  }
}

TEST_CASE("a recurrence names the operands that do not fit", "[recurrence]") {
  check_refusal(op::Recurrence{}, {Grid({2, 1, 6}), Grid({1, 4}), Grid({8, 2}), Grid(Shape{8})},
                {"lstm", "8 gate values"});
  check_refusal(op::Recurrence{CellKind::gru}, {Grid({2, 1, 6}), Grid({1, 4}), Grid({6, 2}), Grid(Shape{6})},
                {"initial state"});
}

}  // namespace kiln::conformance
