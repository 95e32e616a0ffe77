#pragma once

#include <limits>

#include "kiln/ops/index.hpp"
#include "kiln/ops/value.hpp"

namespace kiln {

/// The forms that `op::RoundWeights` has.
enum class Rounding : std::uint8_t { round_to_int8, round_to_int4 };
constexpr auto names_of(Rounding) { return names("round_to_int8", "round_to_int4"); }

/// How one of them stores a matrix. Each group of values shares a scale in bf16, and each value is a level times that.
struct RoundingScheme {
  /// So few values keep an outlier from spoiling a whole row.
  static constexpr std::int64_t group = 32;
  /// The greatest level of 8 bits. -128 is left out, so that the range is symmetric.
  static constexpr int largest = 127;

  /// Of one level.
  int bits;
  /// Rising. Without any, the levels are all whole numbers up to `largest`, which is that of the greatest magnitude.
  std::span<const std::int8_t> levels = {};
  /// With `levels`, the scale is searched for. Each trial takes the value of the greatest magnitude to this number and
  /// all values to their nearest levels, and then fits the scale by least squares. The least squared error wins.
  std::span<const float> trials = {};
};

namespace detail {
/// Lloyd's algorithm gives these for weights with a bell-shaped distribution. They span 64, so that AVX2 can add four
/// products with bytes in 16 bits.
inline constexpr std::array<std::int8_t, 16> int4_levels{-35, -27, -21, -17, -13, -9, -6, -3,
                                                         0,   3,   6,   9,   13,  17, 22, 29};
/// Each is nearest to an outermost level, and the first two are those. So they find a rounded group's own scale again.
inline constexpr std::array<float, 8> int4_trials{-35, 29, -33.3F, -36.7F, -31.6F, 27.2F, 31, 33.5F};
}  // namespace detail

/// The row of `rounding`.
constexpr RoundingScheme scheme_of(Rounding rounding) {
  constexpr std::array<RoundingScheme, 2> rows{
      {{.bits = 8}, {.bits = 4, .levels = detail::int4_levels, .trials = detail::int4_trials}}};
  return rows.at(static_cast<std::size_t>(rounding));
}

namespace op {

/// Rounds an f32 matrix to values that take 8.5 or 4.5 bits each, as a `RoundingScheme` says, with its groups along
/// `dim`. A second rounding changes nothing. A NaN or an infinity turns its group into NaN.
///
/// A backend may keep the result in that form. A product that sums along `dim` may then round its other operand to 8
/// bits in the same groups, and multiply integers.
struct RoundWeights {
  static constexpr std::string_view name = "round_weights";
  static constexpr Gradient gradient = Gradient::none;
  static constexpr bool named_by_kind = true;
  Rounding kind = Rounding::round_to_int8;  ///< The form.
  std::int64_t dim = 1;                     ///< The axis that the groups lie along.

  TensorMeta infer(const TensorMeta& matrix) const;

  template <class B>
  Result<B, RoundWeights> decompose(const Value<B>& matrix) const {
    constexpr std::int64_t group = RoundingScheme::group;
    if (matrix.shape().numel() == 0) return matrix;
    const Value<B> rows = matrix.transpose(dim, 1);
    const Shape filled_up = rows.shape().with(1, (rows.size(1) + group - 1) / group * group);
    const Value<B> groups =
        Value<B>(apply<B>(SliceAssign{{1, 0, rows.size(1)}}, Value<B>::full(rows.meta().with(filled_up), 0), rows))
            .reshape({filled_up.numel() / group, group});
    const Value<B> rounded = scheme_of(kind).levels.empty() ? to_whole_multiples(groups) : to_levels(groups);
    return rounded.reshape(filled_up).slice(1, 0, rows.size(1)).transpose(dim, 1);
  }

 private:
  /// f32 [256]: the nearest level to a number `x` is at `floor(2 x) + 128`, since levels meet at halves.
  TensorData nearest_levels() const;

  template <class B>
  static Value<B> to_whole_multiples(const Value<B>& groups) {
    const Value<B> scales = (abs(groups).max({1}, true) / RoundingScheme::largest).cast(DType::bf16).widened();
    const Value<B> multiples = apply<B>(Unary{UnaryKind::round}, groups / scales);
    return where(scales < std::numeric_limits<float>::min(), 0, multiples * scales);
  }

  template <class B>
  Value<B> to_levels(const Value<B>& groups) const {
    const Value<B> magnitude = abs(groups).max({1}, true);
    const Value<B> extreme = where(groups.max({1}, true) == magnitude, magnitude, -magnitude);
    const Value<B> is_tiny = magnitude < RoundingScheme::largest * std::numeric_limits<float>::min();
    // Where that is 0 or NaN, these are 0, so that they are safe as indices.
    const Value<B> quotients = groups / extreme;
    const Value<B> shares = where(abs(quotients) < 2, quotients, 0);
    const Value<B> table = Value<B>::from(nearest_levels(), groups.device());
    Value<B> best;
    Value<B> least_error;
    for (bool is_first = true; const float trial : scheme_of(kind).trials) {
      const Value<B> places = Value<B>(apply<B>(Unary{UnaryKind::floor}, shares * (2 * trial))).cast(DType::i64) + 128;
      const Value<B> levels = apply<B>(IndexSelect{.dim = 0}, table, places);
      const Value<B> scales =
          ((shares * levels).sum({1}, true) / (levels * levels).sum({1}, true) * extreme).cast(DType::bf16).widened();
      const Value<B> misses = shares - levels * scales / extreme;
      const Value<B> error = (misses * misses).sum({1}, true);
      best = is_first ? levels * scales : where(error < least_error, levels * scales, best);
      least_error = std::exchange(is_first, false) ? error : where(error < least_error, error, least_error);
    }
    return where(is_tiny, 0, best);
  }
};

}  // namespace op
}  // namespace kiln
