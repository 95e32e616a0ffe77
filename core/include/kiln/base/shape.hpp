#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

#include "kiln/base/error.hpp"

namespace kiln {

/// The most axes that a tensor can have.
inline constexpr std::size_t max_rank = 8;

/// Up to `max_rank` integers, kept without allocating: axis numbers, strides, or sizes that may hold a -1.
class Dims {
 public:
  Dims() = default;
  /// From a list: `{2, 3}`. Throws if it is longer than `max_rank`.
  Dims(std::initializer_list<std::int64_t> values) : Dims(std::span(values.begin(), values.size())) {}
  /// Copies `values`. Throws if there are more than `max_rank`.
  explicit Dims(std::span<const std::int64_t> values) {
    for (const std::int64_t value : values) push_back(value);
  }

  /// `count` copies of `value`.
  static Dims filled(std::size_t count, std::int64_t value);
  /// The integers in [first, last).
  static Dims range(std::size_t first, std::size_t last);

  /// The number of entries.
  std::size_t size() const { return size_; }
  /// Whether there are no entries.
  bool empty() const { return size_ == 0; }
  const std::int64_t* begin() const { return values_.data(); }
  const std::int64_t* end() const { return values_.data() + size_; }
  ///@{
  /// Entry `i`, without a bounds check.
  std::int64_t operator[](std::size_t i) const { return values_[i]; }
  std::int64_t& operator[](std::size_t i) { return values_[i]; }
  ///@}

  /// Appends `value`. Throws if there are `max_rank` entries already.
  void push_back(std::int64_t value) {
    detail::require(size_ < max_rank, "a tensor has at most {} axes", max_rank);
    values_[size_++] = value;
  }

  /// Concatenates two lists.
  friend Dims operator+(Dims head, const Dims& tail) {
    for (const std::int64_t value : tail) head.push_back(value);
    return head;
  }
  bool operator==(const Dims&) const = default;

 private:
  std::array<std::int64_t, max_rank> values_{};
  std::size_t size_ = 0;
};

namespace detail {

/// Records that code read dynamic ("open") sizes of a tensor during graph capture. `marks` is as in `Shape`.
[[gnu::cold]] void note_open_sizes_read(std::uint64_t marks);
struct OpenSizes;

}  // namespace detail

/// A tensor's sizes. None is negative, and their product fits in 64 bits with room for the element size.
class Shape {
 public:
  Shape() = default;
  ///@{
  /// Throws if a size is negative or there are too many elements.
  Shape(std::initializer_list<std::int64_t> sizes) : Shape(Dims(sizes)) {}
  Shape(const Dims& sizes);
  ///@}

  /// The number of axes, like `Tensor.dim()`.
  std::size_t rank() const { return sizes_.size(); }
  /// The number of elements.
  std::int64_t numel() const { return read(numel_, marks_); }
  /// The sizes as a list.
  const Dims& dims() const { return read(sizes_, marks_); }
  const std::int64_t* begin() const { return dims().begin(); }
  const std::int64_t* end() const { return dims().end(); }
  /// The size of `axis`, without a bounds check.
  std::int64_t operator[](std::size_t axis) const { return read(sizes_, marks_ & mark_of(axis))[axis]; }

  /// The position of axis `dim`, which counts from the end if negative. Throws if there is none.
  std::size_t axis(std::int64_t dim) const;
  /// The size of axis `dim`, which counts from the end if negative. Throws if there is none.
  std::int64_t size(std::int64_t dim) const { return (*this)[axis(dim)]; }

  /// The axes before `axis`.
  Shape before(std::size_t axis) const;
  /// The axes from `axis` on.
  Shape from(std::size_t axis) const;
  /// A copy in which `axis` has `size`.
  Shape with(std::size_t axis, std::int64_t size) const;
  /// The strides, in elements, of a contiguous tensor of this shape.
  Dims strides() const;

  /// Concatenates the axes of two shapes.
  friend Shape operator+(const Shape& head, const Shape& tail) {
    Shape joined = head.sizes_ + tail.sizes_;
    joined.marks_ = tail.marks_ == 0 ? head.marks_ : head.marks_ | tail.marks_ << (8 * head.rank());
    return joined;
  }
  bool operator==(const Shape& other) const {
    return rank() == other.rank() && read(sizes_, marks_ | other.marks_) == other.sizes_;
  }

 private:
  friend struct detail::OpenSizes;

  static constexpr std::uint64_t mark_of(std::size_t axis) { return std::uint64_t{0xFF} << (8 * axis); }

  template <class T>
  static const T& read(const T& value, std::uint64_t marks) {
    if (marks != 0) [[unlikely]]
      detail::note_open_sizes_read(marks);
    return value;  // NOLINT(bugprone-return-const-ref-from-parameter): it is always a part of the shape
  }

  std::int64_t numel_ = 1;
  Dims sizes_;
  /// 0 except during graph capture. Then each axis has a byte, with a bit for each dynamic ("open") input size that it
  /// depends on. Code that reads such a size may bake it into the graph, so the capture must be told of the read.
  std::uint64_t marks_ = 0;
};

namespace detail {

/// Gives graph capture access to a shape's marks.
struct OpenSizes {
  /// If a capture has more dynamic sizes than this, the last ones share a bit.
  static constexpr std::size_t bits = 8;

  static std::uint64_t marks(const Shape& shape) { return shape.marks_; }
  static Shape marked(Shape shape, std::uint64_t marks) {
    shape.marks_ = marks;
    return shape;
  }
  /// For error messages, and for checks that a graph repeats when it runs. Neither bakes a size into the graph.
  static Shape unmarked(const Shape& shape) { return marked(shape, 0); }
  /// The bits of all sizes that this thread has read since it last set this to 0.
  static std::uint8_t& read_on_this_thread();
};

}  // namespace detail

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

// Both can be iterated, which would make their formatters ambiguous with those of <fmt/ranges.h>.
FMT_BEGIN_NAMESPACE
template <class T, class Char>
struct is_range;
template <>
struct is_range<kiln::Dims, char> : std::false_type {};
template <>
struct is_range<kiln::Shape, char> : std::false_type {};
FMT_END_NAMESPACE
