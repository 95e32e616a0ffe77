#pragma once

#include <cmath>

#include "kiln/tensor/promotion.hpp"

/// Arithmetic, comparisons and masks. Operands broadcast and are promoted to one dtype, and either one may be a plain
/// number.
namespace kiln {

/// What an elementwise operator accepts: a tensor, a C++ number, a `Scalar` or a `SymInt`.
template <class T>
concept TensorOrNumber = AnyTensor<T> || std::is_arithmetic_v<T> || detail::is_one_of<T, Scalar, SymInt>;

namespace detail {

template <class B, std::size_t Rank, class Kind>
Tensor<B, 0, Kind> as_tensor(Scalar number, const Tensor<B, Rank, Kind>& like) {
  const auto& meta = B::meta(like.primitive());
  return Tensor<B, 0, Kind>::full({}, number, {meta.dtype, meta.device});
}

/// Calls `work` on two tensors of one dtype. A number becomes a rank-0 tensor, and mixed dtypes are promoted.
template <class L, class R, class Work>
auto with_tensors(L a, R b, const Work& work) {
  if constexpr (!AnyTensor<L>) {
    auto first = as_tensor(a, b);
    return work(std::move(first), std::move(b));
  } else if constexpr (!AnyTensor<R>) {
    auto second = as_tensor(b, a);
    return work(std::move(a), std::move(second));
  } else {
    static_assert(std::same_as<typename L::Backend, typename R::Backend>,
                  "the operands are on different backends; move one with to_backend, inner or from_inner. For grad, "
                  "jacobian and the like, pass it as an argument after x, and do not capture it");
    using Kind = PromotedKind<L, R>;
    if constexpr (std::same_as<typename L::Element, typename R::Element>) {
      if (a.dtype() == b.dtype()) [[likely]]
        return work(std::move(a), std::move(b));
    }
    const DType dtype = promoted_dtype(a.meta(), b.meta());
    return work(converted_to<Kind>(std::move(a), dtype), converted_to<Kind>(std::move(b), dtype));
  }
}

constexpr std::size_t larger(std::size_t a, std::size_t b) { return a > b ? a : b; }

template <class O>
struct Broadcasting {
  O op;

