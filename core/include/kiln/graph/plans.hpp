#pragma once

#include "kiln/graph/capture.hpp"
#include "kiln/graph/execute.hpp"
#include "kiln/graph/replay.hpp"

/// What stands behind `compile`. A plan is a model's trace, simplified once and bound to given sizes. An exported
/// model's trace has open sizes, and so serves many plans. They are replayed on `AnyBackend`, in the caller's scope.
namespace kiln::detail {

/// A graph's values have no device.
inline TensorMeta meta_in_graph(const AnyHandle& x) { return {AnyBackend::meta(x).shape, AnyBackend::meta(x).dtype}; }

/// A graph with the tensors of its weights and of the constants that have been computed from them. If it has open
/// sizes, it is built within an `OpenSizes::Scope` of those.
class Trace {
 public:
  using Id = std::size_t;

  /// What a rewrite has found in a constant at the example sizes, and so needs at any others.
  struct Assumption {
    Id id;
    std::function<bool(const TensorData&)> holds;
  };

  /// Constants are computed on `device`.
  explicit Trace(Device device) : device_(device) {}
  /// Takes over a recording. Those of its inputs that are not among the `weights` are the trace's.
  Trace(Device device, graph::Graph recorded, const std::map<Id, AnyHandle>& weights);

  Id add_input(const graph::Input& input, const TensorMeta& example);
  /// `name` must stand for the same tensor in all traces of a model.
  Id add_weight(const std::string& name, AnyHandle weight);
  /// Checks and appends `op`, and returns its results.
  std::vector<Id> add(const graph::AnyOp& op, std::vector<Id> operands);

  const graph::Graph& graph() const { return graph_; }
  OpenSizes& open_sizes() { return graph_.open_sizes(); }
  Device device() const { return device_; }
  const TensorMeta& meta(Id id) const { return graph_.values()[id].meta; }
  /// Null for an input or a weight.
  const graph::Graph::Node* producer(Id id) const;
  /// Whether it depends on no input's values and no random draw.
  bool is_constant(Id id) const { return sources_[id] != Source::inputs; }
  /// Whether it is a constant that differs with the open sizes, as a causal mask does.
  bool follows_sizes(Id id) const { return sources_[id] == Source::sizes; }
  /// Whether it is any other constant.
  bool is_fixed(Id id) const { return sources_[id] == Source::weights; }
  /// For each value, its tensor if it is a weight or has been computed, or else null.
  const KnownValues& tensors() const { return tensors_; }
  /// `tensor` may be null.
  void set_tensor(Id id, std::shared_ptr<const AnyHandle> tensor);
  /// The outputs, and the values that the assumptions are about.
  std::vector<Id> needed_values() const;
  /// The nodes that are still to run for `ids`, in order.
  std::vector<std::size_t> nodes_for(const std::vector<Id>& ids) const;

  /// Gives the constants `ids` their tensors. That fixes the sizes which they follow.
  void compute(std::vector<Id> ids);
  /// The values of a constant, in the same way. Throws `Untraceable` for any other.
  TensorData read(Id id);
  /// The constants `ids` at the example sizes, which stay open.
  AnyHandles at_example(const std::vector<Id>& ids) const;

  std::vector<Id> inputs;
  std::vector<Id> outputs;
  std::vector<Assumption> assumptions;

 private:
  /// What a value depends on. Each includes those before it.
  enum class Source : std::uint8_t { weights, sizes, inputs };

  void note_results(const graph::Graph::Node& node);
  AnyHandles computed(const std::vector<Id>& ids, const std::function<SymInt(SymInt)>& value_of) const;

  Device device_;
  graph::Graph graph_;
  std::vector<Source> sources_;
  KnownValues tensors_;
};

/// Records a call on `Capture` as a trace.
class CapturedCall {
 public:
  explicit CapturedCall(Device device);

  graph::Capture::Primitive input(const TensorMeta& meta);
  /// An open size that no input has as an axis, such as the position of a token.
  SymInt open_size(const std::string& name, std::int64_t example);
  graph::Capture::Primitive weight(AnyHandle value);
  Trace finish(const std::vector<graph::Capture::Primitive>& outputs);

 private:
  Device device_;
  graph::Recorder recorder_;
  std::size_t inputs_ = 0;
  std::map<Trace::Id, AnyHandle> weights_;
};

/// An input of this shape and dtype, whose sizes are open from 2 on. Axes of one size share their open size.
graph::Input with_open_sizes(const std::string& name, const TensorMeta& meta);

/// The error for a user who has asked for a plan.
[[noreturn]] void refuse_plan(std::string_view reason);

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
  /// The trace as it is replayed, with its fixed constants computed. Throws `Untraceable` if there is none.
  Trace simplified(const Tracer& tracer) const;
  /// The same as a graph for the traced sizes. Its first inputs are the call's, and the others are constants.
  graph::Graph describe(const Tracer& tracer) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace kiln::detail
