#include <fmt/ranges.h>

#include "compiler.hpp"

namespace kiln {
namespace detail::onnx {
namespace {

using kiln::onnx::Port;

Port port_of(const proto::ValueInfoProto& value) {
  return in_context(text("'{:.200}'", value.name()), [&] {
    require(value.type().has_tensor_type() || !value.has_type(),
            "the model's inputs and outputs must be tensors, not sequences, maps or optionals");
    const proto::TypeProto::Tensor& type = value.type().tensor_type();
    Port port{.name = value.name(), .type = type_name(type.elem_type())};
    if (type.elem_type() != 0) port.dtype = ElementType::numbered(type.elem_type()).held_in;
    if (type.has_shape()) port.shape.emplace();
    for (const auto& size : type.shape().dim()) {
      port.shape->push_back(size.has_dim_value() && size.dim_value() >= 0 ? size.dim_value() : -1);
      port.size_names.push_back(size.dim_param());
    }
    return port;
  });
}

bool fits(const Port& port, const Shape& shape) {
  if (!port.shape) return true;
  bool is_alike = port.shape->size() == shape.rank();
  for (std::size_t axis = 0; is_alike && axis < shape.rank(); ++axis)
    is_alike = (*port.shape)[axis] == -1 || (*port.shape)[axis] == shape.dims().sym(axis);
  return is_alike;
}

Array checked_input(const proto::ValueInfoProto& declared, AnyHandle given) {
  const TensorMeta meta = meta_in_graph(given);
  const Port port = port_of(declared);
  const int type = declared.type().tensor_type().elem_type();
  require((type == 0 || meta.dtype == port.dtype) && fits(port, meta.shape),
          "the input '{:.200}' is {}, but the model takes {:.300}", port.name, meta,
          to_string(port).substr(port.name.size() + 2));
  Array x = wrap(std::move(given));
  if (type == 0 || !ElementType::numbered(type).is_narrow()) return x;
  Array narrow = ElementType::numbered(type).wrapping(x);
  require(AnyBackend::read(narrow) == AnyBackend::read(x), "the input '{:.200}' has values that are no {}", port.name,
          port.type);
  return narrow;
}

/// The body has its own copy of them, in the order of the initializers.
void drop_byte_weights(Program& program) {
  auto constant = program.body.constants.begin();
  for (proto::TensorProto& tensor : *program.source.mutable_graph()->mutable_initializer()) {
    if (is_parameter(tensor)) continue;
    const Literal& literal = (constant++)->second;
    if (!is_byte_weight(tensor)) continue;
    program.byte_weights[tensor.name()] = literal.data;
    drop_values(tensor);
  }
}

AnyValues run_graph(const Program& program, AnyValues values, const RunTarget& target) {
  const RunningModel running(target);
  for (const Port& port : program.inputs)
    require(values.contains(port.name), "the input '{:.200}' is missing", port.name);
  const auto& declared = program.source.graph().input();
  Arrays inputs;
  for (const std::string& name : program.body_inputs) {
    auto given = values.extract(name);
    const auto place = static_cast<int>(inputs.size());
    inputs.push_back(!given                    ? Array()
                     : place < declared.size() ? checked_input(declared[place], std::move(given.mapped()))
                                               : wrap(std::move(given.mapped())));
  }
  if (!values.empty()) fail("the model has no input '{:.200}'", values.begin()->first);
  const Arrays results = run_function(program.body, std::move(inputs));
  for (std::size_t i = 0; i < results.size(); ++i) {
    const std::string& name = program.outputs[i].name;
    in_context(text("the output '{:.200}'", name), [&] { values[name] = backend_primitive(results[i]); });
  }
  return values;
}

std::optional<std::string_view> obstacle_to_plans(const Program& program) {
  if (!program.own_operators.empty()) return "it has operators of your own, whose other effects a plan would skip";
  if (program.operator_counts.contains("Loop") || program.operator_counts.contains("Scan"))
    return "it has a Loop or a Scan, which a plan would unroll";
  return std::nullopt;
}

}  // namespace

kiln::onnx::Graph compile(proto::ModelProto model, const StateDict& parameters, const kiln::onnx::Operators& own) {
  const auto program = std::make_shared<Program>(Program{std::move(model), own});
  compile_main_graph(*program);
  program->fixed_parameters = fixed_parameters_of(program->source, parameters, program->opset);
  drop_byte_weights(*program);
  const proto::GraphProto& graph = program->source.graph();
  std::set<std::string> stored;
  for (const proto::TensorProto& tensor : graph.initializer()) stored.insert(tensor.name());
  for (const proto::ValueInfoProto& input : graph.input()) {
    const Port port = port_of(input);
    if (!stored.contains(port.name)) program->inputs.push_back(port);
  }
  for (const proto::ValueInfoProto& output : graph.output()) program->outputs.push_back(port_of(output));
  require(!program->outputs.empty(), "the model has no output");
  return kiln::onnx::Graph(program);
}

const proto::ModelProto& source_of(const kiln::onnx::Graph& graph) { return graph.program().source; }

proto::ModelProto editable_source(const kiln::onnx::Graph& graph) {
  const StateDict& weights = graph.program().byte_weights;
  proto::ModelProto model = source_of(graph);
  for (proto::TensorProto& tensor : *model.mutable_graph()->mutable_initializer()) {
    if (const auto found = weights.find(tensor.name()); found != weights.end()) restore_bytes(found->second, tensor);
  }
  return model;
}

Interpretable interpretable(const kiln::onnx::Graph& graph) {
  const Program* program = &graph.program();
  return {
      graph.identity(),
      [program](AnyValues values, const RunTarget& target) { return run_graph(*program, std::move(values), target); },
      map_operand([](const Port& port) { return port.name; }, program->outputs), obstacle_to_plans(*program)};
}

}  // namespace detail::onnx

namespace onnx {

namespace proto = detail::onnx::proto;

const std::vector<Port>& Graph::inputs() const { return program_->inputs; }
const std::vector<Port>& Graph::outputs() const { return program_->outputs; }
bool Graph::takes(const std::string& name) const { return std::ranges::count(program_->body_inputs, name) > 0; }
int Graph::opset() const { return program_->opset; }
const std::map<std::string, std::int64_t>& Graph::operator_counts() const { return program_->operator_counts; }
const std::set<std::string>& Graph::fixed_parameters() const { return program_->fixed_parameters; }

io::Metadata Graph::metadata() const {
  io::Metadata all;
  for (const auto& entry : program_->source.metadata_props()) all[entry.key()] = entry.value();
  return all;
}

void Graph::write(const std::string& path, const StateDict& parameters, const io::Metadata& metadata) const {
  proto::ModelProto model = detail::onnx::editable_source(*this);
  StateDict stored;
  for (const proto::TensorProto& tensor : model.graph().initializer()) {
    if (!detail::onnx::is_parameter(tensor)) continue;
    const auto found = parameters.find(tensor.name());
    detail::require(found != parameters.end() && std::ranges::equal(found->second.shape(), tensor.dims()),
                    "{}: the parameter '{:.200}' is missing, or has another shape than in the model", path,
                    tensor.name());
    stored[tensor.name()] = found->second.cast(detail::onnx::ElementType::numbered(tensor.data_type()).held_in);
  }
  io::Metadata all = metadata;
  all.merge(this->metadata());
  detail::onnx::set_entries(*model.mutable_metadata_props(), all);
  detail::onnx::write_model(std::move(model), stored, path);
}

namespace {

File file_of(proto::ModelProto model, const std::string& path, const Operators& own) {
  StateDict parameters;
  for (proto::TensorProto& tensor : *model.mutable_graph()->mutable_initializer()) {
    if (!detail::onnx::is_parameter(tensor)) continue;
    parameters[tensor.name()] = detail::onnx::read_tensor(tensor, path).sealed();
    detail::onnx::drop_values(tensor);
  }
  Graph graph = detail::onnx::compile(std::move(model), parameters, own);
  return File{std::move(graph), std::move(parameters)};
}

}  // namespace

File File::open(const std::string& path, const Operators& own) {
  return detail::in_context(path, [&] {
    std::vector<std::string> data_files;
    File file = file_of(detail::onnx::read_model(path, data_files), path, own);
    file.data_files = std::move(data_files);
    return file;
  });
}

File File::open(std::span<const std::byte> bytes, const Operators& own) {
  return detail::in_context("the model in memory", [&] { return file_of(detail::onnx::read_model(bytes), "", own); });
}

}  // namespace onnx
}  // namespace kiln
