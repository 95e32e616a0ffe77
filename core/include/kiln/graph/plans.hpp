#pragma once

#include <functional>

#include "kiln/graph/any_op.hpp"

/// What stands behind `compile`: a model's ops are traced for given shapes, simplified, and replayed on
/// `AnyBackend`, in the caller's scope.
namespace kiln::detail {

/// A graph's values have no device.
inline TensorMeta meta_in_graph(const AnyHandle& x) { return {AnyBackend::meta(x).shape, AnyBackend::meta(x).dtype}; }

/// Ops in the order in which they ran. Each result is a term, known by its number.
class Trace {
 public:
  using Id = std::size_t;

  struct Term {
    TensorMeta meta;
    /// None for an input or a weight.
    std::optional<graph::AnyOp> op = {};
    std::vector<Id> operands = {};
    /// Which of the op's results it is. They have consecutive numbers.
    std::size_t result = 0;
    /// Whether it depends on no input.
    bool is_constant = false;
    /// A weight's tensor, or a constant's once it has been computed.
    std::shared_ptr<const AnyHandle> value = {};
    /// For a weight, what tells it from the model's others in every trace.
    std::string name = {};
  };

  /// Constants are computed on `device`.
  explicit Trace(Device device) : device_(device) {}

  Id add_input(const TensorMeta& meta) { return add_term({meta}); }
  Id add_weight(std::string name, AnyHandle weight);
  /// Checks and appends `op`, and returns its results.
  std::vector<Id> add(const graph::AnyOp& op, std::vector<Id> operands);
  Id add_term(Term term);

  /// Gives the constants `ids` their `value`.
  void compute(const std::vector<Id>& ids);
  /// The values of a constant. Throws for any other term.
  TensorData read(Id id);

  Term& operator[](Id id) { return terms_[id]; }
  const Term& operator[](Id id) const { return terms_[id]; }
  std::size_t size() const { return terms_.size(); }
  Device device() const { return device_; }

 private:
  Device device_;
  std::vector<Term> terms_;
};

/// A model's plans, by the shapes and dtypes of its inputs. Threads may share it.
class Plans {
 public:
  /// Adds the model's ops to a trace that has `inputs`, and returns its outputs.
  using Tracer = std::function<std::vector<Trace::Id>(Trace& trace, const std::vector<Trace::Id>& inputs)>;

  explicit Plans(Device device);

  /// The outputs, by a plan that `tracer` is asked for if need be. Calls that differ in more than their inputs' shapes
  /// and dtypes must differ in `variant`. It returns nothing if the model reads values, draws random numbers or throws:
  /// the caller must then run the model itself.
  std::optional<AnyHandles> run(const AnyHandles& inputs, const Tracer& tracer, const std::string& variant = {}) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace kiln::detail
