// LSTM, GRU and RNN. The usual cells are one op of Kiln's, and the others a loop.

#include "operators.hpp"

namespace kiln::detail::onnx {
namespace {

using Gate = std::function<Array(const Array&)>;

/// Takes the values that it needs from the fronts of `alphas` and `betas`.
Gate gate_named(const std::string& name, std::span<const double>& alphas, std::span<const double>& betas) {
  const auto take = [](std::span<const double>& values, double otherwise) {
    return values.empty() ? otherwise : std::exchange(values, values.subspan(1))[0];
  };
  const auto activation = [](ActivationKind kind, std::optional<double> alpha = {}) -> Gate {
    return [=](const Array& x) { return run(op::Activation{kind, alpha}, x); };
  };
  if (name == "Sigmoid") return [](const Array& x) { return sigmoid(x); };
  if (name == "Tanh") return [](const Array& x) { return tanh(x); };
  if (name == "Softsign") return [](const Array& x) { return x / (abs(x) + 1); };
  if (name == "Relu") return activation(ActivationKind::relu);
  if (name == "Softplus") return activation(ActivationKind::softplus);
  if (name == "LeakyRelu") return activation(ActivationKind::leaky_relu, take(alphas, 0.01));
  if (name == "Elu") return activation(ActivationKind::elu, take(alphas, 1));
  if (name == "ThresholdedRelu") return [a = take(alphas, 1)](const Array& x) { return where(x > a, x, 0); };
  if (name == "Affine") return [a = take(alphas, 1), b = take(betas, 0)](const Array& x) { return x * a + b; };
  if (name == "ScaledTanh")
    return [a = take(alphas, 1), b = take(betas, 1)](const Array& x) { return tanh(x * b) * a; };
  require(name == "HardSigmoid", "Kiln does not implement the activation '{:.80}'", name);
  return [a = take(alphas, 0.2), b = take(betas, 0.5)](const Array& x) { return clamped(x * a + b, 0, 1); };
}

/// One direction of a layer, with its gates in PyTorch's order, as `op::Recurrence` has them.
struct Direction {
  const Call& node;
  CellKind kind;
  bool reverse;
  std::vector<Gate> gates;
  Array weight;
  Array bias;
  /// Those of the input, output and forget gates.
  std::optional<Array> peepholes;

  Array part(const Array& x, std::int64_t index) const {
    return x.slice(-1, index * weight.size(1), (index + 1) * weight.size(1));
  }

  Array opened(std::size_t gate, const Array& x) const {
    return gates[gate](node.has_attribute("clip") ? clamped(x, -node.real("clip"), node.real("clip")) : x);
  }

  Array next_lstm_state(const Array& sums, const Array& memory) const {
    const auto gate = [&](std::int64_t index, std::int64_t peephole, const Array& seen) {
      return opened(0, peepholes ? part(sums, index) + part(*peepholes, peephole) * seen : part(sums, index));
    };
    const Array input = gate(0, 0, memory);
    const Array next = (node.integer("input_forget") != 0 ? 1 - input : gate(1, 2, memory)) * memory +
                       input * opened(1, part(sums, 2));
    return Array::concat({gate(3, 1, next) * gates[2](next), next}, 1);
  }

  Array next_state(const Array& from_input, const Array& state) const {
    const Array from_hidden = run(op::Linear{}, part(state, 0), weight, bias);
    const Array sums = from_input + from_hidden;
    if (kind == CellKind::lstm) return next_lstm_state(sums, part(state, 1));
    if (kind != CellKind::gru) return opened(0, sums);
    const Array reset = opened(0, part(sums, 0));
    const Array update = opened(0, part(sums, 1));
    const Array recalled = node.integer("linear_before_reset") != 0
                               ? reset * part(from_hidden, 2)
                               : part(run(op::Linear{}, reset * state, weight, bias), 2);
    return (1 - update) * opened(1, part(from_input, 2) + recalled) + update * state;
  }

