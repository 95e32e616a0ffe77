#include "writer.hpp"

#include "kiln/onnx/export.hpp"
#include "proto.hpp"

namespace kiln::detail::onnx {
namespace {

constexpr int written_opset = 18;
/// The version of the format that came with that opset, so that older runtimes open the file too.
constexpr int written_ir_version = 8;

class ModelWriter final : public NodeWriter {
 public:
  ModelWriter(const Traces& traces, const std::vector<kiln::onnx::Input>& inputs, const StateDict& weights)
      : traces_(traces), source_(traces.graphs[0]), graph_(*model_.mutable_graph()), inputs_(inputs) {
    model_.set_ir_version(written_ir_version);
    model_.set_producer_name("kiln");
    model_.add_opset_import()->set_version(written_opset);
    graph_.set_name("model");
    for (const graph::Graph::NamedValue& value : source_.values()) taken_.insert(value.name);
    for (const auto& [input, id] : source_.inputs()) {
      names_[id] = input.name;
      if (weights.contains(input.name)) graph_.add_initializer()->set_name(input.name);
    }
    for (const kiln::onnx::Input& input : inputs) {
      taken_.insert(input.name);
      auto* shape = describe(*graph_.add_input(), input.name, input.dtype);
      for (std::size_t axis = 0; axis < input.shape.size(); ++axis)
        input.shape[axis] >= 0 ? shape->add_dim()->set_dim_value(input.shape[axis])
                               : shape->add_dim()->set_dim_param(axis_name(axis));
    }
  }

  proto::ModelProto finish(const io::Metadata& metadata) {
    for (std::size_t i = 0; i < source_.nodes().size(); ++i)
      in_context(source_.nodes()[i].op.name(), [&] { write({traces_, i, *this}); });
    for (const std::size_t id : source_.outputs()) add_output(id);
    drop_unused_nodes();
    set_entries(*model_.mutable_metadata_props(), metadata);
    return std::move(model_);
  }

  Names add(std::string_view type, const Names& inputs, const Settings& settings, std::size_t outputs) override {
    proto::NodeProto& node = *graph_.add_node();
    node.set_op_type(std::string(type));
    for (const Name& input : inputs) node.add_input(input);
    for (const auto& [name, value] : settings) add_attribute(*node.add_attribute(), name, value);
    Names made;
    while (made.size() < outputs) node.add_output(made.emplace_back(fresh_name(type)));
    return made;
  }

  /// As a node, since an initializer of floats would count as a parameter.
  Name literal(const TensorData& data) override {
    proto::TensorProto tensor;
    store_tensor(data, tensor);
    Name& name = literals_[tensor.SerializeAsString()];
    if (!name.empty()) return name;
    name = add("Constant", {}, {}, 1)[0];
    proto::AttributeProto& value = *graph_.mutable_node()->rbegin()->add_attribute();
    value.set_name("value");
    value.set_type(proto::AttributeProto::TENSOR);
    *value.mutable_t() = std::move(tensor);
    return name;
  }

  Name open_size(const Polynomial& size) override {
    if (const auto found = open_sizes_.find(size); found != open_sizes_.end()) return found->second;
    const auto combine = [&](std::string_view type, const Name& a, const Name& b) {
      return a.empty() ? b : add(type, {a, b}, {}, 1)[0];
    };
    Name sum;
    for (std::size_t term = size.size(); term-- > 0;) {
      if (size[term] == 0 && (term > 0 || !sum.empty())) continue;
      Name part = size[term] == 1 && term > 0 ? "" : literal(TensorData::from(Ints{size[term]}, {1}));
      for (std::size_t i = 0; i < traces_.open_axes.size(); ++i) {
        if ((term >> i & 1) != 0) part = combine("Mul", part, input_size(traces_.open_axes[i]));
      }
      sum = combine("Add", sum, part);
    }
    return open_sizes_[size] = sum;
  }

  const Name& name_of(std::size_t value) const override {
    require(names_.contains(value), "it needs '{}', which ONNX has no output for", source_.values()[value].name);
    return names_.at(value);
  }

 private:
  std::string axis_name(std::size_t axis) const {
    return axis == 0 ? "batch" : traces_.open_axes.back() == 1 ? "length" : text("size{}", axis);
  }