  template <class B, std::size_t RankA, std::size_t RankB, class Kind>
  auto operator()(Tensor<B, RankA, Kind> a, Tensor<B, RankB, Kind> b) const {
    using Out = Tensor<B, larger(RankA, RankB), std::conditional_t<std::same_as<O, op::Compare>, Bool, Kind>>;
    return call<Out>(op, std::move(a), std::move(b));
  }
};

inline bool is_fraction(Scalar number) { return !number.is_integer() && std::trunc(number.real()) != number.real(); }

/// An `Int` tensor stays one beside a number such as 128.0, where PyTorch's becomes a float. So it must not wrap
/// around.
template <class T>
T ready_for(T x, Scalar number) {
  if constexpr (EitherIs<Int, T, T>) {
    require(!is_fraction(number), "an Int tensor cannot take the number {}; write cast<Float>(x) first",
            number.example().real());
    if (!number.is_integer()) return x.to(DType::i64);
  }
  return x;
}

template <class L, class R>
auto binary(BinaryKind kind, L a, R b) {
  const Broadcasting<op::Binary> work{{kind}};
  // As in PyTorch, a number is not rounded to 16 bits before the arithmetic.
  if constexpr (!AnyTensor<L>) {
    if (is_half_width(b.dtype())) return with_tensors(a, b.to(DType::f32), work).to(b.dtype());
    b = ready_for(std::move(b), a);
  } else if constexpr (!AnyTensor<R>) {
    if (is_half_width(a.dtype())) return with_tensors(a.to(DType::f32), b, work).to(a.dtype());
    a = ready_for(std::move(a), b);
  } else if constexpr ((L::rank == 0) != (R::rank == 0) && !EitherIs<Int, L, R> && !EitherIs<Bool, L, R>) {
    // Nor is a wider tensor of rank 0, such as a loss scale.
    const DType dtype = L::rank == 0 ? b.dtype() : a.dtype();
    if (is_half_width(dtype) && a.dtype() != b.dtype())
      return with_tensors(a.to(DType::f32), b.to(DType::f32), work).to(dtype);
  }
  return with_tensors(std::move(a), std::move(b), work);
}

inline bool may_exceed_a_byte(Scalar number) {
  return number.is_open() || number.real() < 0 || number.real() > UINT8_MAX;
}

template <class L, class R>
auto compare(CompareKind kind, L a, R b) {
  const Broadcasting<op::Compare> work{{kind}};
  // The number may be one that the integers' dtype cannot hold.
  if constexpr (!AnyTensor<L> && EitherIs<Int, L, R>) {
    if (is_fraction(a)) return with_tensors(a, converted_to<Float>(b, DType::f64), work);
    if (may_exceed_a_byte(a)) b = b.to(DType::i64);
  } else if constexpr (!AnyTensor<R> && EitherIs<Int, L, R>) {
    if (is_fraction(b)) return with_tensors(converted_to<Float>(a, DType::f64), b, work);
    if (may_exceed_a_byte(b)) a = a.to(DType::i64);
  }
  return with_tensors(std::move(a), std::move(b), work);
}

template <class Kind, class B, std::size_t Rank>
Tensor<B, Rank, Kind> unary(UnaryKind kind, Tensor<B, Rank, Kind> x) {
  return call<Tensor<B, Rank, Kind>>(op::Unary{kind}, std::move(x));
}

/// True division, for which integers become f32.
template <class L, class R>
auto divide(L a, R b) {
  if constexpr (std::same_as<PromotedKind<L, R>, Float>)
    return binary(BinaryKind::div, std::move(a), std::move(b));
  else if constexpr (AnyTensor<L>)
    return binary(BinaryKind::div, converted_to<Float>(std::move(a), DType::f32), std::move(b));
  else
    return binary(BinaryKind::div, a, converted_to<Float>(std::move(b), DType::f32));
}

template <class L, class R>
concept ElementwisePair = TensorOrNumber<L> && TensorOrNumber<R> && (AnyTensor<L> || AnyTensor<R>);
template <class L, class R, class Kind>
concept PairOf = ElementwisePair<L, R> && std::same_as<PromotedKind<L, R>, Kind>;
template <class L, class R>
concept NumericPair = ElementwisePair<L, R> && !PairOf<L, R, Bool>;
/// Arithmetic on a mask. The name is a hint, which appears in the compiler's error message.
template <class L, class R>
concept needs_cast_to_Float = PairOf<L, R, Bool>;

}  // namespace detail

/// A tensor of kind `Float`.
template <class T>
concept FloatTensor = AnyTensor<T> && std::same_as<typename T::Element, Float::Element>;
/// A tensor of kind `Float` or `Int`.
template <class T>
concept NumericTensor = AnyTensor<T> && !std::same_as<typename T::Element, bool>;

// clang-format off
/// `torch.neg`: each element negated.
auto operator-(NumericTensor auto x) { return detail::unary(UnaryKind::neg, std::move(x)); }
/// `torch.abs`: the absolute value of each element.
auto abs(NumericTensor auto x) { return detail::unary(UnaryKind::abs, std::move(x)); }
/// `torch.sign`: -1, 0 or 1 for each element.
auto sign(NumericTensor auto x) { return detail::unary(UnaryKind::sign, std::move(x)); }
/// `torch.exp`: e to the power of each element.
auto exp(FloatTensor auto x) { return detail::unary(UnaryKind::exp, std::move(x)); }
/// `torch.expm1`: exp(x) - 1, accurate near 0.
auto expm1(FloatTensor auto x) { return detail::unary(UnaryKind::expm1, std::move(x)); }
/// `torch.log`: the natural logarithm of each element.
auto log(FloatTensor auto x) { return detail::unary(UnaryKind::log, std::move(x)); }
/// `torch.log1p`: log(1 + x), accurate near 0.
auto log1p(FloatTensor auto x) { return detail::unary(UnaryKind::log1p, std::move(x)); }
/// `torch.sqrt`: the square root of each element.
auto sqrt(FloatTensor auto x) { return detail::unary(UnaryKind::sqrt, std::move(x)); }
/// `torch.rsqrt`: 1 / sqrt(x).
auto rsqrt(FloatTensor auto x) { return detail::unary(UnaryKind::rsqrt, std::move(x)); }
/// `torch.sin`: the sine of each element, in radians.
auto sin(FloatTensor auto x) { return detail::unary(UnaryKind::sin, std::move(x)); }
/// `torch.cos`: the cosine of each element, in radians.
auto cos(FloatTensor auto x) { return detail::unary(UnaryKind::cos, std::move(x)); }
/// `torch.tan`: the tangent of each element, in radians.
auto tan(FloatTensor auto x) { return detail::unary(UnaryKind::tan, std::move(x)); }
/// `torch.tanh`: the hyperbolic tangent of each element.
auto tanh(FloatTensor auto x) { return detail::unary(UnaryKind::tanh, std::move(x)); }
/// `torch.sigmoid`: 1 / (1 + exp(-x)).
auto sigmoid(FloatTensor auto x) { return detail::unary(UnaryKind::sigmoid, std::move(x)); }
/// `torch.erf`: the error function of each element.
auto erf(FloatTensor auto x) { return detail::unary(UnaryKind::erf, std::move(x)); }
/// `torch.floor`: rounds each element down.
auto floor(FloatTensor auto x) { return detail::unary(UnaryKind::floor, std::move(x)); }
/// `torch.ceil`: rounds each element up.
auto ceil(FloatTensor auto x) { return detail::unary(UnaryKind::ceil, std::move(x)); }
/// `torch.round`: rounds to the nearest integer, and halves to the even one.
auto round(FloatTensor auto x) { return detail::unary(UnaryKind::round, std::move(x)); }

/// `torch.add`: the elementwise sum, broadcast.
template <class L, class R> requires detail::NumericPair<L, R>
auto operator+(L a, R b) { return detail::binary(BinaryKind::add, std::move(a), std::move(b)); }
/// `torch.sub`: the elementwise difference, broadcast.
template <class L, class R> requires detail::NumericPair<L, R>
auto operator-(L a, R b) { return detail::binary(BinaryKind::sub, std::move(a), std::move(b)); }
/// `torch.mul`: the elementwise product, broadcast.
template <class L, class R> requires detail::NumericPair<L, R>
auto operator*(L a, R b) { return detail::binary(BinaryKind::mul, std::move(a), std::move(b)); }
/// `torch.div`: true division, broadcast. Two integer operands give f32.
template <class L, class R> requires detail::NumericPair<L, R>
auto operator/(L a, R b) { return detail::divide(std::move(a), std::move(b)); }
/// `torch.pow`: `a` to the power of `b`, broadcast. At least one operand is a float tensor.
template <class L, class R> requires detail::PairOf<L, R, Float>
auto pow(L a, R b) { return detail::binary(BinaryKind::pow, std::move(a), std::move(b)); }
/// `torch.maximum`: the larger of each pair of elements, broadcast.
template <class L, class R> requires detail::NumericPair<L, R>
auto maximum(L a, R b) { return detail::binary(BinaryKind::maximum, std::move(a), std::move(b)); }
/// `torch.minimum`: the smaller of each pair of elements, broadcast.
template <class L, class R> requires detail::NumericPair<L, R>
auto minimum(L a, R b) { return detail::binary(BinaryKind::minimum, std::move(a), std::move(b)); }

/// `torch.floor_divide` for integers: the quotient rounded down, as in Python.
template <class L, class R> requires detail::PairOf<L, R, Int>
auto floor_divide(L a, R b) { return detail::binary(BinaryKind::floor_divide, std::move(a), std::move(b)); }
/// `torch.remainder` for integers: the result has the divisor's sign, as in Python.
template <class L, class R> requires detail::PairOf<L, R, Int>
auto remainder(L a, R b) { return detail::binary(BinaryKind::remainder, std::move(a), std::move(b)); }

/// `torch.eq`: a `Bool` mask of where `a` equals `b`, broadcast.
template <class L, class R> requires detail::ElementwisePair<L, R>
auto operator==(L a, R b) { return detail::compare(CompareKind::eq, std::move(a), std::move(b)); }
/// `torch.ne`: a `Bool` mask of where `a` differs from `b`, broadcast.
template <class L, class R> requires detail::ElementwisePair<L, R>
auto operator!=(L a, R b) { return detail::compare(CompareKind::ne, std::move(a), std::move(b)); }
/// `torch.lt`: a `Bool` mask of where `a` is less than `b`, broadcast.
template <class L, class R> requires detail::NumericPair<L, R>
auto operator<(L a, R b) { return detail::compare(CompareKind::lt, std::move(a), std::move(b)); }
/// `torch.le`: a `Bool` mask of where `a` is at most `b`, broadcast.
template <class L, class R> requires detail::NumericPair<L, R>
auto operator<=(L a, R b) { return detail::compare(CompareKind::le, std::move(a), std::move(b)); }
/// `torch.gt`: a `Bool` mask of where `a` is greater than `b`, broadcast.
template <class L, class R> requires detail::NumericPair<L, R>
auto operator>(L a, R b) { return detail::compare(CompareKind::gt, std::move(a), std::move(b)); }
/// `torch.ge`: a `Bool` mask of where `a` is at least `b`, broadcast.
template <class L, class R> requires detail::NumericPair<L, R>
auto operator>=(L a, R b) { return detail::compare(CompareKind::ge, std::move(a), std::move(b)); }

/// `torch.logical_and` of two masks, broadcast.
template <class L, class R> requires detail::PairOf<L, R, Bool>
auto operator&(L a, R b) { return detail::binary(BinaryKind::logical_and, std::move(a), std::move(b)); }
/// `torch.logical_or` of two masks, broadcast.
template <class L, class R> requires detail::PairOf<L, R, Bool>
auto operator|(L a, R b) { return detail::binary(BinaryKind::logical_or, std::move(a), std::move(b)); }
/// `torch.logical_xor` of two masks, broadcast.
template <class L, class R> requires detail::PairOf<L, R, Bool>
auto operator^(L a, R b) { return std::move(a) != std::move(b); }

/// Assigns `a + b` to `a`, keeping its dtype. Other tensors that shared its storage do not change.
template <NumericTensor T> T& operator+=(T& a, TensorOrNumber auto b) { return a = (a + std::move(b)).to(a.dtype()); }
/// Assigns `a - b` to `a`, keeping its dtype. Other tensors that shared its storage do not change.
template <NumericTensor T> T& operator-=(T& a, TensorOrNumber auto b) { return a = (a - std::move(b)).to(a.dtype()); }
/// Assigns `a * b` to `a`, keeping its dtype. Other tensors that shared its storage do not change.
template <NumericTensor T> T& operator*=(T& a, TensorOrNumber auto b) { return a = (a * std::move(b)).to(a.dtype()); }
/// Assigns `a / b` to `a`, keeping its dtype. Other tensors that shared its storage do not change.
template <FloatTensor T> T& operator/=(T& a, TensorOrNumber auto b) { return a = (a / std::move(b)).to(a.dtype()); }

/// \cond
// Each of these is a likely first draft, and tells the cure.
template <NumericTensor T> void operator+=(const T&& part, TensorOrNumber auto b) { T{part} = b; }
template <NumericTensor T> void operator-=(const T&& part, TensorOrNumber auto b) { T{part} = b; }
template <NumericTensor T> void operator*=(const T&& part, TensorOrNumber auto b) { T{part} = b; }
template <NumericTensor T> void operator/=(const T&& part, TensorOrNumber auto b) { T{part} = b; }
template <class L, class R> requires detail::needs_cast_to_Float<L, R> void operator+(L, R) = delete;
template <class L, class R> requires detail::needs_cast_to_Float<L, R> void operator-(L, R) = delete;
template <class L, class R> requires detail::needs_cast_to_Float<L, R> void operator*(L, R) = delete;
/// \endcond
// clang-format on

/// `torch.logical_not`: the inverted mask.
template <class B, std::size_t Rank>
Tensor<B, Rank, Bool> operator!(Tensor<B, Rank, Bool> x) {
  return detail::unary(UnaryKind::logical_not, std::move(x));
}

/// `torch.square`: each element times itself.
auto square(const NumericTensor auto& x) { return x * x; }
/// `torch.reciprocal`: 1 / x.
auto reciprocal(FloatTensor auto x) { return 1 / std::move(x); }
/// `torch.isnan`: a mask of the NaN elements.
auto isnan(const FloatTensor auto& x) { return x != x; }
/// `torch.isinf`: a mask of the infinite elements, of either sign.
auto isinf(FloatTensor auto x) { return abs(std::move(x)) == std::numeric_limits<double>::infinity(); }
/// `torch.isfinite`: a mask of the elements that are neither infinite nor NaN.
auto isfinite(FloatTensor auto x) { return abs(std::move(x)) < std::numeric_limits<double>::infinity(); }

/// `torch.where`: `a` where `mask` is true, else `b`. All three broadcast, and one of `a` and `b` may be a number.
template <class B, std::size_t MaskRank, class L, class R>
  requires detail::ElementwisePair<L, R>
auto where(const Tensor<B, MaskRank, Bool>& mask, L a, R b) {
  return detail::with_tensors(
      std::move(a), std::move(b),
      [&]<std::size_t RankA, std::size_t RankB, class Kind>(Tensor<B, RankA, Kind> yes, Tensor<B, RankB, Kind> no) {
        constexpr std::size_t rank = detail::larger(MaskRank, detail::larger(RankA, RankB));
        return call<Tensor<B, rank, Kind>>(op::Where{}, mask, std::move(yes), std::move(no));
      });
}

/// `Tensor.masked_fill`: `x` with `value` where `mask` is true. The two broadcast.
template <class B, std::size_t Rank, class Kind, std::size_t MaskRank>
Tensor<B, Rank, Kind> masked_fill(Tensor<B, Rank, Kind> x, const Tensor<B, MaskRank, Bool>& mask, Scalar value) {
  return where(mask, value, std::move(x));
}

/// `torch.clamp_min`: raises elements below `low` to it. As in PyTorch, the gradient passes at the bound itself.
auto clamp_min(const NumericTensor auto& x, Scalar low) { return where(x < low, low, x); }
/// `torch.clamp_max`: lowers elements above `high` to it. The gradient passes at the bound itself.
auto clamp_max(const NumericTensor auto& x, Scalar high) { return where(x > high, high, x); }

/// `torch.clamp`: limits each element to [low, high]. Throws if `low` is above `high`.
auto clamp(const NumericTensor auto& x, Scalar low, Scalar high) {
  detail::require(low.real() <= high.real(), "clamp: the lower bound {} is above the upper bound {}", low.real(),
                  high.real());
  return clamp_max(clamp_min(x, low), high);
}

}  // namespace kiln
