#include "program.hpp"

namespace kiln {
namespace detail::onnx {
namespace {

template <class T>
const T* find_attribute(const Step& step, std::string_view name) {
  const auto found = step.attributes.find(name);
  if (found == step.attributes.end()) return nullptr;
  require(std::holds_alternative<T>(found->second), "the attribute '{}' has the wrong type", name);
  return &std::get<T>(found->second);
}

template <class T>
T attribute_or(const Step& step, std::string_view name, T otherwise = {}) {
  const T* found = find_attribute<T>(step, name);
  return found != nullptr ? *found : otherwise;
}

template <class T>
const T& required_attribute(const Step& step, std::string_view name) {
  const T* found = find_attribute<T>(step, name);
  if (found == nullptr) fail("the attribute '{}' is missing", name);
  return *found;
}

bool is_tensor(const Array& x) { return x.state != nullptr && !x.state->items; }

Arrays run_step(const Step& step, Arrays inputs, Arrays& frame) {
  std::vector<const ElementType*> types;
  types.reserve(step.type_sources.size());
  for (const std::optional<std::size_t>& source : step.type_sources)
    types.push_back(source && is_tensor(inputs[*source]) ? &ElementType::of(inputs[*source]) : nullptr);

  Call call(step, std::move(inputs), frame);
  Arrays results = step.kernel(call);
  require(results.size() >= call.output_count(), "it has {} outputs, but its operator gives {}", call.output_count(),
          results.size());
  for (std::size_t i = 0; i < types.size(); ++i) {
    if (!call.wants(i) || types[i] == nullptr || !is_tensor(results[i])) continue;
    // Of the types that are held wider, only uint32 has sums and products, which may overflow it.
    results[i] = types[i]->bits == 32 ? types[i]->wrapping(results[i]) : types[i]->holding(results[i]);
  }
  return results;
}

Arrays run_block(const Block& block, Arrays inputs, Arrays& frame) {
  for (const auto& [slot, literal] : block.constants) frame[slot] = literal.array();
  // An input that is left empty keeps the constant that is its default.
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const bool has_default = inputs[i].state == nullptr &&
                             std::ranges::count(block.constants, block.inputs[i], &std::pair<Slot, Literal>::first) > 0;
    if (!has_default) frame[block.inputs[i]] = std::move(inputs[i]);
  }
  run_steps(block.steps, frame,
            [&](const Step& step, Arrays given) { return run_step(step, std::move(given), frame); });
  Arrays outputs;
  for (const Slot slot : block.outputs) outputs.push_back(frame[slot]);
  return outputs;
}

}  // namespace

Arrays run_function(const Block& block, Arrays inputs) {
  require(inputs.size() <= block.inputs.size(), "it has {} inputs, but its function takes {}", inputs.size(),
          block.inputs.size());
  Arrays frame(block.slot_count);
  return run_block(block, std::move(inputs), frame);
}

Array Call::take(std::size_t input) {
  static_cast<void>((*this)[input]);
  return std::move(inputs_[input]);
}

std::optional<AnyBackend::Primitive> Call::optional(std::size_t input) const {
  return has(input) ? std::optional<AnyBackend::Primitive>(inputs_[input]) : std::nullopt;
}

std::uint64_t Call::seed() const {
  const auto given = step_.attributes.find("seed");
  if (given == step_.attributes.end()) return next_generator().state();
  const double number =
      std::holds_alternative<double>(given->second) ? real("seed") : static_cast<double>(integer("seed"));
  return Generator::stream(std::bit_cast<std::uint64_t>(number), (*step_.draws)++).state();
}

Ints Call::integers_from(std::string_view name, std::size_t input) const {
  return has(input) ? AnyBackend::read(inputs_[input]).to_vector<std::int64_t>() : integers(name);
}

const Block& Call::subgraph(std::string_view name) const {
  return *required_attribute<std::shared_ptr<const Block>>(step_, name);
}

Arrays Call::run(const Block& subgraph, Arrays inputs) {
  require(inputs.size() == subgraph.inputs.size(), "its subgraph has {} inputs, but gets {}", subgraph.inputs.size(),
          inputs.size());
  return run_block(subgraph, std::move(inputs), frame_);
}

}  // namespace detail::onnx

namespace onnx {

using detail::onnx::attribute_or;

const Array& Node::operator[](std::size_t input) const {
  detail::require(has(input), "its input {} is missing", input);
  return inputs_[input];
}

std::size_t Node::output_count() const { return step_.outputs.size(); }
int Node::opset() const { return step_.opset; }
bool Node::has_attribute(std::string_view name) const { return step_.attributes.contains(name); }

std::int64_t Node::integer(std::string_view name, std::int64_t otherwise) const {
  return attribute_or(step_, name, otherwise);
}
double Node::real(std::string_view name, double otherwise) const { return attribute_or(step_, name, otherwise); }
std::string Node::string(std::string_view name, std::string_view otherwise) const {
  return attribute_or(step_, name, std::string(otherwise));
}
std::vector<std::int64_t> Node::integers(std::string_view name) const {
  return attribute_or<std::vector<std::int64_t>>(step_, name);
}
std::vector<double> Node::reals(std::string_view name) const { return attribute_or<std::vector<double>>(step_, name); }
std::vector<std::string> Node::strings(std::string_view name) const {
  return attribute_or<std::vector<std::string>>(step_, name);
}
Array Node::tensor(std::string_view name) const {
  return detail::onnx::required_attribute<detail::onnx::Literal>(step_, name).array();
}

}  // namespace onnx
}  // namespace kiln
