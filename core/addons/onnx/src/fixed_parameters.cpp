// Exporters store settings and statistics as float initializers too, and training must leave those alone.

#include "compiler.hpp"

namespace kiln::detail::onnx {
namespace {

using NameSet = std::set<std::string>;

class WeightFinder {
 public:
  WeightFinder(const proto::ModelProto& model, int opset) : opset_(opset) {
    for (const proto::FunctionProto& function : model.functions())
      functions_[{function.domain(), function.name(), function.overload()}] = &function;
  }

  /// Adds the values that `nodes` use as data or as weights to `found`, which has the outputs already.
  void find(const google::protobuf::RepeatedPtrField<proto::NodeProto>& nodes, NameSet& found) {
    std::map<std::string, std::string> copied_from;
    for (const proto::NodeProto& node : nodes) {
      for (const proto::AttributeProto& attribute : node.attribute()) {
        if (attribute.has_g()) find(attribute.g(), found);
      }
      const bool copies = std::ranges::count(names("Identity", "Cast", "CastLike", "Reshape", "Squeeze", "Unsqueeze"),
                                             node.op_type()) > 0 &&
                          node.output_size() > 0;
      for (int i = 0; i < node.input_size(); ++i) {
        if (copies && i == 0)
          copied_from[node.output(0)] = node.input(0);
        else if (is_weight(node, i))
          found.insert(node.input(i));
      }
    }
    for (const auto& [copy, source] : copied_from) {
      if (!found.contains(copy)) continue;
      for (std::string name = source; found.insert(name).second && copied_from.contains(name);)
        name = copied_from.at(name);
    }
  }

  void find(const proto::GraphProto& graph, NameSet& found) {
    for (const proto::ValueInfoProto& output : graph.output()) found.insert(output.name());
    find(graph.node(), found);
  }

 private:
  bool is_weight(const proto::NodeProto& node, int input) {
    const std::string& type = node.op_type();
    if (const auto local = functions_.find({node.domain(), type, node.overload()}); local != functions_.end()) {
      const proto::FunctionProto& body = *local->second;
      const auto [found, is_new] = in_functions_.try_emplace(&body, body.output().begin(), body.output().end());
      if (is_new) find(body.node(), found->second);
      return input < body.input_size() && found->second.contains(body.input(input));
    }
    const proto::OpSchema* schema = node.domain().empty() ? proto::OpSchemaRegistry::Schema(type, opset_, "") : nullptr;
    if (schema == nullptr || input >= std::ssize(schema->inputs()) || type == "LSTM" || type == "GRU" || type == "RNN")
      return true;
    if (type == "BatchNormalization") return input < 3;
    if (type == "Resize" || type == "Upsample" || type.ends_with("uantizeLinear")) return input == 0;
    return schema->inputs()[input].GetDifferentiationCategory() != proto::OpSchema::NonDifferentiable;
  }

  int opset_;
  std::map<std::array<std::string, 3>, const proto::FunctionProto*> functions_;
  std::map<const proto::FunctionProto*, NameSet> in_functions_;
};

}  // namespace

std::set<std::string> fixed_parameters_of(const proto::ModelProto& model, int opset) {
  NameSet weights;
  WeightFinder(model, opset).find(model.graph(), weights);
  NameSet fixed;
  for (const proto::TensorProto& tensor : model.graph().initializer()) {
    if (is_parameter(tensor) && (tensor.dims().empty() || !weights.contains(tensor.name())))
      fixed.insert(tensor.name());
  }
  return fixed;
}

}  // namespace kiln::detail::onnx
