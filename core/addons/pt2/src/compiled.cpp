// The steps from an archive to a program.

#include "compiled.hpp"

#include "compiler.hpp"
#include "kiln/nn/by_rank.hpp"

namespace kiln::detail::pt2 {
namespace {

graph::Port port_of(const std::string& name, const Recorded& value) {
  graph::Port port{name, std::string(value.type->name), value.type->held_in(), Dims()};
  for (const Size& size : value.sizes) {
    const std::optional<SizeFormula> formula = SizeFormula::parse(size.formula);
    port.shape->push_back(size.formula.empty() ? size.example : -1);
    port.size_names.push_back(formula ? formula->name : "");
  }
  if (value.type->is_complex) {
    port.shape->push_back(2);
    port.size_names.emplace_back();
  }
  return port;
}

void describe_ports(Compiled& program) {
  const Graph& graph = program.graph;
  std::vector<Recorded> inputs;
  for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
    if (program.sources[i].kind != Source::Kind::user) continue;
    const Recorded& input = inputs.emplace_back(graph.values[graph.inputs[i]]);
    program.inputs.push_back(port_of(input.name, input));
  }
  program.size_rules = SizeRules(program.archive.model, inputs);
  for (std::size_t i = 0; i < program.output_count; ++i)
    program.outputs.push_back(port_of(program.results[i].name, graph.values[graph.outputs[i].slot()]));
}

/// Parts the tensors into the model's parameters and buffers, and the program's constants.
void sort_tensors(Compiled& program, const StateDict& tensors, StateDict& parameters, StateDict& buffers) {
  StoredNames names;
  for (const auto& [name, value] : program.archive.stored) {
    const bool is_of_the_model = value.is_weight || program.changed_buffers.contains(value.first_name);
    if (is_of_the_model) names.try_emplace(value.first_name);
    if (value.is_weight) names[value.first_name].push_back(name);
    if (name != value.first_name) continue;
    const TensorData& data = tensors.at(name);
    require(!is_of_the_model || data.shape().rank() <= most_stored_axes,
            "'{:.80}' is {}, but a parameter or a buffer may have at most {} axes", name, data.shape(),
            most_stored_axes);
    if (value.is_parameter() && is_float(data.dtype()))
      parameters[name] = data;
    else if (is_of_the_model)
      buffers[name] = data;
    if (!value.is_weight) program.constants[name] = data;
  }
  std::erase_if(names, [](const auto& entry) { return entry.second.size() == 1; });
  program.stored_names = std::move(names);
  for (Source& source : program.sources) {
    if (source.kind == Source::Kind::stored && !parameters.contains(source.name) && !buffers.contains(source.name))
      source.kind = Source::Kind::constant;
  }
}

void compile_body(Compiled& program) {
  std::map<Slot, std::string> buffers;
  for (std::size_t i = 0; i < program.sources.size(); ++i) {
    const Source& source = program.sources[i];
    if (source.kind != Source::Kind::stored || !program.changed_buffers.contains(source.name)) continue;
    buffers[program.graph.inputs[i]] = source.name;
    // Under this name, PyTorch's norms count their batches.
    if (source.name.ends_with("num_batches_tracked")) program.statistics.insert(source.name);
  }
  for (const Node& node : program.graph.nodes) {
    for (const Slot slot : node.statistics) {
      if (buffers.contains(slot)) program.statistics.insert(buffers.at(slot));
    }
  }
  Compiler compiler{program.own_operators};
  program.body = compiler.compile(program.graph, buffers);
  program.operator_counts = std::move(compiler.operator_counts);
  program.missing_operators = std::move(compiler.missing_operators);
  program.obstacle = compiler.obstacle;
}

}  // namespace

kiln::pt2::File compile_file(Archive archive, const StateDict& tensors, kiln::pt2::Operators own,
                             const std::function<void(Graph&)>& edit) {
  const auto program = std::make_shared<Compiled>(Compiled{std::move(archive), std::move(own)});
  const Json* version = program->archive.model.find("torch_version");
  program->torch_version = version != nullptr ? version->string() : "";
  read_graph_and_signature(*program);
  if (edit) edit(program->graph);
  describe_ports(*program);
  kiln::pt2::File file{kiln::pt2::Program(program), {}, {}};
  sort_tensors(*program, tensors, file.parameters, file.buffers);
  compile_body(*program);
  program->usages = usages_of(*program, file.parameters);
  return file;
}

StateDict all_tensors(const kiln::pt2::File& file) {
  StateDict all = file.program.compiled().constants;
  all.insert(file.parameters.begin(), file.parameters.end());
  all.insert(file.buffers.begin(), file.buffers.end());
  return all;
}

const std::string* stored_name_of(const Compiled& program, Slot slot) {
  const auto found = std::ranges::find(program.graph.inputs, slot);
  if (found == program.graph.inputs.end()) return nullptr;
  const Source& source = program.sources[found - program.graph.inputs.begin()];
  return source.kind == Source::Kind::stored || source.kind == Source::Kind::constant ? &source.name : nullptr;
}

}  // namespace kiln::detail::pt2
