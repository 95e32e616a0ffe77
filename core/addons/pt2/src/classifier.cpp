// Changes the end of a program, to train it for other targets.

#include <cmath>

#include "compiled.hpp"
#include "ending.hpp"
#include "json_edits.hpp"
#include "kiln/base/random.hpp"

namespace kiln {
namespace detail::pt2 {
namespace {

/// The linear layer or conv that gives a program's scores.
struct LastLayer {
  explicit LastLayer(const Compiled& program) : node(program.graph.producer(Tail(program.graph).scores)) {
    const bool is_plain = node != nullptr && (node->is({"linear", "conv1d", "conv2d", "conv3d"}) ||
                                              (node->is({"convolution"}) && !node->argument("transposed").is_true()));
    if (is_plain) weight = node->argument("weight").slot();
    if (is_plain) bias = node->argument("bias").slot();
    if (node != nullptr && node->is({"addmm", "mm"})) {
      transpose = program.graph.producer(node->argument("mat2").slot());
      if (transpose != nullptr && transpose->is({"permute", "t"})) weight = transpose->first();
      if (node->name == "addmm") bias = node->first();
    }
    const auto is_only_its_own = [&](Slot slot) {
      const std::string* name = stored_name_of(program, slot);
      return name != nullptr && program.usages.contains(*name) && program.graph.reader_counts()[slot] == 1;
    };
    require(is_only_its_own(weight) && (bias == no_slot || is_only_its_own(bias)),
            "its scores do not come from a linear layer or a conv with weights of its own, so Kiln cannot change its "
            "last layer; do that in PyTorch, and export it again");
  }

  const Node* node;
  /// In the core operators, what transposes the weight.
  const Node* transpose = nullptr;
  Slot weight = no_slot;
  Slot bias = no_slot;
};

/// Gives a program a new last layer, and has it end there.
class HeadEditor {
 public:
  HeadEditor(const kiln::pt2::File& file, std::int64_t classes)
      : program_(file.program.compiled()), archive_(program_.archive), tensors_(all_tensors(file)), classes_(classes) {}

  kiln::pt2::File edited() {
    const LastLayer layer(program_);
    const Recorded& scores = program_.graph.values[layer.node->outputs[0]];
    const Shape weight = tensors_.at(*stored_name_of(program_, layer.weight)).shape();
    // PyTorch's own initial values.
    const double bound = 1 / std::sqrt(static_cast<double>(weight.from(1).numel()));
    draw(layer.weight, bound);
    if (layer.bias != no_slot) draw(layer.bias, bound);
    if (layer.transpose != nullptr) resize(program_.graph.values[layer.transpose->outputs[0]], 1);
    resize(scores, weight.rank() == 2 ? scores.sizes.size() - 1 : 1);
    end_with(scores.name);
    return compile_file(std::move(archive_), tensors_, program_.own_operators);
  }

 private:
  const Json& json_graph() const { return archive_.model.at("graph_module").at("graph"); }
  void set_in_module(std::initializer_list<std::string_view> keys, const Json& value) {
    archive_.model =
        with_member(archive_.model, {"graph_module"}, with_member(archive_.model.at("graph_module"), keys, value));
  }

  /// The strides that the file has for it stay, since PyTorch reads them only as a hint.
  void resize(const Recorded& value, std::size_t axis) {
    std::vector<Json> sizes = json_graph().at("tensor_values").at(value.name).at("sizes").items();
    require(axis < sizes.size(), "the last layer's '{:.80}' has too few axes", value.name);
    sizes[axis] = Json::object({{"as_int", classes_}});
    set_in_module({"graph", "tensor_values", value.name, "sizes"}, Json::array(std::move(sizes)));
  }

  void draw(Slot slot, double bound) {
    const std::string& name = *stored_name_of(program_, slot);
    const TensorMeta old = tensors_.at(name).meta();
    require(old.shape.rank() > 0, "the last layer's '{:.80}' is a single number", name);
    const Shape shape = old.shape.with(0, classes_);
    tensors_[name] =
        op::Random{Distribution::uniform, -bound, bound, next_generator().state(), shape, old.dtype}.generate();
    for (auto& [alias, value] : archive_.stored) {
      if (value.first_name != name) continue;
      const Json meta = with_layout(value.entry.at("tensor_meta"), shape, Dims::range(0, shape.rank()));
      value.entry = with_member(value.entry, {"tensor_meta"}, meta);
      value.recorded = read_tensor_meta(meta);
    }
    set_in_module({"graph", "tensor_values", program_.graph.values[slot].name},
                  archive_.stored.at(name).entry.at("tensor_meta"));
  }

