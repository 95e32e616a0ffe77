// What `SymInt` and `Dims` do when they meet a formula: they hand it to the recording on this thread.

#include <algorithm>
#include <utility>

#include "kiln/base/open_sizes.hpp"

namespace kiln::detail {
namespace {

thread_local const OpenSizes::Scope* innermost_sizes = nullptr;

std::int64_t computed_size(SizeOp op, std::int64_t a, std::int64_t b) {
  std::int64_t result = 0;
  bool overflows = false;
  switch (op) {
    case SizeOp::add: overflows = __builtin_add_overflow(a, b, &result); break;
    case SizeOp::subtract: overflows = __builtin_sub_overflow(a, b, &result); break;
    case SizeOp::multiply: overflows = __builtin_mul_overflow(a, b, &result); break;
    case SizeOp::divide:
    case SizeOp::remainder:
      require(b != 0, "the size {} is divided by 0", a);
      overflows = a == INT64_MIN && b == -1;
      if (!overflows) result = op == SizeOp::divide ? a / b : a % b;
      break;
    case SizeOp::min: return std::min(a, b);
    case SizeOp::max: return std::max(a, b);
    case SizeOp::broadcast: return a == 1 ? b : a;
  }
  require(!overflows, "a size that is computed from {} and {} does not fit in 64 bits", a, b);
  return result;
}

}  // namespace

OpenSizes::Scope::Scope(OpenSizes& sizes) : sizes_(&sizes), outer_(std::exchange(innermost_sizes, this)) {}
OpenSizes::Scope::~Scope() { innermost_sizes = outer_; }

OpenSizes* OpenSizes::Scope::innermost() { return innermost_sizes != nullptr ? innermost_sizes->sizes_ : nullptr; }

SymInt OpenSizes::Scope::adopted(SymInt size) {
  for (const Scope* scope = innermost_sizes; scope != nullptr && size.is_open(); scope = scope->outer_) {
    if (!scope->sizes_->formulas_.contains(size.formula())) continue;
    if (scope == innermost_sizes) return size;
    scope->sizes_->fix(size);
    break;
  }
  return size.example();
}

FormulaList OpenSizes::Scope::formulas_in(FormulaId list) {
  for (const Scope* scope = innermost_sizes; scope != nullptr; scope = scope->outer_) {
    if (const auto found = scope->sizes_->lists_.find(list); found != scope->sizes_->lists_.end()) return found->second;
  }
  return {};
}

SymInt combine_sizes(SizeOp op, SymInt a, SymInt b) {
  const std::int64_t example = computed_size(op, a.example(), b.example());
  a = OpenSizes::Scope::adopted(a);
  b = OpenSizes::Scope::adopted(b);
  return a.is_open() || b.is_open() ? OpenSizes::Scope::innermost()->combine(op, a, b, example) : SymInt(example);
}

bool has_relation(Relation relation, SymInt a, SymInt b) {
  switch (relation) {
    case Relation::equal: return a == b;
    case Relation::unequal: return a != b;
    case Relation::at_least: return a >= b;
    case Relation::at_most: break;
  }
  return a <= b;
}

bool compare_sizes(Relation relation, SymInt a, SymInt b) {
  a = OpenSizes::Scope::adopted(a);
  b = OpenSizes::Scope::adopted(b);
  if (!a.is_open() && !b.is_open()) return has_relation(relation, a, b);
  return OpenSizes::Scope::innermost()->compare(relation, a, b);
}

void fix_size(SymInt size) {
  if (OpenSizes::Scope::adopted(size).is_open()) OpenSizes::Scope::innermost()->fix(size);
}

}  // namespace kiln::detail

namespace kiln {

using detail::OpenSizes;

SymInt Dims::open_entry(std::size_t i) const {
  return SymInt::with_formula(values_[i], OpenSizes::Scope::formulas_in(formulas_)[i]);
}

void Dims::set_formula(std::size_t i, SymInt value) {
  detail::FormulaList list{};
  for (std::size_t k = 0; k < size_; ++k) list[k] = OpenSizes::Scope::adopted(k == i ? value : sym(k)).formula();
  formulas_ = list == detail::FormulaList{} ? 0 : OpenSizes::Scope::innermost()->list_of(list);
}

void Dims::fix_all() const {
  for (std::size_t i = 0; i < size_; ++i) detail::fix_size(sym(i));
}

bool Dims::equals_open(const Dims& other) const {
  if (size_ != other.size_) return false;
  // One pair that differs is enough, and a plain one needs no condition.
  for (const bool must_be_plain : {true, false}) {
    for (std::size_t i = 0; i < size_; ++i) {
      if (must_be_plain && (sym(i).is_open() || other.sym(i).is_open())) continue;
      if (values_[i] != other.values_[i]) return sym(i) == other.sym(i);
    }
  }
  for (std::size_t i = 0; i < size_; ++i) detail::compare_sizes(detail::Relation::equal, sym(i), other.sym(i));
  return true;
}

}  // namespace kiln
