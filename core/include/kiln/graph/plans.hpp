#pragma once

#include "kiln/graph/capture.hpp"
#include "kiln/graph/execute.hpp"

/// What stands behind `compile`. A plan is a model's graph for given sizes, which is simplified once and then replayed
/// on `AnyBackend`, in the caller's scope.
namespace kiln::detail {

/// A graph's values have no device.
inline TensorMeta meta_in_graph(const AnyHandle& x) { return {AnyBackend::meta(x).shape, AnyBackend::meta(x).dtype}; }

/// A graph of fixed sizes, with the tensors of its weights and of the constants that have been computed from them.
class Trace {
 public:
  using Id = std::size_t;

  /// Constants are computed on `device`.
  explicit Trace(Device device) : device_(device) {}
  /// Takes over a recording. Those of its inputs that are not among the `weights` are the trace's.
  Trace(Device device, graph::Graph recorded, const std::map<Id, AnyHandle>& weights);

  Id add_input(const std::string& name, const TensorMeta& meta);
  /// `name` must stand for the same tensor in all traces of a model.
  Id add_weight(const std::string& name, AnyHandle weight);
  /// Checks and appends `op`, and returns its results.
  std::vector<Id> add(const graph::AnyOp& op, std::vector<Id> operands);

  const graph::Graph& graph() const { return graph_; }
  Device device() const { return device_; }
  const TensorMeta& meta(Id id) const { return graph_.values()[id].meta; }
  /// Null for an input or a weight.
  const graph::Graph::Node* producer(Id id) const;
  /// Whether it depends on no input and no random draw.
  bool is_constant(Id id) const { return is_constant_[id]; }
  /// For each value, its tensor if it is a weight or has been computed, or else null.
  const std::vector<std::shared_ptr<const AnyHandle>>& tensors() const { return tensors_; }
  void set_tensor(Id id, std::shared_ptr<const AnyHandle> tensor) { tensors_[id] = std::move(tensor); }
  /// The nodes that are still to run for `ids`, in order.
  std::vector<std::size_t> nodes_for(const std::vector<Id>& ids) const;

  /// Gives the constants `ids` their tensors.
  void compute(std::vector<Id> ids);
  /// The values of a constant. Throws `Untraceable` for any other.
  TensorData read(Id id);

  std::vector<Id> inputs;
  std::vector<Id> outputs;

 private:
  void note_results(const graph::Graph::Node& node);

  Device device_;
  graph::Graph graph_;
  std::vector<bool> is_constant_;
  std::vector<std::shared_ptr<const AnyHandle>> tensors_;
};

/// Records a call on `Capture` as a trace.
class CapturedCall {
 public:
  explicit CapturedCall(Device device);

  graph::Capture::Primitive input(const TensorMeta& meta);
  graph::Capture::Primitive weight(AnyHandle value);
  Trace finish(const std::vector<graph::Capture::Primitive>& outputs);

 private:
  Device device_;
  graph::Recorder recorder_;
  std::size_t inputs_ = 0;
  std::map<Trace::Id, AnyHandle> weights_;
};

/// A plan for those who want to see it, or to run it in another way.
struct PlanGraph {
  /// Its first inputs are the call's, and the others are `constants`.
  graph::Graph graph;
  AnyValues constants;
};

/// A model's plans, by the shapes and dtypes of its inputs. Threads may share it.
class Plans {
 public:
  /// Traces the model for the inputs at hand.
  using Tracer = std::function<Trace()>;

  Plans();

  /// The outputs, by a plan that `tracer` is asked for if need be. Calls that differ in more than their inputs' shapes
  /// and dtypes must differ in `variant`. `unplanned` runs the model as it is, if it has no plan.
  AnyHandles run(const AnyHandles& inputs, const Tracer& tracer, const std::function<AnyHandles()>& unplanned,
                 const std::string& variant = {}) const;
  /// Throws an `Error` that says why, if the model has no plan.
  PlanGraph describe(const Tracer& tracer) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace kiln::detail
