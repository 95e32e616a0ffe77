#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

#include "kiln/base/sym_int.hpp"

namespace kiln {

/// The most axes that a tensor can have.
inline constexpr std::size_t max_rank = 8;

namespace detail {
class OpenSizes;
using FormulaList = std::array<FormulaId, max_rank>;
/// The most that a tensor can have, which leaves room for the size of an element.
inline constexpr std::int64_t most_elements = std::int64_t{1} << 59;
}  // namespace detail

/// Up to `max_rank` integers, kept without allocating: axis numbers, strides, or sizes that may hold a -1. An entry may
/// be an open size. Reading it as a plain number then fixes it, as with a `SymInt`.
class Dims {
 public:
  Dims() = default;
  /// From a list: `{2, 3}`. Throws if it is longer than `max_rank`.
  Dims(std::initializer_list<SymInt> values) : Dims(std::span(values.begin(), values.size())) {}
  ///@{
  /// Copies `values`. Throws if there are more than `max_rank`.
  explicit Dims(std::span<const std::int64_t> values) {
    for (const std::int64_t value : values) push_back(value);
  }
  template <std::same_as<std::initializer_list<std::int64_t>> List>
  Dims(List values) : Dims(std::span<const std::int64_t>(values)) {}
  explicit Dims(std::span<const SymInt> values) {
    for (const SymInt value : values) push_back(value);
  }
  ///@}

  /// `count` copies of `value`.
  static Dims filled(std::size_t count, std::int64_t value);
  /// The integers in [first, last).
  static Dims range(std::size_t first, std::size_t last);

  /// The number of entries.
  std::size_t size() const { return size_; }
  /// Whether there are no entries.
  bool empty() const { return size_ == 0; }
  const std::int64_t* begin() const {
    if (is_open()) [[unlikely]]
      fix_all();
    return values_.data();
  }
  const std::int64_t* end() const { return values_.data() + size_; }
  ///@{
  /// Entry `i`, without a bounds check.
  std::int64_t operator[](std::size_t i) const { return sym(i); }
  std::int64_t& operator[](std::size_t i) {
    if (is_open()) [[unlikely]]
      set(i, static_cast<std::int64_t>(sym(i)));
    return values_[i];
  }
  ///@}

  /// Entry `i`, which stays open if it is.
  SymInt sym(std::size_t i) const { return is_open() ? open_entry(i) : SymInt(values_[i]); }
  /// Replaces entry `i`.
  void set(std::size_t i, SymInt value) {
    values_[i] = value.example();
    if (is_open() || value.is_open()) [[unlikely]]
      set_formula(i, value);
  }
  /// Appends `value`. Throws if there are `max_rank` entries already.
  void push_back(SymInt value) {
    detail::require(size_ < max_rank, "a tensor has at most {} axes", max_rank);
    set(size_++, value);
  }

  /// Whether any entry is open.
  bool is_open() const { return formulas_ != 0; }
  /// The `SymInt::example` of each entry.
  Dims example() const {
    Dims plain = *this;
    plain.formulas_ = 0;
    return plain;
  }
  /// Whether all entries are `SymInt::is_identical`.
  bool is_identical(const Dims& other) const {
    return size_ == other.size_ && formulas_ == other.formulas_ && values_ == other.values_;
  }

  /// Concatenates two lists.
  friend Dims operator+(Dims head, const Dims& tail) {
    for (std::size_t i = 0; i < tail.size(); ++i) head.push_back(tail.sym(i));
    return head;
  }
  bool operator==(const Dims& other) const {
    return is_open() || other.is_open() ? equals_open(other) : is_identical(other);
  }

 private:
  friend class Shape;
  friend class detail::OpenSizes;

  [[gnu::cold]] SymInt open_entry(std::size_t i) const;
  [[gnu::cold]] void set_formula(std::size_t i, SymInt value);
  [[gnu::cold]] void fix_all() const;
  [[gnu::cold]] bool equals_open(const Dims& other) const;

