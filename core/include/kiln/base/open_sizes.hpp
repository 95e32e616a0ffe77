#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <unordered_map>
#include <vector>

#include "kiln/base/shape.hpp"

/// The formulas behind `SymInt`, and the conditions that code has put on them.
namespace kiln::detail {

/// A sum of products, which gives most equal sizes one spelling. A product is a list of the numbers of
/// `OpenSizes::Part`s in falling order, and maps to its coefficient. The empty product is the constant term.
using Formula = std::map<std::vector<std::size_t>, std::int64_t>;

/// As in `length - 1 <= 1024`.
struct SizeCondition {
  Formula size;
  Relation relation;
  std::int64_t number;
};

/// The open sizes of one graph.
class OpenSizes {
 public:
  /// While it lives, this thread's `SymInt`s of `sizes` have their formulas. It is a scope and no argument, since the
  /// arithmetic is a model's own.
  class Scope {
   public:
    explicit Scope(OpenSizes& sizes);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

    /// Null without a scope.
    static OpenSizes* innermost();
    /// `size` as the innermost scope can use it. One that belongs to an outer scope is fixed there.
    static SymInt adopted(SymInt size);
    /// The formulas of a list of sizes; zeros if its scope has ended.
    static FormulaList formulas_in(FormulaId list);

   private:
    OpenSizes* sizes_;
    const Scope* outer_;
  };

  /// The least and the greatest value. They may be far beyond any integer.
  struct Range {
    long double least;
    long double most;
  };

  /// A factor in formulas: an open size, or else `op` of two formulas, where that is no sum of products.
  struct Part {
    /// How formulas show it: a name, or its own formula if that is short.
    std::string text;
    std::optional<SizeOp> op = {};
    Formula a = {};
    Formula b = {};
    Range range = {};
    std::size_t depth = 0;
    /// Whether it is an open size whose example is at least 1.
    bool has_elements = false;
  };

  /// The open size `name`, which is new unless there is one.
  SymInt add(const std::string& name, std::int64_t example);
  /// `example` is the result at the example inputs.
  SymInt combine(SizeOp op, SymInt a, SymInt b, std::int64_t example);
  /// Whether the relation holds at the example. Unless that follows from what is known, it becomes a condition.
  bool compare(Relation relation, SymInt a, SymInt b);
  /// Makes its value at the example a condition.
  void fix(SymInt size);
  FormulaId list_of(const FormulaList& formulas);

  /// `list.sym(i)`, also without a scope of these sizes.
  SymInt entry_of(const Dims& list, std::size_t i) const;
  /// A constant for a size that has no formula here.
  Formula formula_of(SymInt size) const;
  const Part& part(std::size_t number) const { return parts_[number]; }
  std::vector<SizeCondition> conditions() const;
  bool has_name(const std::string& name) const { return named_.contains(name); }
  /// Whether `name` is an open size that the conditions leave just one value.
  bool is_fixed(const std::string& name) const;
  /// Whether the condition leaves a size that could grow just one value. `length % 2 == 0` does not.
  bool fixes_a_size(const SizeCondition& condition) const;
  bool has_conditions() const { return !limits_.empty(); }
  bool has_formula(SymInt size) const { return formulas_.contains(size.formula()); }

  /// As in "2 * batch * (length / 2) - 1".
  std::string text_of(const Formula& formula) const;
  std::string text_of(const SizeCondition& condition) const;
  /// The names that stand for long formulas in such texts, each with its formula, in the order of their use.
  const std::vector<std::pair<std::string, std::string>>& abbreviations() const { return abbreviations_; }
  ///@{
  /// The inverses. These need a scope.
  SymInt parse(std::string_view formula);
  void parse_abbreviation(const std::string& name, std::string_view formula);
  void parse_condition(std::string_view condition);
  ///@}
  static bool is_name(std::string_view text);

 private:
  class Parser;

  /// What the conditions say of one formula.
  struct Limits {
    std::optional<std::int64_t> least;
    std::optional<std::int64_t> most;
    std::set<std::int64_t> excluded;
  };

  SymInt size_with(std::int64_t example, Formula formula);
  std::optional<Formula> combined(SizeOp op, Formula a, Formula b);
  std::optional<Formula> simplified(SizeOp op, const Formula& a, const Formula& b);
  std::optional<Formula> new_part(SizeOp op, Formula a, Formula b);
  Range within_limits(Range range, const Formula& core) const;
  /// With `if_none_is_empty`, the open sizes among its factors count as at least 1.
  Range range_of(const Formula& formula, bool if_none_is_empty = false) const;
  /// Whether its range passes `test`. If that needs open sizes to be at least 1, it becomes a condition: few graphs
  /// ever see an empty axis, and formulas are much simpler without.
  bool concludes(const Formula& formula, bool (*test)(Range));
  /// Adds the condition that `difference` has this relation to 0.
  void limit(const Formula& difference, Relation relation);
  /// It gets a name if it is long.
  std::string text_of_part(SizeOp op, const Formula& a, const Formula& b);

  std::vector<Part> parts_;
  std::map<std::tuple<SizeOp, Formula, Formula>, std::size_t> part_numbers_;
  std::map<std::string, SymInt, std::less<>> named_;
  std::vector<std::pair<std::string, std::string>> abbreviations_;
  std::unordered_map<FormulaId, Formula> formulas_;
  std::map<Formula, FormulaId> formula_ids_;
  std::unordered_map<FormulaId, FormulaList> lists_;
  std::map<FormulaList, FormulaId> list_ids_;
  /// By formulas without a constant term or a common factor, whose first term is positive.
  std::map<Formula, Limits> limits_;
  /// Bounds the time that parsing takes, in products of two terms.
  std::int64_t parsing_left_ = 2'000'000;
};

/// Computes formulas in any arithmetic: on sizes when a graph runs, or as nodes when it is exported.
template <class T>
struct SizeEvaluator {
  const OpenSizes* sizes;
  std::function<T(std::int64_t number)> constant;
  std::function<T(const std::string& name)> open_size;
  std::function<T(SizeOp op, const T& a, const T& b)> combine;
  std::map<Formula, T> known = {};

  T operator()(const Formula& formula) {
    if (const auto found = known.find(formula); found != known.end()) return found->second;
    std::optional<T> sum;
    for (const auto& [factors, coefficient] : formula) {
      std::optional<T> term;
      if (coefficient != 1 || factors.empty()) term = constant(coefficient);
      for (const std::size_t factor : factors)
        term = term ? combine(SizeOp::multiply, *term, of_part(factor)) : of_part(factor);
      sum = sum ? combine(SizeOp::add, *sum, term.value()) : term;
    }
    return known[formula] = sum ? *sum : constant(0);
  }

  T of_part(std::size_t number) {
    const Formula alone{{{number}, 1}};
    if (const auto found = known.find(alone); found != known.end()) return found->second;
    const OpenSizes::Part& part = sizes->part(number);
    if (!part.op) return known[alone] = open_size(part.text);
    const T a = (*this)(part.a);
    return known[alone] = combine(*part.op, a, (*this)(part.b));
  }
};

/// Whether `a` has the relation to `b`.
bool has_relation(Relation relation, SymInt a, SymInt b);

}  // namespace kiln::detail
