// Attention, rotary embedding and recurrences.

#include "captured_node.hpp"

namespace kiln::detail::onnx {
namespace {

Name attention_scale(const CapturedNode& node, const op::Attention& op) {
  const SymInt width = node.meta(0).shape.sym_size(3);
  if (op.options.scale || !width.is_open()) return node.number(op.scale_for(width.example()));
  return node.add("Reciprocal", {node.add("Sqrt", {node.number(width)})});
}

Name attention_formula(const CapturedNode& node, const op::Attention& op) {
  require(op.options.dropout_p == 0, "Kiln cannot export its dropout");
  const Shape& query = node.meta(0).shape;
  const Shape& key = node.meta(1).shape;
  const auto for_each_head = [&](const Name& x) {
    if (query.sym_size(1) == key.sym_size(1)) return x;
    const std::int64_t heads = query[1];
    const std::int64_t group_size = heads / key[1];
    Ints owners;
    while (std::ssize(owners) < heads) owners.push_back(std::ssize(owners) / group_size);
    return node.add("Gather", {x, node.integers(owners)}, {{"axis", 1}});
  };
  const Name hidden = node.number(-std::numeric_limits<double>::infinity());
  Name scores =
      node.add("MatMul", {node[0], node.add("Transpose", {for_each_head(node[1])}, {{"perm", Ints{0, 1, 3, 2}}})});
  scores = node.add("Mul", {scores, attention_scale(node, op)});
  const bool has_mask = node.size() > 3;
  if (has_mask)
    scores = node.meta(3).dtype == DType::boolean ? node.add("Where", {node[3], scores, hidden})
                                                  : node.add("Add", {scores, node[3]});
  if (op.options.is_causal) {
    const SymInt first = op.options.from_end ? key.sym_size(2) - query.sym_size(2) : SymInt(0);
    const Name rows = node.add("Unsqueeze", {node.range(first, first + query.sym_size(2)), node.integers({1})});
    scores = node.add("Where", {node.add("LessOrEqual", {node.range(0, key.sym_size(2)), rows}), scores, hidden});
  }
  Name weights = node.add("Softmax", {scores});
  // A query that sees no key gives zeros.
  if (has_mask || !query.sym_size(2).is_identical(key.sym_size(2)))
    weights = node.add("Where", {node.add("Equal", {node.add("ReduceMax", {scores, node.integers({3})}), hidden}),
                                 node.number(0), weights});
  return node.add("MatMul", {weights, for_each_head(node[2])});
}

/// Each element times a cosine, plus its partner times a sine. The first of a pair turns the other way.
Name rope_formula(const CapturedNode& node, const op::Rope& op) {
  const std::int64_t width = node.meta(0).shape.size(-1);
  const std::vector<double> of_pairs = op.frequencies(width).to_vector<double>();
  std::vector<double> frequencies;
  Ints partners;
  for (std::int64_t i = 0; i < width; ++i) {
    const std::int64_t partner = partners.emplace_back(op.options.interleaved ? i ^ 1 : (i + width / 2) % width);
    frequencies.push_back(of_pairs[op.options.interleaved ? i / 2 : i % (width / 2)] * (i < partner ? -1 : 1));
  }
  const DType wide = accumulator_of(node.result().dtype);
  const Name positions = node.add("Unsqueeze", {node.converted(node[1], wide), node.integers({-1})});
  const Name angles = node.add("Mul", {positions, node.literal(TensorData::from(frequencies, {width}).cast(wide))});
  const auto times = [&](const Name& x, std::string_view function) {
    return node.add("Mul", {x, node.converted(node.add(function, {angles}), node.result().dtype)});
  };
  return node.add("Add", {times(node[0], "Cos"),
                          times(node.add("Gather", {node[0], node.integers(partners)}, {{"axis", -1}}), "Sin")});
}

/// ONNX has only the last cell state, and takes lengths for a mask. That is how Kiln's layers use the op.
bool is_used_by_a_layer(const CapturedNode& node, const op::Recurrence& op) {
  const std::optional<CapturedNode> inputs = node.producer(0);
  const std::optional<CapturedNode> mask = node.size() > 4 ? node.producer(4) : std::nullopt;
  bool is_usual =
      inputs && inputs->as<op::Linear>() != nullptr && (node.size() <= 4 || (mask && mask->node().op.name() == "lt"));
  const auto takes_only_those = [&](const op::Slice& slice) {
    if (slice.dim == 2) return slice.start.is_identical(0) && slice.stop.is_identical(node.meta(2).shape[1]);
    return slice.dim == 0 && slice.start.is_identical(op.reverse ? 0 : -1) &&
           slice.stop.is_identical(op.reverse ? 1 : INT64_MAX);
  };
  for (const graph::Graph::Node& reader : node.graph().nodes()) {
    if (op.kind != CellKind::lstm || std::ranges::count(reader.inputs, node.node().outputs[0]) == 0) continue;
    const auto* slice = reader.op.as<op::Slice>();
    is_usual = is_usual && slice != nullptr && takes_only_those(*slice);
  }
  return is_usual;
}

Name recurrence_formula(const CapturedNode& node, const op::Recurrence& op) {
  const CapturedNode linear = *node.producer(0);
  const bool is_lstm = op.kind == CellKind::lstm;
  const std::int64_t width = node.meta(2).shape[1];
  Ints rows;
  for (const std::int64_t gate : is_lstm ? Ints{0, 3, 1, 2} : op.kind == CellKind::gru ? Ints{1, 0, 2} : Ints{0}) {
    for (std::int64_t i = 0; i < width; ++i) rows.push_back(gate * width + i);
  }
  // In ONNX's order of gates, with an axis for the direction.
  const auto reordered = [&](const Name& x) {
    return node.add("Gather", {x, node.literal(TensorData::from(rows, {1, std::ssize(rows)}))});
  };
  const auto initial = [&](std::int64_t part) {
    return node.add("Unsqueeze", {node.add("Slice", {node[1], node.integers({part * width}),
                                                     node.integers({(part + 1) * width}), node.integers({1})}),
                                  node.integers({0})});
  };
  const Name input_bias =
      linear.size() > 2 ? linear[2] : node.literal(TensorData::full({std::ssize(rows)}, 0, node.result().dtype));
  const Name lengths =
      node.size() > 4
          ? node.add("ReduceSum", {node.converted(node[4], DType::i32), node.integers({0})}, {{"keepdims", 0}})
          : "";
  Names inputs{linear[0],
               reordered(linear[1]),
               reordered(node[2]),
               node.add("Concat", {reordered(input_bias), reordered(node[3])}, {{"axis", 1}}),
               lengths,
               initial(0)};
  if (is_lstm) inputs.push_back(initial(1));
  Settings settings{{"hidden_size", width}, {"direction", op.reverse ? "reverse" : "forward"}};
  if (op.kind == CellKind::gru) settings["linear_before_reset"] = 1;
  if (op.kind == CellKind::rnn_relu) settings["activations"] = Names{"Relu"};
  const Names outputs = node.add_with_outputs(is_lstm                    ? "LSTM"
                                              : op.kind == CellKind::gru ? "GRU"
                                                                         : "RNN",
                                              inputs, settings, is_lstm ? 3 : 2);

  Name hidden = node.add("Squeeze", {outputs[0], node.integers({1})});
  // ONNX has zeros after a sequence's end, where the op has the state that it passes on.
  if (node.size() > 4)
    hidden = node.add(
        "Where", {node.add("Unsqueeze", {node[4], node.integers({2})}), hidden, op.reverse ? inputs[5] : outputs[1]});
  return is_lstm ? node.add("Concat", {hidden, node.add("Expand", {outputs[2], node.add("Shape", {hidden})})},
                            {{"axis", 2}})
                 : hidden;
}

}  // namespace

std::optional<Names> write_sequence_op(const CapturedNode& node) {
  if (const auto* op = node.as<op::Attention>()) return Names{attention_formula(node, *op)};
  if (const auto* op = node.as<op::Rope>()) return Names{rope_formula(node, *op)};
  if (const auto* op = node.as<op::Recurrence>(); op != nullptr && is_used_by_a_layer(node, *op))
    return Names{recurrence_formula(node, *op)};
  return std::nullopt;
}

}  // namespace kiln::detail::onnx