  std::array<std::int64_t, max_rank> values_{};
  std::uint32_t size_ = 0;
  detail::FormulaId formulas_ = 0;
};

/// A tensor's sizes. None is negative, and their product fits in 64 bits with room for the element size. While a graph
/// is recorded they may be open, and whatever gives a plain number then fixes them.
class Shape {
 public:
  Shape() = default;
  ///@{
  /// Throws if a size is negative or there are too many elements.
  Shape(std::initializer_list<SymInt> sizes) : Shape(Dims(sizes)) {}
  Shape(const Dims& sizes);
  ///@}

  /// The number of axes, like `Tensor.dim()`.
  std::size_t rank() const { return sizes_.size(); }
  /// The number of elements.
  std::int64_t numel() const {
    if (sizes_.is_open()) [[unlikely]]
      sizes_.fix_all();
    return numel_;
  }
  /// The sizes as a list.
  const Dims& dims() const { return sizes_; }
  const std::int64_t* begin() const { return sizes_.begin(); }
  const std::int64_t* end() const { return sizes_.end(); }
  /// The size of `axis`, without a bounds check.
  std::int64_t operator[](std::size_t axis) const { return sizes_[axis]; }

  /// The position of axis `dim`, which counts from the end if negative. Throws if there is none.
  std::size_t axis(std::int64_t dim) const;
  /// The size of axis `dim`, which counts from the end if negative. Throws if there is none.
  std::int64_t size(std::int64_t dim) const { return sym_size(dim); }

  /// `size`, which stays open if it is.
  SymInt sym_size(std::int64_t dim) const { return sizes_.sym(axis(dim)); }
  /// `numel`, which stays open if it is.
  SymInt sym_numel() const { return sizes_.is_open() ? open_numel() : SymInt(numel_); }
  /// The `SymInt::example` of each size.
  Shape example() const {
    Shape plain = *this;
    plain.sizes_.formulas_ = 0;
    return plain;
  }
  /// Whether all sizes are `SymInt::is_identical`.
  bool is_identical(const Shape& other) const { return sizes_.is_identical(other.sizes_); }

  /// The axes before `axis`.
  Shape before(std::size_t axis) const;
  /// The axes from `axis` on.
  Shape from(std::size_t axis) const;
  /// A copy in which `axis` has `size`.
  Shape with(std::size_t axis, SymInt size) const;
  /// The strides, in elements, of a contiguous tensor of this shape.
  Dims strides() const;

  /// Concatenates the axes of two shapes.
  friend Shape operator+(const Shape& head, const Shape& tail) { return head.sizes_ + tail.sizes_; }
  bool operator==(const Shape& other) const { return sizes_ == other.sizes_; }

 private:
  [[gnu::cold]] SymInt open_numel() const;

  std::int64_t numel_ = 1;
  Dims sizes_;
};

/// The `Shape` of a tensor, which tells the compiler its rank, so that `reshape(x, y.shape())` has one too.
template <std::size_t Rank>
class ShapeOfRank : public Shape {
 public:
  /// Whatever needs `Rank` to be right checks it.
  explicit ShapeOfRank(const Shape& shape) : Shape(shape) {}
  using Shape::operator=;
};

///@{
/// For example "[2, 3]".
std::string to_string(const Dims& dims);
std::string to_string(const Shape& shape);
///@}

}  // namespace kiln

template <>
struct fmt::formatter<kiln::Dims> : kiln::detail::TextFormatter {};
template <>
struct fmt::formatter<kiln::Shape> : kiln::detail::TextFormatter {};
template <std::size_t Rank>
struct fmt::formatter<kiln::ShapeOfRank<Rank>> : kiln::detail::TextFormatter {};

// They can be iterated, which would make their formatters ambiguous with those of <fmt/ranges.h>.
FMT_BEGIN_NAMESPACE
template <class T, class Char>
struct is_range;
template <>
struct is_range<kiln::Dims, char> : std::false_type {};
template <>
struct is_range<kiln::Shape, char> : std::false_type {};
template <std::size_t Rank>
struct is_range<kiln::ShapeOfRank<Rank>, char> : std::false_type {};
FMT_END_NAMESPACE
