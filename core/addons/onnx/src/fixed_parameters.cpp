// An ONNX file does not say which of its float initializers were parameters. Exporters store settings, statistics,
// masks and the input's normalization in the same way, and training must leave those alone. Their use tells.

#include <cmath>

#include "compiler.hpp"
#include "ending.hpp"

namespace kiln::detail::onnx {
namespace {

using Nodes = google::protobuf::RepeatedPtrField<proto::NodeProto>;
using NameSet = std::set<std::string>;

/// How a value is used, from the least to the most certain sign of a weight.
enum class Use : std::uint8_t { setting, on_raw_input, operand, layer_weight };
using Uses = std::map<std::string, Use>;

bool has_type(const proto::NodeProto& node, const auto& types) { return std::ranges::count(types, node.op_type()) > 0; }

/// The values of the main graph that depend on no input, and those that no layer has worked on yet.
struct Origins {
  NameSet constant = {""};
  NameSet raw = {};

  static Origins of(const proto::GraphProto& graph) {
    Origins origins;
    for (const proto::TensorProto& tensor : graph.initializer()) origins.constant.insert(tensor.name());
    // Without any layer, what is applied to the input is the model itself.
    const bool has_layers = std::ranges::any_of(graph.node(), is_layer);
    for (const proto::ValueInfoProto& input : graph.input()) {
      if (has_layers && !origins.constant.contains(input.name())) origins.raw.insert(input.name());
    }
    for (const proto::NodeProto& node : graph.node()) origins.add(node);
    return origins;
  }

  void add(const proto::NodeProto& node) {
    const auto is_constant = [&](const std::string& name) { return constant.contains(name); };
    const auto is_not_computed = [&](const std::string& name) { return is_constant(name) || raw.contains(name); };
    if (!is_standard(node) || std::ranges::any_of(node.attribute(), &proto::AttributeProto::has_g)) return;
    const bool is_embedding = node.op_type() == "Gather" && is_constant(node.input(0));
    if (has_type(node, names("Shape", "Size")) || std::ranges::all_of(node.input(), is_constant))
      constant.insert(node.output().begin(), node.output().end());
    else if (!is_layer(node) && !is_embedding && std::ranges::all_of(node.input(), is_not_computed))
      raw.insert(node.output().begin(), node.output().end());
  }
};

class UseFinder {
 public:
  UseFinder(const proto::ModelProto& model, int opset) : opset_(opset) {
    for (const proto::FunctionProto& function : model.functions())
      functions_[{function.domain(), function.name(), function.overload()}] = &function;
  }

  void find(const proto::GraphProto& graph, const Origins& origins, Uses& uses) {
    for (const proto::ValueInfoProto& output : graph.output()) uses[output.name()] = Use::operand;
    find(graph.node(), origins, uses);
  }

 private:
  /// Goes from the outputs to the inputs, since a step that only prepares a constant passes its result's use on.
  void find(const Nodes& nodes, const Origins& origins, Uses& uses) {
    for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
      for (const proto::AttributeProto& attribute : node->attribute()) {
        if (attribute.has_g()) find(attribute.g(), origins, uses);
      }
      if (node->output_size() == 0) continue;
      Use of_result = Use::setting;
      for (const std::string& output : node->output()) of_result = std::max(of_result, uses[output]);
      const bool is_constant = origins.constant.contains(node->output(0));
      const bool normalizes_input =
          origins.raw.contains(node->output(0)) && has_type(*node, names("Add", "Sub", "Mul", "Div"));
      for (int i = 0; i < node->input_size(); ++i) {
        Use use = use_by(*node, i);
        if (normalizes_input) use = std::min(use, Use::on_raw_input);
        if (is_constant) use = std::min(use, of_result);
        if (i == 0 && (only_reshapes(*node) || has_type(*node, names("Cast", "CastLike")))) use = of_result;
        uses[node->input(i)] = std::max(uses[node->input(i)], use);
      }
    }
  }

  Use use_by(const proto::NodeProto& node, int input) {
    const std::string& type = node.op_type();
    if (const auto local = functions_.find({node.domain(), type, node.overload()}); local != functions_.end())
      return use_in(*local->second, input);
    const proto::OpSchema* schema = is_standard(node) ? proto::OpSchemaRegistry::Schema(type, opset_, "") : nullptr;
    if (schema == nullptr || input >= std::ssize(schema->inputs())) return Use::operand;
    if (has_type(node, names("LSTM", "GRU", "RNN"))) return Use::layer_weight;

    // A stored mean is subtracted, a deviation divides, a variance is under a root, and frequencies are under a sine.
    const bool is_statistic = (has_type(node, names("Sub", "Div")) && input == 1) ||
                              has_type(node, names("Sqrt", "Reciprocal", "Pow", "Sin", "Cos")) ||
                              (type == "BatchNormalization" && input >= 3);
    const bool is_option =
        (has_type(node, names("Resize", "Upsample", "QuantizeLinear", "DequantizeLinear")) && input > 0) ||
        has_type(node, names("QLinearConv", "QLinearMatMul")) ||
        schema->inputs()[input].GetDifferentiationCategory() == proto::OpSchema::NonDifferentiable;
    if (is_statistic || is_option) return Use::setting;
    return is_layer(node) ? Use::layer_weight : Use::operand;
  }

  Use use_in(const proto::FunctionProto& body, int input) {
    const auto [found, is_new] = in_functions_.try_emplace(&body);
    Uses& uses = found->second;
    if (is_new) {
      for (const std::string& output : body.output()) uses[output] = Use::operand;
      find(body.node(), {}, uses);
    }
    return input < body.input_size() ? uses[body.input(input)] : Use::setting;
  }

  int opset_;
  std::map<std::array<std::string, 3>, const proto::FunctionProto*> functions_;
  std::map<const proto::FunctionProto*, Uses> in_functions_;
};

/// Zeros and ones to multiply by, or scores so low that a softmax hides them.
bool is_mask(const TensorData& data) {
  constexpr double hiding_score = -1e4;
  const TensorData floats = data.cast(DType::f32);
  const std::span<const float> values = floats.values<float>();
  const auto zeros = std::ranges::count(values, 0);
  const auto ones = std::ranges::count(values, 1);
  return (zeros > 0 && ones > 0 && zeros + ones == std::ssize(values)) ||
         std::ranges::any_of(values, [](float value) { return value <= hiding_score; });
}

}  // namespace

std::set<std::string> fixed_parameters_of(const proto::ModelProto& model, const StateDict& parameters, int opset) {
  Uses uses;
  UseFinder(model, opset).find(model.graph(), Origins::of(model.graph()), uses);
  NameSet fixed;
  for (const auto& [name, data] : parameters) {
    const Use use = uses[name];
    // An input is normalized by channel, while an embedding of its positions has more axes.
    const bool is_by_channel = std::ranges::count_if(data.shape(), [](std::int64_t size) { return size > 1; }) <= 1;
    const bool is_setting = use == Use::setting || (use == Use::on_raw_input && is_by_channel);
    if (is_setting || data.shape().rank() == 0 || (use != Use::layer_weight && is_mask(data))) fixed.insert(name);
  }
  return fixed;
}

}  // namespace kiln::detail::onnx
