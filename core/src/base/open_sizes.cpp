#include "kiln/base/open_sizes.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>

#include "formula.hpp"

namespace kiln::detail {
namespace {

using SizeRange = OpenSizes::Range;

/// Formulas are computed by recursion.
constexpr std::size_t deepest_part = 256;

/// Unique in the process, so that a size of an earlier recording is known as such.
FormulaId new_formula_id() {
  static std::atomic<FormulaId> last = 0;
  const FormulaId id = ++last;
  return id != 0 ? id : ++last;
}

SizeRange range_between(std::initializer_list<long double> values) { return {std::min(values), std::max(values)}; }

SizeRange range_of_part(SizeOp op, SizeRange a, SizeRange b) {
  const long double magnitude = std::max(-a.least, a.most);
  if (op == SizeOp::min) return {std::min(a.least, b.least), std::min(a.most, b.most)};
  if (op == SizeOp::max) return {std::max(a.least, b.least), std::max(a.most, b.most)};
  if (op == SizeOp::broadcast) return {std::min(a.least, b.least), std::max(a.most, b.most)};
  if (b.least < 1) return {-magnitude, magnitude};
  if (op == SizeOp::remainder) return {a.least >= 0 ? 0 : 1 - b.most, b.most - 1};
  const SizeRange exact = range_between({a.least / b.least, a.least / b.most, a.most / b.least, a.most / b.most});
  return {std::trunc(exact.least), std::trunc(exact.most)};
}

std::int64_t floor_quotient(std::int64_t a, std::int64_t positive) { return a / positive - (a % positive < 0 ? 1 : 0); }

}  // namespace

SymInt OpenSizes::add(const std::string& name, std::int64_t example) {
  if (const auto found = named_.find(name); found != named_.end()) return found->second;
  require(is_name(name), "an open size cannot be called '{:.80}'; use letters, digits and _", name);
  parts_.push_back({.text = name, .range = {0, static_cast<long double>(most_elements)}, .has_elements = example > 0});
  return named_[name] = size_with(example, {{{parts_.size() - 1}, 1}});
}

SymInt OpenSizes::size_with(std::int64_t example, Formula formula) {
  if (const std::optional<std::int64_t> number = formula::number_of(formula)) return *number;
  FormulaId& id = formula_ids_[formula];
  if (id == 0) formulas_.emplace(id = new_formula_id(), std::move(formula));
  return SymInt::with_formula(example, id);
}

FormulaId OpenSizes::list_of(const FormulaList& formulas) {
  FormulaId& id = list_ids_[formulas];
  if (id == 0) lists_.emplace(id = new_formula_id(), formulas);
  return id;
}

SymInt OpenSizes::entry_of(const Dims& list, std::size_t i) const {
  const auto found = lists_.find(list.formulas_);
  return found != lists_.end() ? SymInt::with_formula(list.values_[i], found->second[i]) : list.sym(i);
}

Formula OpenSizes::formula_of(SymInt size) const {
  const auto found = formulas_.find(size.formula());
  return found != formulas_.end() ? found->second : formula::constant(size.example());
}

SymInt OpenSizes::combine(SizeOp op, SymInt a, SymInt b, std::int64_t example) {
  if (std::optional<Formula> result = combined(op, formula_of(a), formula_of(b)))
    return size_with(example, std::move(*result));
  // Where a formula would be too large, fixing the operands is still right.
  fix(a);
  fix(b);
  return example;
}

std::optional<Formula> OpenSizes::combined(SizeOp op, Formula a, Formula b) {
  if (op == SizeOp::add || op == SizeOp::subtract) return formula::sum(a, b, op == SizeOp::add ? 1 : -1);
  if (op == SizeOp::multiply) return formula::product(a, b);
  if (std::optional<Formula> simpler = simplified(op, a, b)) return simpler;
  const bool commutes = op != SizeOp::divide && op != SizeOp::remainder;
  if (commutes && a < b) std::swap(a, b);
  return new_part(op, std::move(a), std::move(b));
}

std::optional<Formula> OpenSizes::simplified(SizeOp op, const Formula& a, const Formula& b) {
  if (op == SizeOp::divide || op == SizeOp::remainder) {
    const std::optional<Formula> quotient = formula::exact_quotient(a, b);
    return quotient && op == SizeOp::remainder ? Formula() : quotient;
  }
  if (a == b) return a;
  if (op == SizeOp::broadcast) {
    for (const auto& [one, other] : {std::pair(&a, &b), std::pair(&b, &a)}) {
      if (const std::optional<std::int64_t> number = formula::number_of(*one)) return *number == 1 ? *other : *one;
      const std::size_t first = one->rbegin()->first[0];
      const Part& part = parts_[first];
      const bool has_met_it = part.op == op && (part.a == *other || part.b == *other);
      if (has_met_it && *one == Formula{{{first}, 1}}) return *one;
    }
    return std::nullopt;
  }
  const std::optional<Formula> difference = formula::sum(a, b, -1);
  if (!difference) return std::nullopt;
  if (!concludes(*difference, [](Range range) { return range.least >= 0 || range.most <= 0; })) return std::nullopt;
  const bool is_a_less = range_of(*difference).most <= 0;
  return is_a_less == (op == SizeOp::min) ? a : b;
}

std::optional<Formula> OpenSizes::new_part(SizeOp op, Formula a, Formula b) {
  std::size_t depth = 1;
  for (const Formula* operand : {&a, &b}) {
    if (!formula::sum(*operand, {})) return std::nullopt;
    for (const auto& [factors, coefficient] : *operand) {
      for (const std::size_t factor : factors) depth = std::max(depth, parts_[factor].depth + 1);
    }
  }
  if (depth > deepest_part) return std::nullopt;
  const auto [entry, is_new] = part_numbers_.try_emplace({op, a, b}, parts_.size());
  if (is_new) {
    const Range range = range_of_part(op, range_of(a), range_of(b));
    parts_.push_back({text_of_part(op, a, b), op, std::move(a), std::move(b), range, depth});
  }
  return Formula{{{entry->second}, 1}};
}

OpenSizes::Range OpenSizes::within_limits(Range range, const Formula& core) const {
  const auto found = limits_.find(core);
  if (found == limits_.end()) return range;
  const auto& [least, most, excluded] = found->second;
  if (least) range.least = std::max(range.least, static_cast<long double>(*least));
  if (most) range.most = std::min(range.most, static_cast<long double>(*most));
  return range;
}

OpenSizes::Range OpenSizes::range_of(const Formula& formula, bool if_none_is_empty) const {
  const auto times = [](Range a, Range b) {
    return range_between({a.least * b.least, a.least * b.most, a.most * b.least, a.most * b.most});
  };
  const auto exactly = [](std::int64_t number) { return range_between({static_cast<long double>(number)}); };
  const formula::Normalized normal(formula);
  Range sum{0, 0};
  for (const auto& [factors, coefficient] : normal.core) {
    Range term = exactly(coefficient);
    for (const std::size_t factor : factors) {
      // No size is larger, since its computation would overflow.
      Range own{std::max(parts_[factor].range.least, -0x1p63L), std::min(parts_[factor].range.most, 0x1p63L)};
      if (if_none_is_empty && parts_[factor].has_elements) own.least = 1;
      term = times(term, within_limits(own, {{{factor}, 1}}));
    }
    sum = {sum.least + term.least, sum.most + term.most};
  }
  const Range scaled = times(within_limits(sum, normal.core), exactly(normal.scale));
  const auto offset = static_cast<long double>(normal.offset);
  return {scaled.least + offset, scaled.most + offset};
}

bool OpenSizes::concludes(const Formula& formula, bool (*test)(Range)) {
  if (test(range_of(formula))) return true;
  if (!test(range_of(formula, /*if_none_is_empty=*/true))) return false;
  for (const auto& [factors, coefficient] : formula) {
    for (const std::size_t factor : factors) {
      if (!parts_[factor].has_elements) continue;
      std::optional<std::int64_t>& least = limits_[{{{factor}, 1}}].least;
      least = std::max<std::int64_t>(least.value_or(1), 1);
    }
  }
  return true;
}

bool OpenSizes::compare(Relation relation, SymInt a, SymInt b) {
  const bool holds = has_relation(relation, a.example(), b.example());
  // What is true at the example: a - b - margin has the relation `found` to 0.
  Relation found = relation;
  std::int64_t margin = 0;
  if (!holds) {
    found = a.example() == b.example() ? Relation::equal : Relation::unequal;
    if (relation == Relation::at_most) std::tie(found, margin) = std::pair(Relation::at_least, 1);
    if (relation == Relation::at_least) std::tie(found, margin) = std::pair(Relation::at_most, -1);
  }
  std::optional<Formula> difference = formula::sum(formula_of(a), formula_of(b), -1);
  if (difference) difference = formula::sum(*difference, formula::constant(margin), -1);
  if (difference) {
    limit(*difference, found);
  } else {
    fix(a);
    fix(b);
  }
  return holds;
}

void OpenSizes::fix(SymInt size) {
  const Formula whole = formula_of(size);
  const auto [core, scale, offset] = formula::Normalized(whole);
  if (core.empty()) return;
  if (const Range range = range_of(whole); range.least == range.most) return;
  const std::int64_t value = combine_sizes(SizeOp::subtract, size.example(), offset) / scale;
  limits_[core] = {value, value, {}};
}

void OpenSizes::limit(const Formula& difference, Relation relation) {
  const auto [core, scale, offset] = formula::Normalized(difference);
  if (core.empty()) return;
  if (relation == Relation::unequal) {
    const auto misses_zero = [](Range range) { return range.least > 0 || range.most < 0; };
    if (offset % scale == 0 && !concludes(difference, misses_zero)) limits_[core].excluded.insert(-offset / scale);
    return;
  }
  // With a negative scale, a lower bound on the difference is an upper bound on the core.
  const auto bound = [&](bool is_lower) {
    const std::int64_t size = std::abs(scale);
    const std::int64_t target = scale > 0 ? -offset : offset;
    if (is_lower == (scale > 0))
      limits_[core].least = -floor_quotient(-target, size);
    else
      limits_[core].most = floor_quotient(target, size);
  };
  if (relation != Relation::at_most && !concludes(difference, [](Range range) { return range.least >= 0; }))
    bound(true);
  if (relation != Relation::at_least && !concludes(difference, [](Range range) { return range.most <= 0; }))
    bound(false);
}

std::vector<SizeCondition> OpenSizes::conditions() const {
  std::vector<SizeCondition> all;
  for (const auto& [size, limits] : limits_) {
    const Range range = range_of(size);
    if (range.least == range.most) {
      all.push_back({size, Relation::equal, static_cast<std::int64_t>(range.least)});
      continue;
    }
    if (limits.least) all.push_back({size, Relation::at_least, *limits.least});
    if (limits.most) all.push_back({size, Relation::at_most, *limits.most});
    for (const std::int64_t number : limits.excluded) all.push_back({size, Relation::unequal, number});
  }
  return all;
}

bool OpenSizes::is_fixed(const std::string& name) const {
  if (!has_name(name)) return false;
  const Range range = range_of(formula_of(named_.at(name)));
  return range.least == range.most;
}

bool OpenSizes::fixes_a_size(const SizeCondition& condition) const {
  // Beyond any tensor that exists, but below what `length / 1024` can reach.
  constexpr long double unbounded = 0x1p32L;
  bool can_grow = false;
  for (const auto& [factors, coefficient] : condition.size) {
    if (coefficient < 0) return false;
    for (const std::size_t factor : factors) can_grow = can_grow || parts_[factor].range.most > unbounded;
  }
  return can_grow && condition.relation == Relation::equal;
}

}  // namespace kiln::detail
