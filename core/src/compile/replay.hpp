#pragma once

#include "kiln/graph/plans.hpp"

namespace kiln::detail {

/// The terms that `outputs` depend on, in order. The search stops at terms that have a value.
std::vector<Trace::Id> needed_terms(const Trace& trace, const std::vector<Trace::Id>& outputs);

/// The part of a trace that gives `outputs`, ready to run many times. Each value is handed over to the op that reads it
/// last, so that a backend may fuse it or write over it.
class Replay {
 public:
  /// `inputs` are the terms that each run is given.
  Replay(const Trace& trace, const std::vector<Trace::Id>& inputs, const std::vector<Trace::Id>& outputs);

  AnyHandles run(Device device, const AnyHandles& inputs) const;

 private:
  using Slot = std::size_t;
  static constexpr Slot unused = SIZE_MAX;

  struct Read {
    /// Null unless it is a constant.
    std::shared_ptr<const AnyHandle> constant;
    Slot slot = unused;
    bool is_last = false;

    AnyHandle from(AnyHandles& frame) const;
  };

  struct Step {
    graph::AnyOp op;
    std::vector<Read> operands = {};
    std::vector<Slot> results = {};
  };

  std::vector<Step> steps_;
  std::vector<Read> outputs_;
  Slot slot_count_ = 0;
};

}  // namespace kiln::detail