  static proto::TensorShapeProto* describe(proto::ValueInfoProto& port, const Name& name, DType dtype) {
    port.set_name(name);
    port.mutable_type()->mutable_tensor_type()->set_elem_type(ElementType::of(dtype).number);
    return port.mutable_type()->mutable_tensor_type()->mutable_shape();
  }

  static void add_attribute(proto::AttributeProto& attribute, const std::string& name,
                            const Settings::mapped_type& value) {
    using Type = proto::AttributeProto;
    attribute.set_name(name);
    attribute.set_type(std::array{Type::INT, Type::FLOAT, Type::STRING, Type::INTS, Type::STRINGS}[value.index()]);
    if (const auto* number = std::get_if<std::int64_t>(&value)) attribute.set_i(*number);
    if (const auto* real = std::get_if<double>(&value)) attribute.set_f(static_cast<float>(*real));
    if (const auto* word = std::get_if<std::string>(&value)) attribute.set_s(*word);
    if (const auto* numbers = std::get_if<Ints>(&value))
      attribute.mutable_ints()->Add(numbers->begin(), numbers->end());
    if (const auto* words = std::get_if<Names>(&value)) attribute.mutable_strings()->Add(words->begin(), words->end());
  }

  Name fresh_name(std::string_view type) {
    for (std::size_t number = taken_.size();; ++number) {
      if (const auto [name, is_new] = taken_.insert(text("{}_{}", type, number)); is_new) return *name;
    }
  }

  Name input_size(std::size_t axis) {
    const auto is_open = [&](const kiln::onnx::Input& input) {
      return axis < input.shape.size() && input.shape[axis] < 0;
    };
    const auto dim = static_cast<std::int64_t>(axis);
    return add("Shape", {std::ranges::find_if(inputs_, is_open)->name}, {{"start", dim}, {"end", dim + 1}}, 1)[0];
  }

  void write(const TracedNode& node) {
    std::optional<Names> results = write_sized_op(node);
    require(results || node.has_fixed_attributes(), "its settings depend on an open size, which Kiln cannot export");
    for (const auto family : {write_tensor_op, write_layer, write_sequence_op})
      results = results ? results : family(node);
    require(results.has_value(), "Kiln cannot write this op as ONNX");
    for (std::size_t i = 0; i < results->size(); ++i) names_[node.node().outputs[i]] = (*results)[i];
  }

  /// Such as the product before a recurrence, which ONNX's operator does itself.
  void drop_unused_nodes() {
    std::set<Name> needed;
    for (const proto::ValueInfoProto& output : graph_.output()) needed.insert(output.name());
    const auto is_unused = [&](const proto::NodeProto& node) {
      return std::ranges::none_of(node.output(), [&](const Name& name) { return needed.contains(name); });
    };
    for (auto node = graph_.node().rbegin(); node != graph_.node().rend(); ++node) {
      if (!is_unused(*node)) needed.insert(node->input().begin(), node->input().end());
    }
    remove_where(*graph_.mutable_node(), is_unused);
  }

  void add_output(std::size_t id) {
    const graph::Graph::NamedValue& value = source_.values()[id];
    if (name_of(id) != value.name) {
      add("Identity", {name_of(id)}, {}, 0);
      graph_.mutable_node()->rbegin()->add_output(value.name);
    }
    proto::TensorShapeProto* shape = describe(*graph_.add_output(), value.name, value.meta.dtype);
    for (std::size_t axis = 0; axis < value.meta.shape.rank(); ++axis) {
      const auto is_always = [&](const auto& size_in) {
        for (std::size_t trace = 0; trace < traces_.graphs.size(); ++trace) {
          if (traces_.graphs[trace].values()[id].meta.shape[axis] != size_in(trace)) return false;
        }
        return true;
      };
      auto* size = shape->add_dim();
      if (is_always([&](std::size_t) { return value.meta.shape[axis]; })) size->set_dim_value(value.meta.shape[axis]);
      for (std::size_t i = 0; i < traces_.open_axes.size(); ++i) {
        if (is_always([&](std::size_t trace) { return traces_.sizes[trace][i]; }))
          size->set_dim_param(axis_name(traces_.open_axes[i]));
      }
    }
  }