  /// What followed was made for the old number of classes, so it goes.
  void end_with(const std::string& scores) {
    const Json output = Json::object({{"as_tensor", Json::object({{"name", scores}})}});
    std::vector<Json> outputs = json_graph().at("outputs").items();
    std::vector<Json> specs = archive_.model.at("graph_module").at("signature").at("output_specs").items();
    const auto first =
        std::ranges::find_if(specs, [](const Json& spec) { return spec.find("user_output") != nullptr; });
    require(first != specs.end(), "the program has no output");
    *first = with_member(*first, {"user_output", "arg"}, output);
    outputs.at(first - specs.begin()) = output;

    std::set<std::string> dropped;
    for (Slot slot = program_.graph.outputs[0].slot(); program_.graph.values[slot].name != scores;
         slot = program_.graph.producer(slot)->first())
      dropped.insert(program_.graph.values[slot].name);
    std::vector<Json> nodes = json_graph().at("nodes").items();
    std::erase_if(nodes, [&](const Json& node) {
      const std::vector<Json>& made = node.at("outputs").items();
      const Json* tensor = made.size() == 1 ? made[0].find("as_tensor") : nullptr;
      // What asserts the dtype of a dropped value goes with it.
      if (node.at("target").string() == "torch.ops.aten._assert_tensor_metadata.default")
        tensor = node.at("inputs").items().at(0).at("arg").find("as_tensor");
      return tensor != nullptr && dropped.contains(tensor->at("name").string());
    });
    set_in_module({"graph", "nodes"}, Json::array(std::move(nodes)));
    set_in_module({"graph", "outputs"}, Json::array(std::move(outputs)));
    set_in_module({"signature", "output_specs"}, Json::array(std::move(specs)));
  }

  const Compiled& program_;
  Archive archive_;
  StateDict tensors_;
  std::int64_t classes_;
};

void drop_activation(Graph& graph, bool adds_class_of_zero) {
  const Slot activation = Tail(graph).activation;
  for (Node& node : graph.nodes) {
    if (activation != no_slot && node.outputs == std::vector{activation})
      node = {.space = "aten", .name = "alias", .arguments = {node.arguments[0]}, .outputs = node.outputs};
  }
  if (!adds_class_of_zero) return;
  Recorded pairs = graph.values[graph.outputs[0].slot()];
  pairs.sizes = {pairs.sizes.at(0), {2}};
  const Slot slot = graph.add_value(pairs);
  graph.nodes.push_back(
      {.space = "kiln", .name = "two_classes", .arguments = {{"", graph.outputs[0]}}, .outputs = {slot}});
  graph.outputs[0] = {Reference{slot}};
}

/// Row `i` of `data` times `scale[i]`, plus `offset[i]` if there are offsets.
TensorData scaled_rows(const TensorData& data, const std::vector<double>& scale, const std::vector<double>& offset) {
  require(data.shape().rank() > 0 && data.shape()[0] == std::ssize(scale), "its last layer does not have {} outputs",
          scale.size());
  TensorData wide = data.cast(DType::f64);
  const std::span<double> values = wide.mutable_values<double>();
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::size_t row = i / (values.size() / scale.size());
    values[i] = values[i] * scale[row] + (offset.empty() ? 0 : offset.at(row));
  }
  return wide.cast(data.dtype());
}

}  // namespace
}  // namespace detail::pt2

namespace pt2 {

Ending Program::ending() const { return detail::pt2::Tail(compiled_->graph).ending; }

File File::as_classifier(std::optional<std::int64_t> classes) const {
  detail::require(program.inputs().size() == 1, "a classifier has one input, but this program has {}",
                  program.inputs().size());
  detail::require(classes.value_or(1) > 0, "as_classifier: classes is {}, but must be positive", classes.value_or(1));
  const Ending ending = program.ending();
  detail::require(ending != Ending::other,
                  "the program's output is no logits, softmax or sigmoid, so it cannot be trained or scored as a "
                  "classifier; export it without its last steps");
  const detail::pt2::Compiled& old = program.compiled();
  // The new head starts from the file's own graph, which may have an activation that this one has dropped.
  if (classes)
    return detail::pt2::HeadEditor(compile_file(old.archive, detail::pt2::all_tensors(*this), old.own_operators),
                                   *classes)
        .edited();
  if (ending == Ending::logits) return *this;
  const bool has_one_probability = ending == Ending::sigmoid && program.outputs()[0].has_one_score();
  return compile_file(old.archive, detail::pt2::all_tensors(*this), old.own_operators,
                      [&](detail::pt2::Graph& graph) { detail::pt2::drop_activation(graph, has_one_probability); });
}

File File::with_scaled_output(const std::vector<double>& scale, const std::vector<double>& offset) const {
  const detail::pt2::Compiled& compiled = program.compiled();
  const detail::pt2::LastLayer layer(compiled);
  detail::require(layer.bias != detail::no_slot && program.ending() == Ending::logits,
                  "its outputs can be scaled only if it ends in a layer with a bias");
  File scaled = *this;
  TensorData& weight = scaled.parameters.at(*stored_name_of(compiled, layer.weight));
  TensorData& bias = scaled.parameters.at(*stored_name_of(compiled, layer.bias));
  weight = detail::pt2::scaled_rows(weight, scale, {});
  bias = detail::pt2::scaled_rows(bias, scale, offset);
  return scaled;
}

}  // namespace pt2
}  // namespace kiln