  /// The state after each step.
  Array states(const Array& inputs, Array state, const std::optional<Array>& is_valid, bool is_usual) const {
    const op::Recurrence op{kind, reverse};
    if (is_usual) return run(op, inputs, state, weight, bias, std::optional<AnyBackend::Primitive>(is_valid));
    op.infer(inputs.meta(), state.meta(), weight.meta(), bias.meta(), {});
    Arrays all(inputs.size(0));
    for (std::int64_t i = 0; i < std::ssize(all); ++i) {
      const std::int64_t t = op.step_at(i, std::ssize(all));
      const Array next = next_state(select(inputs, 0, t), state);
      all[t] = state = is_valid ? where(select(*is_valid, 0, t).unsqueeze(1), next, state) : next;
    }
    return Array::stack(all, 0);
  }
};

/// `order` has ONNX's number of each of PyTorch's gates, and `usual` the default activations.
Arrays recurrent_layer(const Call& node, CellKind kind, const Ints& order, const std::vector<std::string>& usual) {
  const std::size_t way = choice(node, "direction", {"forward", "reverse", "bidirectional"});
  const std::int64_t directions = way == 2 ? 2 : 1;
  const auto time_first = [&](const Array& x) { return node.integer("layout") != 0 ? x.transpose(0, 1) : x; };
  const Array x = time_first(node[0]);
  const std::int64_t width = node[2].size(-1);
  require(x.rank() == 3 && node[1].size(0) == directions && width == node.integer("hidden_size", width),
          "its weights {} and {} do not fit its attributes or {}", node[1].shape(), node[2].shape(), node[0].shape());
  const Shape state_shape{x.shape().sym_size(1), width};
  const auto reordered = [&](const Array& rows) {
    return rows.reshape({std::ssize(order), width, rows.shape().from(1).numel()})
        .index_select(0, list(order))
        .reshape(rows.shape());
  };
  std::optional<Array> is_valid;
  if (node.has(4)) is_valid = counting(x.shape().sym_size(0)).unsqueeze(1) < node[4].cast(DType::i64);
  const std::vector<std::string> named = node.strings("activations");
  const std::vector<double> all_alphas = node.reals("activation_alpha");
  const std::vector<double> all_betas = node.reals("activation_beta");
  std::span<const double> alphas = all_alphas;
  std::span<const double> betas = all_betas;
  require(named.empty() || named.size() >= directions * usual.size(), "it names only {} activations", named.size());

  Arrays outputs;
  Arrays lasts;
  for (std::int64_t d = 0; d < directions; ++d) {
    const Array biases = node.has(3) ? select(node[3], 0, d).reshape({2, std::ssize(order) * width})
                                     : zeros({2, std::ssize(order) * width}, x.dtype());
    Direction direction{
        node, kind, way == 1 || d == 1, {}, reordered(select(node[2], 0, d)), reordered(select(biases, 0, 1)), {}};
    if (node.has(7)) direction.peepholes = select(node[7], 0, d);
    bool is_usual = !node.has(7) && !node.has_attribute("clip") && node.integer("input_forget") == 0 &&
                    node.integer("linear_before_reset", 1) != 0;
    for (std::size_t i = 0; i < usual.size(); ++i) {
      const std::string& name = named.empty() ? usual[i] : named[d * usual.size() + i];
      is_usual = is_usual && name == usual[i];
      direction.gates.push_back(gate_named(name, alphas, betas));
    }
    Arrays initial;
    for (std::int64_t i = 0; i < state_parts_of(kind); ++i)
      initial.push_back(node.has(5 + i) ? select(time_first(node[5 + i]), 0, d) : zeros(state_shape, x.dtype()));
    const Array inputs = run(op::Linear{}, x, reordered(select(node[1], 0, d)), reordered(select(biases, 0, 0)));
    const Array states = direction.states(inputs, Array::concat(initial, 1), is_valid, is_usual);
    outputs.push_back(is_valid ? where(is_valid->unsqueeze(2), direction.part(states, 0), 0)
                               : direction.part(states, 0));
    lasts.push_back(select(states, 0, direction.reverse ? 0 : -1));
  }
  const Array output = Array::stack(outputs, 1);
  const Array last = time_first(Array::stack(lasts, 0));
  return {node.integer("layout") != 0 ? movedim(output, 2, 0) : output, last.slice(2, 0, width),
          last.slice(2, width, 2 * width)};
}

}  // namespace

void add_recurrent(KernelTable& table) {
  table["LSTM"] = [](Call& node) {
    return recurrent_layer(node, CellKind::lstm, {0, 2, 3, 1}, {"Sigmoid", "Tanh", "Tanh"});
  };
  table["GRU"] = [](Call& node) { return recurrent_layer(node, CellKind::gru, {1, 0, 2}, {"Sigmoid", "Tanh"}); };
  table["RNN"] = [](Call& node) { return recurrent_layer(node, CellKind::rnn_tanh, {0}, {"Tanh"}); };
}

}  // namespace kiln::detail::onnx
