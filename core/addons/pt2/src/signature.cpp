// Reads what a program's inputs and outputs stand for.

#include "compiled.hpp"
#include "compiler.hpp"
#include "kiln/nn/by_rank.hpp"

namespace kiln::detail::pt2 {
namespace {

using Role = Source::Kind;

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

class SignatureReader {
 public:
  explicit SignatureReader(Compiled& program)
      : program_(program), graph_(program.graph), module_(program.archive.model.at("graph_module")) {}

  void read_with_graph() {
    const std::map<std::size_t, std::size_t> same_as = read_sources();
    graph_ = read_graph(module_.at("graph"), same_as);
    require(graph_.inputs.size() == program_.sources.size(), "its graph has {} inputs, but its signature {}",
            graph_.inputs.size(), program_.sources.size());
    for (std::size_t i = 0; i < graph_.inputs.size(); ++i) {
      Source& source = program_.sources[i];
      if (graph_.inputs[i] == no_slot) source = {};
      if (source.kind == Role::user) source.name = graph_.values[graph_.inputs[i]].name;
      if (source.kind != Role::nothing) source_in_[graph_.inputs[i]] = source;
    }
    std::map<Slot, Argument> changed;
    for (const auto& [input, last] : functionalize(graph_)) changed[input] = {Reference{last}};
    read_outputs(changed);
    for (const auto& [input, last] : changed) add_change(input, last);
  }

 private:
  /// Returns the inputs that are tied to earlier ones.
  std::map<std::size_t, std::size_t> read_sources() {
    std::map<std::size_t, std::size_t> same_as;
    std::map<std::string, std::size_t> places;
    for (const Json& spec : module_.at("signature").at("input_specs").items()) {
      const auto [kind, value] = choice_in(spec);
      Source source{kind == "user_input" ? Role::user : Role::nothing};
      if (kind == "parameter" || kind == "buffer" || kind == "tensor_constant") {
        source = {Role::stored, first_name_of(value.at(text("{}_name", kind)).string())};
        const auto [first, is_new] = places.emplace(source.name, program_.sources.size());
        if (!is_new) same_as[program_.sources.size()] = first->second;
      } else {
        require(kind == "user_input" || kind == "constant_input" || kind == "token",
                "it has an input of the kind '{:.80}', which Kiln does not implement", kind);
      }
      program_.sources.push_back(std::move(source));
    }
    return same_as;
  }

  const std::string& first_name_of(const std::string& name) const {
    const auto found = program_.archive.stored.find(name);
    require(found != program_.archive.stored.end(), "the file lacks the tensor '{:.80}'", name);
    return found->second.first_name;
  }

  Slot slot_of(Role role, const std::string& name) const {
    const auto is_it = [&](const auto& entry) { return entry.second.kind == role && entry.second.name == name; };
    const auto found = std::ranges::find_if(source_in_, is_it);
    require(found != source_in_.end(), "it changes '{:.80}', which is none of its inputs", name);
    return found->first;
  }

  void read_outputs(std::map<Slot, Argument>& changed) {
    const std::vector<Json>& specs = module_.at("signature").at("output_specs").items();
    const Arguments given = std::exchange(graph_.outputs, {});
    require(specs.size() == given.size(), "its graph has {} outputs, but its signature {}", given.size(), specs.size());
    std::size_t count = 0;
    for (std::size_t i = 0; i < specs.size(); ++i) {
      const auto [kind, value] = choice_in(specs[i]);
      if (kind == "user_output" || kind == "loss_output")
        add_output(text("output_{}", count++), given[i]);
      else if (kind == "user_input_mutation")
        changed[slot_of(Role::user, value.at("user_input_name").string())] = given[i];
      else if (kind == "buffer_mutation" || kind == "parameter_mutation")
        changed[slot_of(Role::stored,
                        first_name_of(value.at(text("{}_name", kind.substr(0, kind.find('_')))).string()))] = given[i];
      else
        require(kind == "token", "it has an output of the kind '{:.80}', which Kiln does not implement", kind);
    }
    require(!graph_.outputs.empty(), "the program has no output");
    program_.output_count = graph_.outputs.size();
  }

  /// A constant number gets a node, so that each output has a slot.
  void add_output(const std::string& name, Argument value) {
    if (value.is_none() || value.as<std::string>() != nullptr) return;
    if (value.slot() == no_slot) {
      const auto* number = value.as<Scalar>();
      const DType dtype = number == nullptr ? DType::boolean : number->is_integer() ? DType::i64 : DType::f64;
      const Slot slot = graph_.add_value({name, &ScalarType::of(dtype), true});
      graph_.nodes.push_back(
          {.space = "aten", .name = "scalar_tensor", .arguments = {{"s", value}}, .outputs = {slot}});
      value = {Reference{slot}};
    }
    graph_.outputs.push_back(value);
    program_.results.push_back({Role::user, name});
  }

  void add_change(Slot input, const Argument& last) {
    require(source_in_.contains(input) && last.slot() != no_slot, "it changes a value that is no tensor");
    const Source& source = source_in_.at(input);
    if (source.kind == Role::stored) {
      require(!program_.archive.stored.at(source.name).entry.at("is_param").boolean(),
              "it changes its parameter '{:.80}', which only an optimizer may do in Kiln; make it a buffer",
              source.name);
      program_.changed_buffers.insert(source.name);
    }
    graph_.outputs.push_back(last);
    program_.results.push_back(source);
  }

  Compiled& program_;
  Graph& graph_;
  const Json& module_;
  std::map<Slot, Source> source_in_;
};

void describe_ports(Compiled& program) {
  const Graph& graph = program.graph;
  std::vector<Recorded> inputs;
  for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
    if (program.sources[i].kind != Role::user) continue;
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
    if (is_of_the_model) names[value.first_name];
    if (value.is_weight) names[value.first_name].push_back(name);
    if (name != value.first_name) continue;
    const TensorData& data = tensors.at(name);
    require(!is_of_the_model || data.shape().rank() <= most_stored_axes,
            "'{:.80}' is {}, but a parameter or a buffer may have at most {} axes", name, data.shape(),
            most_stored_axes);
    const bool is_parameter = value.entry.at("is_param").boolean() && is_float(data.dtype());
    if (is_of_the_model) (is_parameter ? parameters : buffers)[name] = data;
    if (!value.is_weight) program.constants[name] = data;
  }
  std::erase_if(names, [](const auto& entry) { return entry.second.size() == 1; });
  program.stored_names = std::move(names);
  for (Source& source : program.sources) {
    if (source.kind == Role::stored && !parameters.contains(source.name) && !buffers.contains(source.name))
      source.kind = Role::constant;
  }
}

void compile_body(Compiled& program) {
  std::map<Slot, std::string> buffers;
  for (std::size_t i = 0; i < program.sources.size(); ++i) {
    const Source& source = program.sources[i];
    if (source.kind != Role::stored || !program.changed_buffers.contains(source.name)) continue;
    buffers[program.graph.inputs[i]] = source.name;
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
  SignatureReader(*program).read_with_graph();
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
  return source.kind == Role::stored || source.kind == Role::constant ? &source.name : nullptr;
}

}  // namespace kiln::detail::pt2
