#include "kiln/ops/creation.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>

#include "check.hpp"
#include "kiln/base/random.hpp"

namespace kiln::op {
namespace {

using detail::Check;

bool holds(DType dtype, Scalar value) {
  if (is_float(dtype)) return true;
  const double real = value.real();
  if (!value.is_integer() && (std::trunc(real) != real || std::abs(real) >= 0x1p63)) return false;
  if (dtype == DType::i32) return std::in_range<std::int32_t>(value.integer());
  if (dtype == DType::u8) return std::in_range<std::uint8_t>(value.integer());
  return dtype == DType::i64 || real == 0 || real == 1;
}

template <class Draw>
TensorData draw_floats(const Shape& shape, DType dtype, Draw draw) {
  TensorData data = TensorData::allocate(shape, accumulator_of(dtype));
  if (dtype == DType::f64)
    std::ranges::generate(data.mutable_values<double>(), draw);
  else
    std::ranges::generate(data.mutable_values<float>(), [&] { return static_cast<float>(draw()); });
  return data.cast(dtype);
}

}  // namespace

TensorMeta Arange::infer() const {
  const Check check(name);
  check(step != 0 && step != INT64_MIN, "the step is {}", step);
  std::int64_t plain = 0;
  check(!__builtin_sub_overflow(stop.example(), start.example(), &plain) && plain != INT64_MIN, "{} to {} is too far",
        start, stop);
  const SymInt distance = sym_max(0, step > 0 ? stop - start : start - stop);
  const SymInt count = distance / std::abs(step) + sym_min(distance % std::abs(step), 1);
  return {check.shape({count}), dtype, device};
}

TensorData Arange::generate() const {
  TensorData data = TensorData::allocate(infer().shape, DType::i64);
  const std::int64_t first = start;
  std::int64_t i = 0;
  for (std::int64_t& value : data.mutable_values<std::int64_t>()) value = first + step * i++;
  return data.cast(dtype);
}

TensorMeta Full::infer() const {
  Check{name}(holds(dtype, value.example()), "{} cannot hold the number {}", dtype, value.example().real());
  return {shape, dtype, device};
}

TensorMeta Random::infer() const {
  const Check check(name);
  const bool integers = distribution == Distribution::integers;
  check(integers ? is_integer(dtype) : is_float(dtype), "{} values cannot have the dtype {}", distribution, dtype);
  check(std::isfinite(a.real()) && std::isfinite(b.real()), "{} and {} must be finite", a.real(), b.real());
  if (integers) {
    std::int64_t count = 0;
    check(holds(dtype, a) && holds(DType::i64, b) && !__builtin_sub_overflow(b.integer(), a.integer(), &count) &&
              count > 0 && holds(dtype, b.integer() - 1),
          "[{}, {}) is not a range of {} values", a.real(), b.real(), dtype);
  } else if (distribution == Distribution::uniform) {
    check(a.real() <= b.real(), "the lower bound {} is above the upper bound {}", a.real(), b.real());
  } else {
    check(b.real() >= 0, "the deviation {} is negative", b.real());
  }
  return {shape, dtype, device};
}

TensorData Random::generate() const {
  Generator generator(seed);
  if (distribution == Distribution::integers) {
    TensorData data = TensorData::allocate(shape, DType::i64);
    for (auto& value : data.mutable_values<std::int64_t>())
      value = a.integer() + generator.below(b.integer() - a.integer());
    return data.cast(dtype);
  }
  if (distribution == Distribution::normal) {
    return draw_floats(shape, dtype, [&] { return a.real() + b.real() * generator.normal(); });
  }
  // Only as many bits as the dtype has, or rounding could turn a draw from [0, 1) into 1.
  const int bits = detail::facts_of(dtype).significand_bits;
  const double step = std::ldexp(b.real() - a.real(), -bits);
  const auto value = [&](std::uint64_t draw) { return a.real() + step * static_cast<double>(draw); };
  // On another interval, the top draws may still round up to its end. As in PyTorch, they become its start.
  const auto stays_below_end = [&](std::uint64_t draw) {
    return draw_floats({}, dtype, [&] { return value(draw); }).item<double>() < b.real();
  };
  const auto draws = std::views::iota(std::uint64_t{0}, std::uint64_t{1} << bits);
  const std::uint64_t usable =
      stays_below_end(draws.back()) ? draws.size() : *std::ranges::partition_point(draws, stays_below_end);
  return draw_floats(shape, dtype, [&] {
    const std::uint64_t draw = generator.bits() >> (64 - bits);
    return value(draw < usable ? draw : 0);
  });
}

TensorMeta DropoutMask::infer(const TensorMeta& x) const {
  const Check check("dropout");
  check.is_float("input", x);
  check(p >= 0 && p <= 1, "p is {}, but must be from 0 to 1", p);
  if (!by_channel) return x;
  check(x.shape.rank() >= 2, "the input {} has no channel axis; expected [N, C, ...]", x.shape);
  return x.with(x.shape.before(2) + Dims::filled(x.shape.rank() - 2, 1));
}

TensorData DropoutMask::generate(const TensorMeta& x) const {
  Generator generator(seed);
  const double kept = p < 1 ? 1 / (1 - p) : 0;
  return draw_floats(infer(x).shape, x.dtype, [&] { return generator.uniform() < p ? 0 : kept; });
}

}  // namespace kiln::op
