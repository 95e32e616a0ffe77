#pragma once

#include "kiln/graph/plans.hpp"

/// Rules that find a larger op where a trace spells it out.
namespace kiln::detail {

/// A constant up to this size is cheap to keep, and to compute again for each plan.
inline constexpr std::int64_t most_elements_of_small = 1024;

/// Why a plan can neither hold `op` nor compute it ahead, if that is so.
std::optional<std::string> obstacle_in(const graph::AnyOp& op);

/// The nodes that the outputs need, with the rules applied, and with numbers for the sizes that tracing has fixed.
/// Throws `Untraceable` if a plan cannot hold one of them.
Trace rewritten(const Trace& trace);

/// A value of the trace that is being written, for looking at how it came about and for adding to it.
class Expression {
 public:
  /// `readers` counts how often each value is read.
  Expression(Trace& trace, const std::vector<std::size_t>& readers, Trace::Id id)
      : trace_(&trace), readers_(&readers), id_(id) {}

  Trace::Id id() const { return id_; }
  TensorMeta meta() const { return trace_->meta(id_); }
  Shape shape() const { return trace_->meta(id_).shape; }
  bool is_constant() const { return trace_->is_constant(id_); }
  bool is_empty() const { return shape().sym_numel() == 0; }
  bool has_one_reader() const { return id_ < readers_->size() && (*readers_)[id_] == 1; }

  /// The op if it is an `O` and this is its first result, else null.
  template <class O>
  const O* as() const {
    const graph::Graph::Node* node = trace_->producer(id_);
    return node != nullptr && node->outputs[0] == id_ ? node->op.as<O>() : nullptr;
  }
  bool is(UnaryKind kind) const { return as<op::Unary>() != nullptr && as<op::Unary>()->kind == kind; }
  bool is(BinaryKind kind) const { return as<op::Binary>() != nullptr && as<op::Binary>()->kind == kind; }
  bool is(CompareKind kind) const { return as<op::Compare>() != nullptr && as<op::Compare>()->kind == kind; }

  std::size_t operand_count() const { return operands().size(); }
  Expression operator[](std::size_t operand) const { return {*trace_, *readers_, operands()[operand]}; }
  /// The operands of an addition or a multiplication in both orders, if it is that `kind`.
  std::vector<std::pair<Expression, Expression>> either_way(BinaryKind kind) const;

  /// What `classify` makes of a constant's values. The plan then serves only sizes for which it makes the same.
  template <class Classify>
  auto classified_by(const Classify& classify) const {
    if (!trace_->follows_sizes(id_)) return classify(trace_->read(id_));
    const auto found = classify(AnyBackend::read(trace_->at_example({id_})[0]));
    trace_->assumptions.push_back({id_, [=](const TensorData& values) { return classify(values) == found; }});
    return found;
  }
  /// The value, if it is a constant of one element that is the same for all sizes.
  std::optional<double> number() const;

  /// Appends `op` to the trace, and returns its first result.
  Expression make(const graph::AnyOp& op, const std::vector<Expression>& operands) const;
  Expression reshaped(const Shape& to) const { return shape() == to ? *this : make(op::Reshape{to.dims()}, {*this}); }
  /// With its last two axes swapped.
  Expression transposed() const { return make(op::Permute::swapping(shape(), -2, -1), {*this}); }

  bool operator==(const Expression& other) const { return id_ == other.id_; }

 private:
  const std::vector<Trace::Id>& operands() const { return trace_->producer(id_)->inputs; }

  Trace* trace_;
  const std::vector<std::size_t>* readers_;
  Trace::Id id_;
};

/// What a rule would put in the place of its value, if anything.
using Replacement = std::optional<Expression>;

Replacement as_activation(const Expression& y);
Replacement as_hardtanh(const Expression& y);
Replacement as_attention(const Expression& y);
Replacement as_linear(const Expression& y);
Replacement as_integer_linear(const Expression& y);
Replacement as_row_norm(const Expression& y);
Replacement with_bias_inside(const Expression& y);
Replacement with_batch_norm_folded(const Expression& y);

}  // namespace kiln::detail
