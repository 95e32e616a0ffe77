#include <cmath>

#include "fusion.hpp"
#include "linear.hpp"
#include "strided.hpp"

namespace kiln {

using namespace detail::cpu;

namespace {

/// The cost of a call to libm, relative to a simple elementwise operation.
constexpr Index transcendental_work = 8;

const float* floats(const void* values) { return static_cast<const float*>(values); }

/// Integer arithmetic is done unsigned, so that overflow wraps around instead of being undefined.
template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;

template <class T>
void unary_loop(UnaryKind kind, Index count, const T* x, T* y) {
  const auto each = [&](const auto& function) {
    std::transform(x, x + count, y, [&](T v) { return static_cast<T>(function(v)); });
  };
  if (kind == UnaryKind::neg) return each([](T v) { return -static_cast<Wrapping<T>>(v); });
  if (kind == UnaryKind::sign) return each([](T v) { return (v > 0 ? 1 : 0) - (v < 0 ? 1 : 0); });
  if constexpr (std::is_integral_v<T>) {
    each([](T v) { return v < 0 ? -static_cast<Wrapping<T>>(v) : static_cast<Wrapping<T>>(v); });
  } else {
    switch (kind) {
      case UnaryKind::exp: return each([](T v) { return std::exp(v); });
      case UnaryKind::expm1: return each([](T v) { return std::expm1(v); });
      case UnaryKind::log: return each([](T v) { return std::log(v); });
      case UnaryKind::log1p: return each([](T v) { return std::log1p(v); });
      case UnaryKind::sqrt: return each([](T v) { return std::sqrt(v); });
      case UnaryKind::rsqrt: return each([](T v) { return 1 / std::sqrt(v); });
      case UnaryKind::sin: return each([](T v) { return std::sin(v); });
      case UnaryKind::cos: return each([](T v) { return std::cos(v); });
      case UnaryKind::tan: return each([](T v) { return std::tan(v); });
      case UnaryKind::tanh: return each([](T v) { return std::tanh(v); });
      case UnaryKind::sigmoid: return each([](T v) { return 1 / (1 + std::exp(-v)); });
      case UnaryKind::erf: return each([](T v) { return std::erf(v); });
      case UnaryKind::floor: return each([](T v) { return std::floor(v); });
      case UnaryKind::ceil: return each([](T v) { return std::ceil(v); });
      case UnaryKind::round: return each([](T v) { return std::nearbyint(v); });
      default: return each([](T v) { return std::abs(v); });
    }
  }
}

Index floored_remainder(BinaryKind kind, Index a, Index b) {
  detail::require(b != 0, "{}: the divisor holds a 0", kind);
  const Index rest = b == -1 ? 0 : a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

Index floored_quotient(BinaryKind kind, Index a, Index b) {
  const Index rest = floored_remainder(kind, a, b);
  if (b == -1) return static_cast<Index>(-static_cast<std::uint64_t>(a));
  return a / b - (rest != a % b ? 1 : 0);
}

template <class T>
void binary_loop(BinaryKind kind, Index count, const T* a, const T* b, T* y) {
  const auto each = [&](const auto& function) {
    std::transform(a, a + count, b, y, [&](T u, T v) { return static_cast<T>(function(u, v)); });
  };
  switch (kind) {
    case BinaryKind::add: return each(std::plus<Wrapping<T>>());
    case BinaryKind::sub: return each(std::minus<Wrapping<T>>());
    case BinaryKind::mul: return each(std::multiplies<Wrapping<T>>());
    case BinaryKind::maximum: return each([](T u, T v) { return v > u || std::isnan(v) ? v : u; });
    case BinaryKind::minimum: return each([](T u, T v) { return v < u || std::isnan(v) ? v : u; });
    default: break;
  }
  if constexpr (std::is_integral_v<T>) {
    each([&](T u, T v) {
      return kind == BinaryKind::remainder ? floored_remainder(kind, u, v) : floored_quotient(kind, u, v);
    });
  } else if (kind == BinaryKind::div) {
    each(std::divides<T>());
  } else {
    each([](T u, T v) { return v == 2 ? u * u : std::pow(u, v); });
  }
}

}  // namespace

Handle Cpu::run(const op::Unary& op, Primitive x) {
  const DType dtype = meta(x).dtype;
  if (op.kind == UnaryKind::logical_not) {
    const Array in = take(std::move(x));
    return wrap(map_each<bool, bool>(in.meta, {&in}, std::logical_not<bool>()));
  }
  const Array in = widened(take(std::move(x)));
  const auto kernel = [&](Index count, void* y, const void* const* operands) {
    if (in.dtype() == DType::f32 && simd().unary(op.kind, count, floats(operands[0]), static_cast<float*>(y))) return;
    with_wide(in.dtype(),
              [&]<class T>(T) { unary_loop(op.kind, count, static_cast<const T*>(operands[0]), static_cast<T*>(y)); });
  };
  return wrap(converted(map(in.meta, {&in}, kernel, detail::takes_integers(op.kind) ? 1 : transcendental_work), dtype));
}

Handle Cpu::run(const op::Binary& op, Primitive a, Primitive b) {
  const TensorMeta result = meta(a).shape == meta(b).shape ? meta(a) : op.infer(meta(a), meta(b));
  if (op.kind == BinaryKind::add && result.shape.rank() > 1) {
    if (std::optional<Handle> fused = fuse_add_into_linear(a, b)) return std::move(*fused);
    if (std::optional<Handle> fused = fuse_add(a, b)) return std::move(*fused);
  }
  Array left = take(std::move(a));
  Array right = take(std::move(b));
  if (op.kind == BinaryKind::logical_and)
    return wrap(map_each<bool, bool, bool>(result, {&left, &right}, std::bit_and<bool>()));
  if (op.kind == BinaryKind::logical_or)
    return wrap(map_each<bool, bool, bool>(result, {&left, &right}, std::bit_or<bool>()));
  const DType wide = accumulator_of(result.dtype);
  const auto kernel = [&](Index count, void* y, const void* const* operands) {
    if (wide == DType::f32 &&
        simd().binary(op.kind, count, floats(operands[0]), floats(operands[1]), static_cast<float*>(y)))
      return;
    with_wide(wide, [&]<class T>(T) {
      binary_loop(op.kind, count, static_cast<const T*>(operands[0]), static_cast<const T*>(operands[1]),
                  static_cast<T*>(y));
    });
  };
  const Index work = op.kind == BinaryKind::pow || detail::is_integer_division(op.kind) ? transcendental_work : 1;
  if (wide == result.dtype) return wrap(map(result, {&left, &right}, kernel, work));
  left = widened(std::move(left));
  right = widened(std::move(right));
  return wrap(converted(map(result.with(wide), {&left, &right}, kernel, work), result.dtype));
}

Handle Cpu::run(const op::Compare& op, Primitive a, Primitive b) {
  const TensorMeta result = op.infer(meta(a), meta(b));
  if (op.kind == CompareKind::gt || op.kind == CompareKind::ge) std::swap(a, b);
  const Array left = widened(take(std::move(a)));
  const Array right = widened(take(std::move(b)));
  Array out;
  with_wide(left.dtype(), [&]<class T>(T) {
    const auto compare = [&](const auto& holds) { out = map_each<bool, T, T>(result, {&left, &right}, holds); };
    if (op.kind == CompareKind::eq)
      compare(std::equal_to<T>());
    else if (op.kind == CompareKind::ne)
      compare(std::not_equal_to<T>());
    else if (op.kind == CompareKind::lt || op.kind == CompareKind::gt)
      compare(std::less<T>());
    else
      compare(std::less_equal<T>());
  });
  return wrap(std::move(out));
}

Handle Cpu::run(const op::Where& op, Primitive condition, Primitive a, Primitive b) {
  const TensorMeta result = op.infer(meta(condition), meta(a), meta(b));
  const Array mask = take(std::move(condition));
  const Array yes = take(std::move(a));
  const Array no = take(std::move(b));
  Array out;
  with_bits(result.dtype, [&]<class T>(T) {
    // Without a branch, which random masks would mispredict.
    out = map_each<T, T, T, std::uint8_t>(result, {&yes, &no, &mask}, [](T u, T v, std::uint8_t holds) {
      return v ^ ((u ^ v) & static_cast<T>(T{0} - holds));
    });
  });
  return wrap(std::move(out));
}

Handle Cpu::run(const op::AddScaled& op, Primitive a, Primitive b) {
  if (meta(a).dtype != DType::f32) return op.decompose<Cpu>(std::move(a), std::move(b));
  const Array left = take(std::move(a));
  const Array right = take(std::move(b));
  return wrap(map(left.meta, {&left, &right}, [&](Index count, void* y, const void* const* operands) {
    simd().add_scaled(count, floats(operands[0]), static_cast<float>(op.scale), floats(operands[1]),
                      static_cast<float*>(y));
  }));
}

}  // namespace kiln
