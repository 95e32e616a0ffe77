#pragma once

#include <concepts>
#include <cstdint>
#include <string>

#include "kiln/base/error.hpp"

namespace kiln {

class SymInt;

namespace detail {

/// Stands for a formula, or for a list of them, among a recording's `OpenSizes`. 0 is a plain number.
using FormulaId = std::uint32_t;

/// `broadcast` is the size that two axes broadcast to.
enum class SizeOp : std::uint8_t { add, subtract, multiply, divide, remainder, min, max, broadcast };
enum class Relation : std::uint8_t { equal, unequal, at_least, at_most };

/// Throws on an overflow or a division by 0.
[[gnu::cold]] SymInt combine_sizes(SizeOp op, SymInt a, SymInt b);
/// Whether the relation holds. The answer becomes a condition of the graph that is being recorded.
[[gnu::cold]] bool compare_sizes(Relation relation, SymInt a, SymInt b);
/// Makes the present value of `size` such a condition.
[[gnu::cold]] void fix_size(SymInt size);

template <class T>
concept SizeLike = std::integral<T> || std::same_as<T, SymInt>;
template <class A, class B>
concept SizePair = SizeLike<A> && SizeLike<B>;

}  // namespace detail

/// A size that may be open, like `torch.SymInt`. While a graph is recorded, it holds a formula of the inputs' open
/// sizes beside its value at the example inputs. Arithmetic extends the formula. A comparison, or the conversion to a
/// plain number, becomes a condition that the graph checks when it runs. At any other time it is just a number.
class SymInt {
 public:
  constexpr SymInt() = default;
  /// A plain number, which may be the constant of an unscoped enum.
  template <class T>
    requires std::integral<T> || (std::is_enum_v<T> && std::convertible_to<T, std::int64_t>)
  constexpr SymInt(T value) : example_(static_cast<std::int64_t>(value)) {}

  /// The value. A graph that is being recorded then takes no other.
  constexpr operator std::int64_t() const {
    if (is_open()) [[unlikely]]
      detail::fix_size(*this);
    return example_;
  }
  /// The value at the example inputs, without a condition. It is for messages: nothing that is recorded may depend on
  /// it.
  constexpr std::int64_t example() const { return example_; }
  /// Whether it has a formula.
  constexpr bool is_open() const { return formula_ != 0; }
  /// Whether both are the same number or the same formula. It records no condition, so it suits a shortcut.
  constexpr bool is_identical(SymInt other) const { return example_ == other.example_ && formula_ == other.formula_; }

  ///@{
  /// Arithmetic as on integers, with a `SymInt` on either side or on both.
  template <class A, detail::SizePair<A> B>
  friend constexpr SymInt operator+(A a, B b) {
    return are_plain(a, b) ? SymInt(value(a) + value(b)) : detail::combine_sizes(detail::SizeOp::add, a, b);
  }
  template <class A, detail::SizePair<A> B>
  friend constexpr SymInt operator-(A a, B b) {
    return are_plain(a, b) ? SymInt(value(a) - value(b)) : detail::combine_sizes(detail::SizeOp::subtract, a, b);
  }
  template <class A, detail::SizePair<A> B>
  friend constexpr SymInt operator*(A a, B b) {
    return are_plain(a, b) ? SymInt(value(a) * value(b)) : detail::combine_sizes(detail::SizeOp::multiply, a, b);
  }
  template <class A, detail::SizePair<A> B>
  friend constexpr SymInt operator/(A a, B b) {
    return are_plain(a, b) ? SymInt(value(a) / value(b)) : detail::combine_sizes(detail::SizeOp::divide, a, b);
  }
  template <class A, detail::SizePair<A> B>
  friend constexpr SymInt operator%(A a, B b) {
    return are_plain(a, b) ? SymInt(value(a) % value(b)) : detail::combine_sizes(detail::SizeOp::remainder, a, b);
  }
  constexpr SymInt operator-() const { return 0 - *this; }
  constexpr SymInt& operator+=(SymInt other) { return *this = *this + other; }
  constexpr SymInt& operator-=(SymInt other) { return *this = *this - other; }
  constexpr SymInt& operator*=(SymInt other) { return *this = *this * other; }
  constexpr SymInt& operator/=(SymInt other) { return *this = *this / other; }
  constexpr SymInt& operator%=(SymInt other) { return *this = *this % other; }
  constexpr SymInt& operator++() { return *this += 1; }
  constexpr SymInt& operator--() { return *this -= 1; }
  constexpr SymInt operator++(int) { return ++*this - 1; }
  constexpr SymInt operator--(int) { return --*this + 1; }
  ///@}

  ///@{
  /// Compares the values. A graph that is being recorded then takes only sizes with the same answer.
  template <class A, detail::SizePair<A> B>
  friend constexpr bool operator==(A a, B b) {
    return are_plain(a, b) ? value(a) == value(b) : detail::compare_sizes(detail::Relation::equal, a, b);
  }
  template <class A, detail::SizePair<A> B>
  friend constexpr bool operator<=(A a, B b) {
    return are_plain(a, b) ? value(a) <= value(b) : detail::compare_sizes(detail::Relation::at_most, a, b);
  }
  template <class A, detail::SizePair<A> B>
  friend constexpr bool operator!=(A a, B b) {
    return !(a == b);
  }
  template <class A, detail::SizePair<A> B>
  friend constexpr bool operator>=(A a, B b) {
    return b <= a;
  }
  template <class A, detail::SizePair<A> B>
  friend constexpr bool operator<(A a, B b) {
    return !(b <= a);
  }
  template <class A, detail::SizePair<A> B>
  friend constexpr bool operator>(A a, B b) {
    return !(a <= b);
  }
  ///@}

  /// \cond
  static constexpr SymInt with_formula(std::int64_t example, detail::FormulaId formula) {
    SymInt size = example;
    size.formula_ = formula;
    return size;
  }
  constexpr detail::FormulaId formula() const { return formula_; }
  /// \endcond

 private:
  static constexpr bool are_plain(SymInt a, SymInt b) { return (a.formula_ | b.formula_) == 0; }
  static constexpr std::int64_t value(SymInt size) { return size.example_; }

  std::int64_t example_ = 0;
  detail::FormulaId formula_ = 0;
};

/// `torch.sym_min`: the lesser of two sizes. Unlike `std::min`, it compares nothing, so an open size stays open.
inline SymInt sym_min(SymInt a, SymInt b) {
  if (a.is_open() || b.is_open()) return detail::combine_sizes(detail::SizeOp::min, a, b);
  return a.example() < b.example() ? a : b;
}

/// `torch.sym_max`: the greater of two sizes.
inline SymInt sym_max(SymInt a, SymInt b) {
  if (a.is_open() || b.is_open()) return detail::combine_sizes(detail::SizeOp::max, a, b);
  return a.example() < b.example() ? b : a;
}

/// The value at the example inputs.
inline std::string to_string(SymInt size) { return std::to_string(size.example()); }

}  // namespace kiln

template <>
struct fmt::formatter<kiln::SymInt> : fmt::formatter<long long> {
  static std::string text_of(kiln::SymInt size) { return to_string(size); }
  auto format(kiln::SymInt size, auto& context) const {
    return fmt::formatter<long long>::format(size.example(), context);
  }
};
