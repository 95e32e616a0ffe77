#pragma once

#include "graph.hpp"
#include "kiln/pt2/program.hpp"

/// A program as it runs.
namespace kiln::detail::pt2 {

using Kernel = std::function<Arguments(Call& call)>;

struct Step : Wiring {
  /// Their references are to `inputs`.
  Arguments arguments = {};
  /// One for each argument, unless the operator is Kiln's own.
  std::vector<std::string> names = {};
  /// What the file says of each output.
  std::vector<Recorded> results = {};
  Kernel kernel = {};
  bool is_under_no_grad = false;
  /// Whether it is a norm whose last two results are its new running statistics.
  bool updates_statistics = false;
  /// The buffer that has its running mean, if one has.
  std::optional<std::string> running_mean = {};
};

struct Block {
  std::size_t slot_count = 0;
  std::vector<Slot> inputs = {};
  std::vector<Step> steps = {};
  Arguments outputs = {};
};

Arguments run_block(const Block& block, Arguments inputs, const Switches& switches);

/// Which part of complex operands an operator is run on, if it treats both alike.
enum class Part : std::uint8_t { whole, real, imaginary };

/// One run of a step.
class Call {
 public:
  const Step& step;
  const Switches& switches;
  /// An operator moves them out, so that a kernel may reuse their storage.
  Arguments arguments;
  Part part = Part::whole;

  /// The type of the first result. PyTorch has worked it out, so no operator needs rules for promotion.
  const ScalarType& type() const;
  DType dtype() const { return type().held_in(); }
  /// Whether anything reads that result.
  bool wants(std::size_t result) const { return result < step.outputs.size() && step.outputs[result] != no_slot; }
  /// Whether an operator that was exported with this flag is to behave as in training.
  bool trains(bool as_exported) const { return as_exported && switches.training; }
};

/// Where no operator of Kiln's fits the node.
Kernel aten_kernel(const Node& node);
Kernel own_kernel(kiln::pt2::Operator function);

/// With a last axis of 2.
Array packed(const Complex& z);
Complex unpacked(const Array& x);
/// Any argument but a tensor as one of rank 0, and a complex one as `packed`.
Array as_tensor(const Argument& value, const ScalarType& type);
/// Reads the only element of `x`.
Scalar as_number(const Array& x);

}  // namespace kiln::detail::pt2