  const Traces& traces_;
  const graph::Graph& source_;
  proto::ModelProto model_;
  proto::GraphProto& graph_;
  const std::vector<kiln::onnx::Input>& inputs_;
  std::map<std::size_t, Name> names_;
  std::set<Name> taken_;
  std::map<std::string, Name> literals_;
  std::map<Polynomial, Name> open_sizes_;
};

}  // namespace

bool TracedNode::has_fixed_attributes() const {
  return std::ranges::all_of(traces_.graphs,
                             [&](const graph::Graph& each) { return each.nodes()[index_].op == node().op; });
}

Ints TracedNode::sizes(std::size_t operand, std::int64_t dim) const {
  Ints all;
  for (const graph::Graph& each : traces_.graphs)
    all.push_back(each.values()[node().inputs[operand]].meta.shape.size(dim));
  return all;
}

std::int64_t TracedNode::fixed_size(std::size_t operand, std::int64_t dim) const {
  const Ints all = sizes(operand, dim);
  require(std::ranges::count(all, all[0]) == std::ssize(all),
          "axis {} of its operand {} is open, which Kiln cannot export; give it a fixed size", dim, operand + 1);
  return all[0];
}

bool TracedNode::has_fixed_sizes_from(std::size_t axis) const {
  const auto is_same = [&](const graph::Graph& each) {
    return each.values()[node().inputs[0]].meta.shape.from(axis) == meta(0).shape.from(axis);
  };
  return std::ranges::all_of(traces_.graphs, is_same);
}

std::optional<TracedNode> TracedNode::producer(std::size_t operand) const {
  const std::optional<std::size_t> index = graph().values()[node().inputs[operand]].producer;
  return index ? std::optional(TracedNode(traces_, *index, writer_)) : std::nullopt;
}

Names TracedNode::operands() const {
  Names all;
  while (all.size() < size()) all.push_back((*this)[all.size()]);
  return all;
}

Name TracedNode::range(const Name& start, const Name& stop, const Name& step) const {
  return add("Range", {add("Squeeze", {start}), add("Squeeze", {stop}), add("Squeeze", {step})});
}

Name TracedNode::fitted(const Ints& values) const {
  const std::optional<Polynomial> size = traces_.fit(values);
  require(size.has_value(), "it has a number that is no sum of products of the open sizes; give the model fixed sizes");
  return writer_.open_size(*size);
}

Name TracedNode::result_shape(bool may_infer) const {
  const std::size_t id = node().outputs[0];
  if (std::ranges::all_of(traces_.graphs, [&](const graph::Graph& each) { return each.values()[id].meta == result(); }))
    return integers(as_list(result().shape.dims()));
  Names sizes;
  for (std::size_t axis = 0; axis < result().shape.rank(); ++axis) {
    Ints values;
    for (const graph::Graph& each : traces_.graphs) values.push_back(each.values()[id].meta.shape[axis]);
    sizes.push_back(!traces_.fit(values) && std::exchange(may_infer, false) ? integers({-1}) : fitted(values));
  }
  return add("Concat", sizes, {{"axis", 0}});
}

void export_traces(const std::string& path, const std::vector<kiln::onnx::Input>& inputs, const StateDict& weights,
                   const std::function<kiln::onnx::Traced(graph::Recorder&, const kiln::onnx::Traced&)>& trace,
                   const io::Metadata& metadata) {
  std::set<std::size_t> open;
  for (const kiln::onnx::Input& input : inputs) {
    for (std::size_t axis = 0; axis < input.shape.size(); ++axis) {
      if (input.shape[axis] < 0) open.insert(axis);
    }
  }
  const auto record = [&](const Ints& sizes) {
    const LocalSeed same_draws(0);
    graph::Recorder recorder;
    kiln::onnx::Traced given;
    for (auto [name, shape, dtype] : inputs) {
      for (auto size = sizes.begin(); const std::size_t axis : open) {
        if (axis < shape.size() && shape[axis] < 0) shape[axis] = *size;
        ++size;
      }
      given[name] = RecorderAccess::input(recorder, {name, shape, dtype});
    }
    for (const auto& [name, y] : trace(recorder, given)) RecorderAccess::output(recorder, name, y);
    return recorder.graph();
  };
  proto::ModelProto model = in_context("export", [&] {
    const Traces traces = Traces::record({open.begin(), open.end()}, record);
    return ModelWriter(traces, inputs, weights).finish(metadata);
  });
  write_model(std::move(model), weights, path);
}

}  // namespace kiln::detail::onnx
