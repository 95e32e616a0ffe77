#pragma once

#include <atomic>
#include <variant>

#include "array.hpp"

/// A model as it runs.
namespace kiln::detail::onnx {

struct Block;
class Call;

/// A tensor in the file. Each run makes its own `Array` of it.
struct Literal {
  TensorData data;
  const ElementType* type;
  /// Whether `data` is int8 plus 128, as u8. The i32 that holds int8 otherwise would take four times the memory.
  bool is_shifted = false;

  Array array() const { return type->holding(is_shifted ? shifted_constant(data) : constant(data)); }
};

using Attribute = std::variant<std::int64_t, double, std::string, Ints, std::vector<double>, std::vector<std::string>,
                               Literal, std::shared_ptr<const Block>>;

using Kernel = std::function<Arrays(Call& node)>;

struct Step : Wiring {
  int opset = 0;
  std::map<std::string, Attribute, std::less<>> attributes = {};
  /// For each output, an input that has the same element type, if the standard names one.
  std::vector<std::optional<std::size_t>> type_sources = {};
  Kernel kernel = {};
  /// Runs it as the function that the standard gives for it, if there is one.
  Kernel expansion = {};
  /// For a node with a seed: how often it has drawn.
  std::shared_ptr<std::atomic<std::uint64_t>> draws = {};
};

/// A graph or the body of a function.
struct Block {
  std::vector<Slot> inputs;
  std::vector<Slot> outputs;
  std::vector<std::pair<Slot, Literal>> constants;
  std::vector<Step> steps;
  /// For a subgraph's outputs that the file describes: an empty stack of them, for a loop that never runs.
  std::vector<TensorMeta> empty_stacks;
  /// For the outermost block of a frame: its size.
  std::size_t slot_count = 0;
};

/// Runs `block` in a frame of its own.
Arrays run_function(const Block& block, Arrays inputs);

/// A `Node` with what only Kiln's own operators need.
class Call : public kiln::onnx::Node {
 public:
  Call(const Step& step, Arrays inputs, Arrays& frame) : Node(step, std::move(inputs)), frame_(frame) {}

  const Arrays& inputs() const { return inputs_; }
  /// Moves an input out, so that a kernel may reuse its storage.
  Array take(std::size_t input);
  std::optional<AnyBackend::Primitive> optional(std::size_t input) const;
  bool wants(std::size_t output) const { return output < step_.outputs.size() && step_.outputs[output] != no_slot; }
  /// What older opsets have as the attribute `name`, and newer ones as an input. Empty if it is neither.
  Ints integers_from(std::string_view name, std::size_t input) const;
  /// For a new draw. It comes from Kiln's generator, which `kiln::seed` sets, unless the node has a seed.
  std::uint64_t seed() const;

  const Block& subgraph(std::string_view name) const;
  Arrays run(const Block& subgraph, Arrays inputs);
  /// For what a native operator does not cover.
  Arrays run_as_function() { return step_.expansion(*this); }

 private:
  Arrays& frame_;
};

using KernelTable = std::map<std::string, Kernel, std::less<>>;
/// All operators that have a function in operators/.
const KernelTable& native_operators();

}  // namespace kiln::detail::onnx
