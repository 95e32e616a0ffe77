#pragma once

#include "kiln/graph/graph.hpp"

namespace kiln::detail {

/// For each value of a graph, its tensor if that is known before the graph runs, or else null.
using KnownValues = std::vector<std::shared_ptr<const AnyHandle>>;

/// The part of a graph that gives some of its values, ready to run many times on `AnyBackend`. Each value is handed
/// over to the op that reads it last, so that a backend may fuse it or write over it.
class Replay {
 public:
  /// Computes the results of the op with this number in `ops()`.
  using RunStep = std::function<AnyHandles(std::size_t step, std::span<AnyHandle> operands)>;

  /// `inputs` are the values that each run is given. `known` may be empty.
  Replay(const graph::Graph& graph, const std::vector<std::size_t>& inputs, const std::vector<std::size_t>& outputs,
         const KnownValues& known = {});

  /// In the order in which they run. Their sizes may be open.
  const std::vector<graph::AnyOp>& ops() const { return ops_; }
  /// With `ops` in the place of its own, and constants on `device`.
  AnyHandles run(const std::vector<graph::AnyOp>& ops, Device device, AnyHandles inputs) const;
  AnyHandles run(const RunStep& run_step, AnyHandles inputs) const;

 private:
  using Slot = std::size_t;
  static constexpr Slot unused = SIZE_MAX;

  struct Read {
    /// Null unless it is known.
    std::shared_ptr<const AnyHandle> constant;
    Slot slot = unused;
    bool is_last = false;

    AnyHandle from(AnyHandles& frame) const;
  };

  struct Step {
    /// For errors. It may be empty.
    std::string name;
    std::vector<Read> operands = {};
    std::vector<Slot> results = {};
  };

  void mark_last_reads();

  std::vector<graph::AnyOp> ops_;
  std::vector<Step> steps_;
  std::vector<Read> outputs_;
  Slot slot_count_ = 0;
};

}  // namespace kiln::detail
