#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

#include "kiln/base/error.hpp"

namespace kiln {

inline constexpr std::size_t max_rank = 8;

/// Up to `max_rank` integers, kept without allocating: axis numbers, strides, or sizes that may hold a -1.
class Dims {
 public:
  Dims() = default;
  Dims(std::initializer_list<std::int64_t> values) : Dims(std::span(values.begin(), values.size())) {}
  explicit Dims(std::span<const std::int64_t> values) {
    for (const std::int64_t value : values) push_back(value);
  }

  static Dims filled(std::size_t count, std::int64_t value);
  /// `first`, `first + 1`, ... up to but without `last`.
  static Dims range(std::size_t first, std::size_t last);

  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  const std::int64_t* begin() const { return values_.data(); }
  const std::int64_t* end() const { return values_.data() + size_; }
  std::int64_t operator[](std::size_t i) const { return values_[i]; }
  std::int64_t& operator[](std::size_t i) { return values_[i]; }

  void push_back(std::int64_t value) {
    detail::require(size_ < max_rank, "a tensor has at most {} axes", max_rank);
    values_[size_++] = value;
  }

  friend Dims operator+(Dims head, const Dims& tail) {
    for (const std::int64_t value : tail) head.push_back(value);
    return head;
  }
  bool operator==(const Dims&) const = default;

 private:
  std::array<std::int64_t, max_rank> values_{};
  std::size_t size_ = 0;
};

/// A tensor's sizes. None is negative, and their product fits in 64 bits with room for the element size.
class Shape {
 public:
  Shape() = default;
  Shape(std::initializer_list<std::int64_t> sizes) : Shape(Dims(sizes)) {}
  Shape(const Dims& sizes);

  std::size_t rank() const { return sizes_.size(); }
  std::int64_t numel() const { return numel_; }
  const Dims& dims() const { return sizes_; }
  const std::int64_t* begin() const { return sizes_.begin(); }
  const std::int64_t* end() const { return sizes_.end(); }
  std::int64_t operator[](std::size_t axis) const { return sizes_[axis]; }

  /// The position of axis `dim`, which counts from the end if negative. Throws if there is none.
  std::size_t axis(std::int64_t dim) const;
  std::int64_t size(std::int64_t dim) const { return sizes_[axis(dim)]; }

  /// The axes before `axis`.
  Shape before(std::size_t axis) const;
  /// The axes from `axis` on.
  Shape from(std::size_t axis) const;
  Shape with(std::size_t axis, std::int64_t size) const;
  /// The strides of a dense row-major tensor of this shape.
  Dims strides() const;

  friend Shape operator+(const Shape& head, const Shape& tail) { return head.sizes_ + tail.sizes_; }
  bool operator==(const Shape&) const = default;

 private:
  std::int64_t numel_ = 1;
  Dims sizes_;
};

std::string to_string(const Dims& dims);
std::string to_string(const Shape& shape);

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
