#include <cmath>

#include "chain.hpp"
#include "kiln/base/elements.hpp"
#include "runs.hpp"
#include "strided.hpp"

namespace kiln {

using namespace detail::cpu;

namespace {

const float* floats(const void* values) { return static_cast<const float*>(values); }

/// A `RunKernel` for a function of single elements.
template <class Out, class... In, class Function>
void each_element(Index count, void* out, const void* const* in, const Function& function) {
  [&]<std::size_t... I>(std::index_sequence<I...>) {
    const std::tuple sources{static_cast<const In*>(in[I])...};
    for (Index i = 0; i < count; ++i)
      static_cast<Out*>(out)[i] = static_cast<Out>(function(std::get<I>(sources)[i]...));
  }(std::index_sequence_for<In...>{});
}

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

void UnaryRun::operator()(Index count, void* y, const void* const* operands) const {
  if (kind == UnaryKind::logical_not) return each_element<bool, bool>(count, y, operands, std::logical_not<bool>());
  if (dtype == DType::f32 && simd().unary(kind, count, floats(operands[0]), static_cast<float*>(y))) return;
  with_wide(dtype,
            [&]<class T>(T) { unary_loop(kind, count, static_cast<const T*>(operands[0]), static_cast<T*>(y)); });
}

void BinaryRun::operator()(Index count, void* y, const void* const* operands) const {
  if (kind == BinaryKind::logical_and) return each_element<bool, bool, bool>(count, y, operands, std::bit_and<bool>());
  if (kind == BinaryKind::logical_or) return each_element<bool, bool, bool>(count, y, operands, std::bit_or<bool>());
  if (dtype == DType::f32 &&
      simd().binary(kind, count, floats(operands[0]), floats(operands[1]), static_cast<float*>(y)))
    return;
  with_wide(dtype, [&]<class T>(T) {
    binary_loop(kind, count, static_cast<const T*>(operands[0]), static_cast<const T*>(operands[1]),
                static_cast<T*>(y));
  });
}

void CompareRun::operator()(Index count, void* y, const void* const* operands) const {
  const bool swaps = kind == CompareKind::gt || kind == CompareKind::ge;
  const std::array sides{operands[swaps ? 1 : 0], operands[swaps ? 0 : 1]};
  with_wide(dtype, [&]<class T>(T) {
    const auto compare = [&](const auto& holds) { each_element<bool, T, T>(count, y, sides.data(), holds); };
    if (kind == CompareKind::eq)
      compare(std::equal_to<T>());
    else if (kind == CompareKind::ne)
      compare(std::not_equal_to<T>());
    else if (kind == CompareKind::lt || kind == CompareKind::gt)
      compare(std::less<T>());
    else
      compare(std::less_equal<T>());
  });
}

void WhereRun::operator()(Index count, void* y, const void* const* operands) const {
  with_bits(dtype, [&]<class T>(T) {
    // Without a branch, which random masks would mispredict.
    each_element<T, T, T, std::uint8_t>(
        count, y, operands, [](T u, T v, std::uint8_t holds) { return v ^ ((u ^ v) & static_cast<T>(T{0} - holds)); });
  });
}

void CastRun::operator()(Index count, void* y, const void* const* operands) const {
  if (from == DType::f32 && to == DType::bf16)
    return simd().to_bf16(count, floats(operands[0]), static_cast<std::uint16_t*>(y));
  if (from == DType::f32 && to == DType::u8 &&
      simd().to_bytes(count, floats(operands[0]), static_cast<std::uint8_t*>(y)))
    return;
  if (from == DType::f32 && to == DType::i32 &&
      simd().to_words(count, floats(operands[0]), static_cast<std::int32_t*>(y)))
    return;
  detail::with_element(from, [&]<class From>(From) {
    detail::with_element(to, [&]<class To>(To) {
      each_element<To, From>(count, y, operands, [](From value) { return detail::convert_element<To>(value); });
    });
  });
}

Array detail::cpu::converted(Array x, DType dtype) {
  if (x.dtype() == dtype) return x;
  return map(x.meta.with(dtype), {&x}, CastRun{x.dtype(), dtype});
}

Handle Cpu::run(const op::Unary& op, Primitive x) {
  if (std::optional<Handle> chained = chain_unary(op.kind, x)) return std::move(*chained);
  const DType dtype = meta(x).dtype;
  const Array in = converted(take(std::move(x)), arithmetic_dtype(dtype));
  return wrap(converted(map(in.meta, {&in}, UnaryRun{op.kind, in.dtype()}, work_of(op.kind)), dtype));
}

Handle Cpu::run(const op::Binary& op, Primitive a, Primitive b) {
  const TensorMeta result = meta(a).shape == meta(b).shape ? meta(a) : op.infer(meta(a), meta(b));
  if (std::optional<Handle> chained = chain_binary(op.kind, a, b)) return std::move(*chained);
  Array left = take(std::move(a));
  Array right = take(std::move(b));
  const BinaryRun kernel{op.kind, arithmetic_dtype(result.dtype)};
  const Index work = work_of(op.kind);
  if (kernel.dtype == result.dtype) return wrap(map(result, {&left, &right}, kernel, work));
  left = widened(std::move(left));
  right = widened(std::move(right));
  return wrap(converted(map(result.with(kernel.dtype), {&left, &right}, kernel, work), result.dtype));
}

Handle Cpu::run(const op::Compare& op, Primitive a, Primitive b) {
  const TensorMeta result = op.infer(meta(a), meta(b));
  const Array left = widened(take(std::move(a)));
  const Array right = widened(take(std::move(b)));
  return wrap(map(result, {&left, &right}, CompareRun{op.kind, left.dtype()}));
}

Handle Cpu::run(const op::Where& op, Primitive condition, Primitive a, Primitive b) {
  const TensorMeta result = op.infer(meta(condition), meta(a), meta(b));
  const Array mask = take(std::move(condition));
  const Array yes = take(std::move(a));
  const Array no = take(std::move(b));
  return wrap(map(result, {&yes, &no, &mask}, WhereRun{result.dtype}));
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
