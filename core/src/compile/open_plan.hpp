#pragma once

#include "kiln/graph/plans.hpp"

namespace kiln::detail {

/// A simplified trace, ready to be bound to any sizes that it takes. Binding costs far less than tracing.
class OpenPlan {
 public:
  /// What one set of sizes adds.
  struct Bound {
    std::vector<graph::AnyOp> ops;
    /// Those that follow the sizes.
    AnyHandles constants;
  };

  explicit OpenPlan(const Trace& trace);

  /// Nothing if inputs like these would have another trace.
  std::optional<Bound> bound_to(const std::vector<TensorMeta>& inputs) const;
  AnyHandles run(const Bound& bound, AnyHandles inputs) const;

 private:
  OpenPlan(const Trace& trace, const std::vector<Trace::Id>& constants);

  Device device_;
  OpenSizes sizes_;
  std::vector<graph::Input> inputs_;
  std::vector<TensorMeta> examples_;
  std::vector<Trace::Assumption> assumptions_;
  /// Gives the constants that follow the sizes, and then the values of the assumptions.
  Replay from_sizes_;
  /// Takes the inputs, and then those constants.
  Replay from_inputs_;
};

}  // namespace kiln::detail
