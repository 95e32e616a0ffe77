#include "captured_node.hpp"
#include "decomposition.hpp"
#include "kiln/onnx/export.hpp"
#include "proto.hpp"

namespace kiln::detail::onnx {
namespace {

constexpr int written_opset = 18;
/// The version of the format that came with that opset, so that older runtimes open the file too.
constexpr int written_ir_version = 8;

/// Writes what a recorder has recorded, while that still lives.
class ModelWriter {
 public:
  ModelWriter(graph::Recorder& recorder, std::span<const graph::Input> inputs)
      : recorder_(recorder), source_(RecorderAccess::graph(recorder)), inputs_(inputs) {}

  proto::ModelProto write(const StateDict& weights, const io::Metadata& metadata) {
    model_.set_ir_version(written_ir_version);
    model_.set_producer_name("kiln");
    model_.add_opset_import()->set_version(written_opset);
    set_entries(*model_.mutable_metadata_props(), metadata);
    file_.set_name("model");
    require_open_sizes();
    for (const auto& [input, id] : source_.inputs()) names_[id] = input.name;
    for (const graph::Input& input : inputs_) describe(*file_.add_input(), source_.value(input.name).id);
    write_values(source_.outputs());
    for (const std::size_t id : source_.outputs()) add_output(id);
    nodes_.drop_unused();
    nodes_.guard_inputs();
    add_initializers(weights);
    return std::move(model_);
  }

 private:
  void require_open_sizes() const {
    const OpenSizes& sizes = source_.open_sizes();
    for (const SizeCondition& condition : sizes.conditions()) {
      if (!sizes.fixes_a_size(condition)) continue;
      fail(
          "the open size {:.200} is used as a plain number, so the file would take no value but {}; keep it in `auto` "
          "or a SymInt and do not loop over it, or give the input a fixed size",
          sizes.text_of(condition.size), condition.number);
    }
  }

  void write_values(const std::vector<std::size_t>& ids) {
    for (const std::size_t index : source_.nodes_for(ids, [&](std::size_t id) { return is_written(id); })) {
      const graph::Graph::Node node = source_.nodes()[index];  // a copy, since a decomposition adds nodes
      in_context(node.op.name(), [&] {
        const Names results = write_node(index, node);
        for (std::size_t i = 0; i < results.size(); ++i) names_[node.outputs[i]] = results[i];
        require_open_sizes();
      });
    }
  }

  bool is_written(std::size_t id) const {
    const std::optional<std::size_t>& producer = source_.values()[id].producer;
    return !producer || names_.contains(source_.nodes()[*producer].outputs[0]);
  }

  Names write_node(std::size_t index, const graph::Graph::Node& node) {
    for (const auto family : {write_sized_op, write_tensor_op, write_layer, write_sequence_op}) {
      if (std::optional<Names> results = family({source_, index, nodes_, names_})) return std::move(*results);
    }
    std::vector<graph::Capture::Primitive> operands;
    operands.reserve(node.inputs.size());
    for (const std::size_t id : node.inputs) operands.push_back(RecorderAccess::captured(recorder_, id));
    const auto parts = record_decomposition(node.op, std::move(operands));
    if (!parts) fail("Kiln cannot write this op as ONNX");
    std::vector<std::size_t> ids;
    for (const graph::Capture::Primitive& part : *parts) ids.push_back(part.id);
    write_values(ids);
    Names results;
    for (const std::size_t id : ids) results.push_back(names_.at(id));
    return results;
  }

  void describe(proto::ValueInfoProto& port, std::size_t id) const {
    const auto& [name, meta, producer] = source_.values()[id];
    port.set_name(name);
    proto::TypeProto::Tensor& type = *port.mutable_type()->mutable_tensor_type();
    type.set_elem_type(ElementType::of(meta.dtype).number);
    proto::TensorShapeProto& shape = *type.mutable_shape();
    const OpenSizes& sizes = source_.open_sizes();
    for (std::size_t axis = 0; axis < meta.shape.rank(); ++axis) {
      const SymInt size = meta.shape.dims().sym(axis);
      if (size.is_open())
        shape.add_dim()->set_dim_param(sizes.text_of(sizes.formula_of(size)));
      else
        shape.add_dim()->set_dim_value(size);
    }
  }

  void add_output(std::size_t id) {
    const std::string& name = source_.values()[id].name;
    require(names_.contains(id), "the output '{}' is a result that ONNX's operator does not give", name);
    if (names_[id] != name) {
      nodes_.add("Identity", {names_[id]}, {}, 0);
      file_.mutable_node()->rbegin()->add_output(name);
    }
    describe(*file_.add_output(), id);
  }

  void add_initializers(const StateDict& weights) {
    std::set<Name> used;
    for (const proto::NodeProto& node : file_.node()) used.insert(node.input().begin(), node.input().end());
    for (const auto& [input, id] : source_.inputs()) {
      if (weights.contains(input.name) && used.contains(input.name)) file_.add_initializer()->set_name(input.name);
    }
  }

  graph::Recorder& recorder_;
  const graph::Graph& source_;
  std::span<const graph::Input> inputs_;
  proto::ModelProto model_;
  proto::GraphProto& file_ = *model_.mutable_graph();
  FileNodes nodes_{file_, source_, inputs_};
  std::map<std::size_t, Name> names_;
};

/// The example of an open size on `axis` is `first + step * axis`.
struct Examples {
  std::int64_t first;
  std::int64_t step;

  Shape shape_for(const graph::Input& input) const {
    Dims sizes = input.shape.value();
    for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
      if (sizes[axis] == -1) sizes[axis] = first + step * static_cast<std::int64_t>(axis);
    }
    return sizes;
  }
};

/// The model is recorded once, at the first of these that it takes. The later ones suit pictures that must survive
/// several strides, a short context, and axes that must be equal.
constexpr std::array<Examples, 4> usual_examples{{{8, 8}, {160, 32}, {2, 0}, {64, 0}}};

}  // namespace

void export_recording(const std::string& path, std::vector<graph::Input> inputs, const StateDict& weights,
                      const std::function<kiln::onnx::Traced(graph::Recorder&, const kiln::onnx::Traced&)>& record,
                      const io::Metadata& metadata) {
  name_sizes_by_axis(inputs);
  std::optional<Error> first_error;
  for (const Examples& examples : usual_examples) {
    const LocalSeed same_draws(0);
    graph::Recorder recorder;
    try {
      kiln::onnx::Traced given;
      for (const graph::Input& input : inputs)
        given[input.name] = RecorderAccess::input(recorder, input, examples.shape_for(input));
      for (const auto& [name, y] : record(recorder, given)) RecorderAccess::output(recorder, name, y);
    } catch (const Error& error) {
      if (!first_error) first_error = error;
      continue;
    }
    const auto written = [&] { return ModelWriter(recorder, inputs).write(weights, metadata); };
    return write_model(in_context("export", written), weights, path);
  }
  fail("export: {}", first_error.value().what());
}

}  // namespace kiln::detail::onnx
