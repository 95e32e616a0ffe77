// Changes the end of a model, to train it for other targets.

#include <cmath>

#include "compiler.hpp"
#include "ending.hpp"

namespace kiln::detail::onnx {
namespace {

class ClassifierEditor {
 public:
  ClassifierEditor(proto::GraphProto& graph, StateDict& parameters) : graph_(graph), parameters_(parameters) {}

  /// The loss has a softmax of its own. What follows the activation is made for probabilities, so logits are only cast.
  void drop_activation(const Tail& tail) {
    for (const int place : tail.nodes) {
      proto::NodeProto& node = *graph_.mutable_node(place);
      if (only_reshapes(node)) continue;
      const bool converts = only_converts(node);
      node.set_op_type(converts ? "Cast" : "Identity");
      node.mutable_input()->DeleteSubrange(1, node.input_size() - 1);
      node.clear_attribute();
      if (!converts) continue;
      add_integer(node, "to", proto::TensorProto::FLOAT);
      output_type().set_elem_type(proto::TensorProto::FLOAT);
      graph_.clear_value_info();
    }
  }

  /// The softmax of 0 and z gives the second class the probability sigmoid(z).
  void add_class_of_zero() {
    const std::string output = graph_.output(0).name();
    add_node("Flatten", {output}, output + ".second");
    add_node("Sub", {output + ".second", output + ".second"}, output + ".first");
    add_integer(add_node("Concat", {output + ".first", output + ".second"}, output + ".logits"), "axis", 1);
    graph_.mutable_output(0)->set_name(output + ".logits");
    declare_classes(2);
  }

  void scale_output(const std::vector<double>& scale, const std::vector<double>& offset) {
    const std::string output = graph_.output(0).name();
    add_constant(output + ".scale", scale);
    add_constant(output + ".offset", offset);
    add_node("Flatten", {output}, output + ".flat");
    add_node("Mul", {output + ".flat", output + ".scale"}, output + ".scaled");
    add_node("Add", {output + ".scaled", output + ".offset"}, output + ".values");
    graph_.mutable_output(0)->set_name(output + ".values");
    declare_classes(std::ssize(scale));
  }

  void replace_last_layer(std::int64_t classes) {
    proto::NodeProto* node = producer(graph_.output(0).name());
    const auto passed_over =
        names("Identity", "Dropout", "Flatten", "Squeeze", "Reshape", "Cast", "GlobalAveragePool", "Relu");
    for (; node != nullptr && std::ranges::count(passed_over, node->op_type()) > 0; node = producer(node->input(0))) {
      // These are made for the old number of classes.
      if (node->op_type() == "Reshape" || node->op_type() == "Squeeze") make_flatten(*node);
    }
    if (node != nullptr && node->op_type() == "Add") {
      const int bias = parameters_.contains(node->input(0)) ? 0 : 1;
      renew(*node, bias, -1, classes, false);
      node = producer(node->input(1 - bias));
    }
    const std::string type = node != nullptr ? node->op_type() : "input";
    require(type == "Gemm" || type == "MatMul" || type == "Conv",
            "its last layer is a {:.40}, but Kiln can replace only a Gemm, a MatMul or a Conv", type);
    const auto transposes = [](const proto::AttributeProto& each) { return each.name() == "transB" && each.i() != 0; };
    renew(*node, 1, type == "Conv" || std::ranges::any_of(node->attribute(), transposes) ? 0 : -1, classes, true);
    if (node->input_size() > 2 && !node->input(2).empty()) renew(*node, 2, -1, classes, false);
    graph_.clear_value_info();
    if (output_type().shape().dim_size() == 1) declare_classes(classes);
    if (output_type().shape().dim_size() > 1) output_type().mutable_shape()->mutable_dim(1)->set_dim_value(classes);
  }

 private:
  proto::TypeProto::Tensor& output_type() { return *graph_.mutable_output(0)->mutable_type()->mutable_tensor_type(); }

  proto::NodeProto& add_node(const std::string& type, const std::vector<std::string>& inputs,
                             const std::string& result) {
    proto::NodeProto& node = *graph_.add_node();
    node.set_op_type(type);
    node.mutable_input()->Add(inputs.begin(), inputs.end());
    node.add_output(result);
    return node;
  }

  void add_constant(const std::string& name, const std::vector<double>& values) {
    proto::AttributeProto& attribute = *add_node("Constant", {}, name).add_attribute();
    attribute.set_name("value");
    attribute.set_type(proto::AttributeProto::TENSOR);
    proto::TensorProto& tensor = *attribute.mutable_t();
    tensor.set_data_type(proto::TensorProto::FLOAT);
    tensor.add_dims(std::ssize(values));
    for (const double value : values) tensor.add_float_data(static_cast<float>(value));
  }

