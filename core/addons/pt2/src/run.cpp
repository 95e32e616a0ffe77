// One call of a program: from its named inputs to its named outputs.

#include "compiled.hpp"

namespace kiln {
namespace detail::pt2 {
namespace {

bool fits_port(const TensorMeta& meta, const graph::Port& port) {
  const Dims& wanted = port.shape.value();
  if (meta.dtype != port.dtype || meta.shape.rank() != wanted.size()) return false;
  for (std::size_t axis = 0; axis < wanted.size(); ++axis) {
    if (wanted[axis] != -1 && meta.shape.dims().sym(axis) != wanted[axis]) return false;
  }
  return true;
}

Argument held_as(Array x, const Recorded& recorded) {
  return recorded.type->is_complex ? Argument{unpacked(x)} : Argument{std::move(x)};
}

/// Takes the program's inputs out of `values`.
std::map<std::string, Array> checked_inputs(const Compiled& program, AnyValues& values) {
  std::map<std::string, Array> inputs;
  for (const graph::Port& port : program.inputs) {
    const auto given = values.extract(port.name);
    require(!given.empty(), "the input '{:.200}' is missing", port.name);
    const TensorMeta meta = meta_in_graph(given.mapped());
    require(fits_port(meta, port), "the input '{:.200}' is {}, but the program takes {:.300}", port.name, meta,
            to_string(port).substr(port.name.size() + 2));
    inputs[port.name] = given.mapped();
  }
  return inputs;
}

Argument user_input(const Array& x, const Recorded& recorded, SizeFormula::Known& sizes) {
  if (!recorded.is_tensor) {
    sizes[recorded.name] = as_number(x);
    return {sizes[recorded.name]};
  }
  for (std::size_t axis = 0; axis < recorded.sizes.size(); ++axis)
    sizes[SizeFormula::name_of_size(recorded.name, axis)] = x.shape().dims().sym(axis);
  return held_as(x, recorded);
}

/// A parameter or a buffer. The caller may replace it, by feeding a tensor under its name.
Argument stored_input(const Compiled& program, const std::string& name, const AnyValues& values) {
  const auto found = values.contains(name) ? values.find(name) : values.find(key_of_stored(name));
  require(found != values.end(), "the tensor '{:.200}' is missing", name);
  const Recorded& recorded = program.archive.stored.at(name).recorded;
  const TensorMeta wanted{held_shape(recorded), recorded.type->held_in()};
  require(meta_in_graph(found->second) == wanted, "'{:.200}' is {}, but the program was exported with {}", name,
          meta_in_graph(found->second), wanted);
  return held_as(found->second, recorded);
}

Arguments graph_inputs(const Compiled& program, AnyValues values) {
  const std::map<std::string, Array> inputs = checked_inputs(program, values);
  for (const auto& [name, x] : values) {
    const bool is_stored = name.starts_with(key_of_stored("")) || values.contains(key_of_stored(name));
    require(is_stored, "the program has no input '{:.200}'", name);
  }
  SizeFormula::Known sizes;
  Arguments all(program.sources.size());
  for (std::size_t i = 0; i < all.size(); ++i) {
    const auto& [kind, name] = program.sources[i];
    if (kind == Source::Kind::user)
      all[i] = user_input(inputs.at(name), program.graph.values[program.graph.inputs[i]], sizes);
    else if (kind == Source::Kind::stored)
      all[i] = stored_input(program, name, values);
    else if (kind == Source::Kind::constant)
      all[i] = held_as(Array::from(program.constants.at(name), {}), program.archive.stored.at(name).recorded);
  }
  program.size_rules.check(std::move(sizes));
  return all;
}

/// Nothing for a buffer that this call leaves as it is.
std::optional<std::string> key_of_result(const Source& result, const Switches& switches) {
  if (result.kind == Source::Kind::user) return result.name;
  return switches.changing.contains(result.name) ? std::optional(key_of_stored(result.name)) : std::nullopt;
}

AnyValues run_program(const Compiled& program, AnyValues values, const Switches& switches) {
  if (switches.is_recorded && !switches.changing.empty())
    refuse_recording(text("it changes its buffer '{:.80}'", *switches.changing.begin()));
  if (switches.is_recorded && !program.missing_operators.empty())
    refuse_recording(text("only ATen runs its operator {:.80}", *program.missing_operators.begin()));
  const Arguments results = run_block(program.body, graph_inputs(program, std::move(values)), switches);
  AnyValues outputs;
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (const std::optional<std::string> key = key_of_result(program.results[i], switches))
      outputs[*key] = as_tensor(results[i], *program.graph.values[program.graph.outputs[i].slot()].type);
  }
  return outputs;
}

}  // namespace
}  // namespace detail::pt2

detail::Interpretable pt2::Program::interpretable(detail::pt2::Switches switches) const {
  detail::Interpretable call{compiled_, {}, {}, compiled_->obstacle, switches.training ? "training" : "evaluation"};
  if (switches.shared_batch_norm != nullptr) call.obstacle = "processes share its batch";
  for (const detail::pt2::Source& result : compiled_->results) {
    if (const std::optional<std::string> key = detail::pt2::key_of_result(result, switches))
      call.outputs.push_back(*key);
  }
  call.run = [program = compiled_.get(), switches = std::move(switches)](detail::AnyValues values,
                                                                         const detail::RunTarget& target) {
    const detail::RunningModel running(target);
    return detail::pt2::run_program(*program, std::move(values), switches);
  };
  return call;
}

}  // namespace kiln
