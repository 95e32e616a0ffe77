// Reads what a program's inputs and outputs stand for.

#include "compiled.hpp"

namespace kiln::detail::pt2 {
namespace {

using Role = Source::Kind;

class SignatureReader {
 public:
  explicit SignatureReader(Compiled& program)
      : program_(program), graph_(program.graph), module_(program.archive.model.at("graph_module")) {}

  void read_with_graph() {
    graph_ = read_graph(module_.at("graph"), read_sources());
    require(graph_.inputs.size() == program_.sources.size(), "its graph has {} inputs, but its signature {}",
            graph_.inputs.size(), program_.sources.size());
    for (std::size_t i = 0; i < graph_.inputs.size(); ++i) {
      Source& source = program_.sources[i];
      if (graph_.inputs[i] == no_slot) source = {};
      if (source.kind == Role::user) source.name = graph_.values[graph_.inputs[i]].name;
      source_in_[graph_.inputs[i]] = source;
      slots_[{source.kind, source.name}] = graph_.inputs[i];
    }
    std::map<Slot, Argument> changed;
    for (const auto& [input, last] : functionalize(graph_)) changed[input] = {Reference{last}};
    read_outputs(changed);
    for (const auto& [input, last] : changed) add_change(input, last);
    generalize(graph_);
  }

 private:
  /// Returns the inputs that are tied to earlier ones.
  std::map<std::size_t, Tie> read_sources() {
    std::map<std::size_t, Tie> ties;
    std::map<std::string, std::size_t> places;
    for (const Json& spec : module_.at("signature").at("input_specs").items()) {
      const auto [kind, value] = choice_in(spec);
      Source source{kind == "user_input" ? Role::user : Role::nothing};
      if (kind == "parameter" || kind == "buffer" || kind == "tensor_constant") {
        const StoredValue& stored = stored_called(value.at(text("{}_name", kind)).string());
        source = {Role::stored, stored.first_name};
        const auto [first, is_new] = places.emplace(source.name, program_.sources.size());
        if (!is_new) ties[program_.sources.size()] = {first->second, stored.is_detached};
      } else {
        require(kind == "user_input" || kind == "constant_input" || kind == "token",
                "it has an input of the kind '{:.80}', which Kiln does not implement", kind);
      }
      program_.sources.push_back(std::move(source));
    }
    return ties;
  }

  const StoredValue& stored_called(const std::string& name) const {
    const auto found = program_.archive.stored.find(name);
    require(found != program_.archive.stored.end(), "the file lacks the tensor '{:.80}'", name);
    return found->second;
  }

  Slot slot_of(Role role, const std::string& name) const {
    const auto found = slots_.find({role, name});
    require(found != slots_.end(), "it changes '{:.80}', which is none of its inputs", name);
    return found->second;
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
      else if (kind == "buffer_mutation")
        changed[slot_of(Role::stored, stored_called(value.at("buffer_name").string()).first_name)] = given[i];
      else if (kind == "parameter_mutation")
        changed[slot_of(Role::stored, stored_called(value.at("parameter_name").string()).first_name)] = given[i];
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
      DType dtype = DType::boolean;
      if (number != nullptr) dtype = number->is_integer() ? DType::i64 : DType::f64;
      const Slot slot = graph_.add_value({name, &ScalarType::of(dtype), true});
      graph_.nodes.push_back(
          {.space = "aten", .name = "scalar_tensor", .arguments = {{"s", value}}, .outputs = {slot}});
      value = {Reference{slot}};
    }
    graph_.outputs.push_back(value);
    program_.results.push_back({Role::user, name});
  }

  void add_change(Slot input, const Argument& last) {
    require(input != no_slot && last.slot() != no_slot, "it changes a value that is no tensor");
    const Source& source = source_in_.at(input);
    if (source.kind == Role::stored) {
      const StoredValue& stored = stored_called(source.name);
      require(!stored.overlaps, "it changes '{:.80}', which shares a part of its memory with another tensor",
              source.name);
      require(!stored.is_parameter(),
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
  std::map<std::pair<Role, std::string>, Slot> slots_;
};

}  // namespace

void read_graph_and_signature(Compiled& program) { SignatureReader(program).read_with_graph(); }

}  // namespace kiln::detail::pt2
