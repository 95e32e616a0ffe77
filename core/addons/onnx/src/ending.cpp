// Tells whether a model gives logits or probabilities.

#include "ending.hpp"

#include <ranges>

namespace kiln::detail::onnx {
namespace {

using kiln::onnx::Ending;

bool is_one_of_types(const proto::NodeProto& node, const auto& types) {
  return is_standard(node) && node.input_size() > 0 && std::ranges::count(types, node.op_type()) > 0;
}

/// Whether it maps scores to a bounded range or to a choice, so that a softmax on top would be a second one.
bool squashes(const proto::NodeProto& node) {
  return is_one_of_types(node, names("Softmax", "LogSoftmax", "Sigmoid", "HardSigmoid", "Hardmax", "Exp", "Tanh",
                                     "ArgMax", "TopK", "Greater", "Less"));
}

/// A conv net may end in an activation and a pool, whose means are its logits.
bool is_pool(const proto::NodeProto& node) { return is_one_of_types(node, names("GlobalAveragePool", "AveragePool")); }

class TailFinder {
 public:
  explicit TailFinder(const proto::ModelProto& model) : model_(model), graph_(model.graph()) {
    std::set<std::string> constants{""};
    for (const proto::TensorProto& tensor : graph_.initializer()) constants.insert(tensor.name());
    for (int place = 0; place < graph_.node_size(); ++place) {
      const proto::NodeProto& node = graph_.node(place);
      const bool is_constant =
          std::ranges::none_of(node.attribute(), &proto::AttributeProto::has_g) &&
          std::ranges::all_of(node.input(), [&](const std::string& name) { return constants.contains(name); });
      for (const std::string& output : node.output()) {
        if (is_constant)
          constants.insert(output);
        else
          producers_[output] = place;
      }
    }
  }

  Tail find() const {
    const std::string& output = graph_.output(0).name();
    std::vector<int> passed;
    // `Exp` undoes a `LogSoftmax`, and `Log` makes one.
    std::string outer;
    for (auto found = producers_.find(output); found != producers_.end();) {
      const proto::NodeProto& node = graph_.node(passed.emplace_back(found->second));
      if (is_one_of_types(node, names("LogSoftmax")) && outer != "Log") return {Ending::softmax, passed};
      if (is_one_of_types(node, names("Softmax")) && outer != "Exp") return {Ending::softmax, passed};
      if (is_one_of_types(node, names("Sigmoid")) && outer.empty() && gives_floats()) return {Ending::sigmoid, passed};
      if (is_one_of_types(node, names("Exp", "Log")) && outer.empty())
        outer = node.op_type();
      else if (!only_reshapes(node) && !only_converts(node))
        break;
      found = producers_.find(node.input(0));
    }
    return {is_squashed_after_last_layer(output) ? Ending::other : Ending::logits};
  }

 private:
  /// A quantized probability is a number from 0 to 255.
  bool gives_floats() const {
    using Type = proto::TensorProto;
    const int type = graph_.output(0).type().tensor_type().elem_type();
    return type == Type::FLOAT || type == Type::DOUBLE || type == Type::FLOAT16 || type == Type::BFLOAT16;
  }

  bool is_squashed_after_last_layer(const std::string& output) const {
    std::set<std::string> seen{output};
    for (std::vector<std::string> waiting{output}; !waiting.empty();) {
      const auto found = producers_.find(waiting.back());
      waiting.pop_back();
      if (found == producers_.end()) continue;
      const proto::NodeProto& node = graph_.node(found->second);
      if (ends_squashed(node)) return true;
      if (holds(node, is_layer) || is_pool(node) || node.op_type() == "Shape") continue;
      for (const std::string& input : node.input()) {
        if (seen.insert(input).second) waiting.push_back(input);
      }
    }
    return false;
  }

  const proto::FunctionProto* function_of(const proto::NodeProto& node) const {
    const auto found = std::ranges::find_if(model_.functions(), [&](const proto::FunctionProto& function) {
      return function.domain() == node.domain() && function.name() == node.op_type() &&
             function.overload() == node.overload();
    });
    return found != model_.functions().end() ? &*found : nullptr;
  }

  /// A function that is a whole block has activations between its layers.
  bool ends_squashed(const proto::NodeProto& node) const {
    const proto::FunctionProto* function = function_of(node);
    if (function == nullptr) return holds(node, squashes);
    for (const proto::NodeProto& inner : std::views::reverse(function->node())) {
      if (ends_squashed(inner)) return true;
      if (holds(inner, is_layer)) return false;
    }
    return false;
  }

  /// Whether the node, or any in its subgraphs or its function, is of that kind.
  bool holds(const proto::NodeProto& node, bool (*is_of_kind)(const proto::NodeProto&)) const {
    const auto any_of = [&](const auto& nodes) {
      return std::ranges::any_of(nodes, [&](const proto::NodeProto& inner) { return holds(inner, is_of_kind); });
    };
    for (const proto::AttributeProto& attribute : node.attribute()) {
      if (attribute.has_g() && any_of(attribute.g().node())) return true;
    }
    if (const proto::FunctionProto* function = function_of(node)) return any_of(function->node());
    return is_of_kind(node);
  }

  const proto::ModelProto& model_;
  const proto::GraphProto& graph_;
  /// Of the values that depend on the inputs.
  std::map<std::string, int> producers_;
};

}  // namespace

Tail Tail::of(const proto::ModelProto& model) { return TailFinder(model).find(); }

bool is_standard(const proto::NodeProto& node) { return node.domain().empty() || node.domain() == "ai.onnx"; }

bool only_reshapes(const proto::NodeProto& node) {
  return is_one_of_types(node, names("Identity", "Dropout", "Flatten", "Squeeze", "Unsqueeze", "Reshape", "Transpose"));
}

bool only_converts(const proto::NodeProto& node) {
  return is_one_of_types(node, names("Cast", "CastLike", "QuantizeLinear", "DequantizeLinear"));
}

bool is_layer(const proto::NodeProto& node) {
  return is_one_of_types(node, names("Gemm", "MatMul", "Einsum", "Conv", "ConvTranspose", "DeformConv", "LSTM", "GRU",
                                     "RNN", "MatMulInteger", "QLinearMatMul", "ConvInteger", "QLinearConv"));
}

}  // namespace kiln::detail::onnx

kiln::onnx::Ending kiln::onnx::Graph::ending() const {
  return detail::onnx::Tail::of(detail::onnx::source_of(*this)).ending;
}
