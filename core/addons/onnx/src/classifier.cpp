// Prepares an image classifier for fine-tuning.

#include <cmath>

#include "compiler.hpp"

namespace kiln::detail::onnx {
namespace {

class ClassifierEditor {
 public:
  ClassifierEditor(proto::GraphProto& graph, StateDict& parameters) : graph_(graph), parameters_(parameters) {}

  /// The loss has a softmax of its own.
  void drop_softmax() {
    for (proto::NodeProto* node = producer(graph_.output(0).name()); node != nullptr; node = producer(node->input(0))) {
      if (node->op_type() == "Softmax" || node->op_type() == "LogSoftmax") {
        node->set_op_type("Identity");
        node->clear_attribute();
      }
      if (!only_reshapes(*node)) return;
    }
  }

  void replace_last_layer(std::int64_t classes) {
    proto::NodeProto* node = producer(graph_.output(0).name());
    for (; node != nullptr &&
           (only_reshapes(*node) || node->op_type() == "GlobalAveragePool" || node->op_type() == "Relu");
         node = producer(node->input(0))) {
      // Its shape has the old number of classes.
      if (node->op_type() == "Reshape") make_flatten(*node);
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
    if (graph_.output(0).type().tensor_type().shape().dim_size() > 1)
      graph_.mutable_output(0)->mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim(1)->set_dim_value(
          classes);
  }

 private:
  static bool only_reshapes(const proto::NodeProto& node) {
    return std::ranges::count(names("Identity", "Dropout", "Flatten", "Squeeze", "Reshape"), node.op_type()) > 0;
  }

  static void make_flatten(proto::NodeProto& reshape) {
    reshape.set_op_type("Flatten");
    reshape.mutable_input()->RemoveLast();
    reshape.clear_attribute();
  }

  /// Null unless one of the standard's own operators makes it, whose inputs have been checked.
  proto::NodeProto* producer(const std::string& name) {
    for (proto::NodeProto& node : *graph_.mutable_node()) {
      if (node.domain().empty() && node.input_size() > 0 && std::ranges::count(node.output(), name) > 0) return &node;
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
  detail::onnx::proto::ModelProto model = detail::onnx::source_of(graph);
  // From version 4 of the format on, an initializer need not be an input too.
  model.set_ir_version(std::max<std::int64_t>(model.ir_version(), 4));
  StateDict changed = parameters;
  detail::onnx::ClassifierEditor editor(*model.mutable_graph(), changed);
  editor.drop_softmax();
  if (classes) editor.replace_last_layer(*classes);
  return {detail::onnx::compile(std::move(model), graph.program().own_operators), std::move(changed)};
}