  void declare_classes(std::int64_t classes) {
    auto& sizes = *output_type().mutable_shape()->mutable_dim();
    sizes.DeleteSubrange(1, sizes.size() - 1);
    sizes.Add()->set_dim_value(classes);
  }

  static void add_integer(proto::NodeProto& node, const std::string& name, std::int64_t value) {
    proto::AttributeProto& attribute = *node.add_attribute();
    attribute.set_name(name);
    attribute.set_type(proto::AttributeProto::INT);
    attribute.set_i(value);
  }

  static void make_flatten(proto::NodeProto& reshape) {
    reshape.set_op_type("Flatten");
    reshape.mutable_input()->DeleteSubrange(1, reshape.input_size() - 1);
    reshape.clear_attribute();
  }

  /// Null unless one of the standard's own operators makes it, whose inputs have been checked.
  proto::NodeProto* producer(const std::string& name) {
    for (proto::NodeProto& node : *graph_.mutable_node()) {
      if (is_standard(node) && node.input_size() > 0 && std::ranges::count(node.output(), name) > 0) return &node;
    }
    return nullptr;
  }

  /// A weight is drawn as `nn::Linear` draws it, and a bias is zeros. It gets a name of its own, since exporters let
  /// layers share equal tensors.
  void renew(proto::NodeProto& node, int input, std::int64_t dim, std::int64_t classes, bool is_weight) {
    const std::string old_name = node.input(input);
    const auto found = parameters_.find(old_name);
    require(found != parameters_.end() && found->second.shape().rank() > 0,
            "its last layer's '{:.200}' is no float initializer", old_name);
    const TensorMeta old = found->second.meta();
    const Shape shape = old.shape.with(old.shape.axis(dim), classes);
    const double bound = std::sqrt(static_cast<double>(classes) / static_cast<double>(shape.numel()));
    const auto reads_it = [&](const proto::NodeProto& each) { return std::ranges::count(each.input(), old_name) > 0; };
    const bool is_shared = std::ranges::count_if(graph_.node(), reads_it) > 1;
    const std::string name = is_shared ? old_name + ".head" : old_name;
    parameters_[name] =
        is_weight
            ? op::Random{.a = -bound, .b = bound, .seed = next_generator().state(), .shape = shape, .dtype = old.dtype}
                  .generate()
            : TensorData::full(shape, 0, old.dtype);
    node.set_input(input, name);
    const auto has_name = [&](const auto& each) { return each.name() == name; };
    remove_where(*graph_.mutable_initializer(), has_name);
    remove_where(*graph_.mutable_input(), has_name);
    proto::TensorProto* tensor = graph_.add_initializer();
    tensor->set_name(name);
    tensor->set_data_type(ElementType::of(old.dtype).number);
    tensor->mutable_dims()->Add(shape.begin(), shape.end());
  }

  proto::GraphProto& graph_;
  StateDict& parameters_;
};

}  // namespace
}  // namespace kiln::detail::onnx

kiln::onnx::File kiln::onnx::File::as_classifier(std::optional<std::int64_t> classes) const {
  detail::require(graph.inputs().size() == 1, "a classifier has one input, but this model has {}",
                  graph.inputs().size());
  detail::require(classes.value_or(1) > 0, "as_classifier: classes is {}, but must be positive", classes.value_or(1));
  detail::onnx::proto::ModelProto model = detail::onnx::editable_source(graph);
  // From version 4 of the format on, an initializer need not be an input too.
  model.set_ir_version(std::max<std::int64_t>(model.ir_version(), 4));
  StateDict changed = parameters;
  detail::onnx::ClassifierEditor editor(*model.mutable_graph(), changed);
  const auto tail = detail::onnx::Tail::of(model);
  detail::require(tail.ending != Ending::other,
                  "the model's output is no logits, softmax or sigmoid, so it cannot be trained or scored as a "
                  "classifier; export it without its last steps");
  editor.drop_activation(tail);
  if (classes)
    editor.replace_last_layer(*classes);
  else if (tail.ending == Ending::sigmoid && graph.outputs()[0].has_one_score())
    editor.add_class_of_zero();
  Graph edited = detail::onnx::compile(std::move(model), changed, graph.program().own_operators);
  return {std::move(edited), std::move(changed), data_files};
}

kiln::onnx::File kiln::onnx::File::with_scaled_output(const std::vector<double>& scale,
                                                      const std::vector<double>& offset) const {
  detail::require(graph.outputs()[0].dtype == DType::f32, "its output is {}, but only f32 can be scaled",
                  graph.outputs()[0].dtype);
  detail::onnx::proto::ModelProto model = detail::onnx::editable_source(graph);
  StateDict same = parameters;
  detail::onnx::ClassifierEditor(*model.mutable_graph(), same).scale_output(scale, offset);
  Graph edited = detail::onnx::compile(std::move(model), same, graph.program().own_operators);
  return {std::move(edited), std::move(same), data_files};
}
