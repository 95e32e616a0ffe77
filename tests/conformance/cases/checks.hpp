#pragma once

#include <catch2/catch_test_macros.hpp>
#include <functional>
#include <limits>

#include "../subject.hpp"
#include "kiln/base/random.hpp"

namespace kiln::conformance {

inline constexpr double nan = std::numeric_limits<double>::quiet_NaN();
inline constexpr double inf = std::numeric_limits<double>::infinity();

/// An f64 array for plain loops.
class Grid {
 public:
  explicit Grid(const Shape& shape, double value = 0)
      : shape_(shape), values_(static_cast<std::size_t>(shape.numel()), value) {}
  Grid(const TensorData& data) : shape_(data.shape()), values_(data.to_vector<double>()) {}

  /// `value(place)` at each place.
  static Grid of(const Shape& shape, const std::function<double(const Dims&)>& value);

  const Shape& shape() const { return shape_; }
  bool contains(const Dims& place) const;
  std::int64_t offset(const Dims& place) const;
  double& operator[](const Dims& place) { return values_[offset(place)]; }
  double operator[](const Dims& place) const { return values_[offset(place)]; }
  /// The element that a larger tensor has at `place` after broadcasting.
  double broadcast(const Dims& place) const;

  operator TensorData() const { return TensorData::from(values_, shape_); }
  TensorData as(DType dtype) const { return TensorData(*this).cast(dtype); }

 private:
  Shape shape_;
  std::vector<double> values_;
};

void for_each_place(const Shape& shape, const std::function<void(const Dims&)>& visit);
Dims replaced(Dims place, std::size_t axis, std::int64_t value);
double dot(const TensorData& a, const TensorData& b);

TensorData reals(const std::vector<double>& values, const Shape& shape);
TensorData reals(const std::vector<double>& values);
TensorData integers(const std::vector<std::int64_t>& values, const Shape& shape);
TensorData integers(const std::vector<std::int64_t>& values);

/// Random draws, seeded by Catch2's --rng-seed.
class Dice {
 public:
  Dice();

  std::int64_t between(std::int64_t low, std::int64_t high) { return low + generator_.below(high - low + 1); }
  bool chance(double share) { return generator_.uniform() < share; }
  std::int64_t pick(const Dims& choices) { return choices[generator_.below(std::ssize(choices))]; }
  Dims sizes(std::size_t count, std::int64_t low, std::int64_t high);

  /// f64 values that f32 holds exactly, so that both dtypes have the same ties and signs.
  TensorData normal(const Shape& shape);
  TensorData uniform(const Shape& shape, double low, double high);
  TensorData indices(const Shape& shape, std::int64_t limit);

 private:
  Generator generator_;
};

/// Within a share `tolerance` of the largest expected magnitude, however small that is. By default the share is 1e-10
/// for f64 and 1e-4 for f32. Where terms of size `terms` may cancel, a few roundings of those are allowed too.
void check_close(const TensorData& found, const TensorData& expected, std::optional<double> tolerance = {},
                 double terms = 0);

/// The largest finite magnitude among the floats.
double largest_in(const Arrays& arrays);

/// Runs in f64 and f32, in every form, with and without `Autodiff`. `expected` has the first results, in f64.
void check_values(const AnyOp& op, const Arrays& inputs, const Arrays& expected);

/// Compares first and second derivatives with differences in f64, and f32 and the other forms with those.
/// The last `constants` inputs have no gradient.
void check_gradients(const AnyOp& op, const Arrays& inputs, std::size_t constants = 0);

inline void check_op(const AnyOp& op, const Arrays& inputs, const Arrays& expected) {
  check_values(op, inputs, expected);
  check_gradients(op, inputs);
}

/// The gradient of the first input for a seed of ones, in f64 and f32.
void check_slope(const AnyOp& op, const Arrays& inputs, const TensorData& expected);

/// The op throws an `Error` whose message has each of `words`.
void check_refusal(const AnyOp& op, const Arrays& inputs, const std::vector<std::string>& words);

}  // namespace kiln::conformance
