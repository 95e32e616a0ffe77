#pragma once

#include "kiln/tensor/promotion.hpp"

/// Arithmetic, comparisons and masks. Operands broadcast and are promoted to one dtype, and either one may be a plain
/// number.
namespace kiln {

template <class T>
concept TensorOrNumber = AnyTensor<T> || std::is_arithmetic_v<T> || std::same_as<T, Scalar>;

namespace detail {

template <class B, std::size_t Rank, class Kind>
Tensor<B, 0, Kind> as_tensor(Scalar number, const Tensor<B, Rank, Kind>& like) {
  const auto& meta = B::meta(like.primitive());
  return Tensor<B, 0, Kind>::full({}, number, {meta.dtype, meta.device});
}

/// Calls `work` on two tensors, having made one of a number.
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
                  "the operands are on different backends; move one with to_backend, inner or from_inner");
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

template <class L, class R>
auto binary(BinaryKind kind, L a, R b) {
  const Broadcasting<op::Binary> work{{kind}};
  // As in PyTorch, a number is not rounded to 16 bits before the arithmetic.
  if constexpr (!AnyTensor<L>) {
    if (is_half_width(b.dtype())) return with_tensors(a, b.to(DType::f32), work).to(b.dtype());
  } else if constexpr (!AnyTensor<R>) {
    if (is_half_width(a.dtype())) return with_tensors(a.to(DType::f32), b, work).to(a.dtype());
  }
  return with_tensors(std::move(a), std::move(b), work);
}

template <class L, class R>
auto compare(CompareKind kind, L a, R b) {
  return with_tensors(std::move(a), std::move(b), Broadcasting<op::Compare>{{kind}});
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

}  // namespace detail

template <class T>
concept FloatTensor = AnyTensor<T> && std::same_as<typename T::Element, Float::Element>;
template <class T>
concept NumericTensor = AnyTensor<T> && !std::same_as<typename T::Element, bool>;

// clang-format off
auto operator-(NumericTensor auto x) { return detail::unary(UnaryKind::neg, std::move(x)); }
auto abs(NumericTensor auto x) { return detail::unary(UnaryKind::abs, std::move(x)); }
auto sign(NumericTensor auto x) { return detail::unary(UnaryKind::sign, std::move(x)); }
auto exp(FloatTensor auto x) { return detail::unary(UnaryKind::exp, std::move(x)); }
auto expm1(FloatTensor auto x) { return detail::unary(UnaryKind::expm1, std::move(x)); }
auto log(FloatTensor auto x) { return detail::unary(UnaryKind::log, std::move(x)); }
auto log1p(FloatTensor auto x) { return detail::unary(UnaryKind::log1p, std::move(x)); }
auto sqrt(FloatTensor auto x) { return detail::unary(UnaryKind::sqrt, std::move(x)); }
auto rsqrt(FloatTensor auto x) { return detail::unary(UnaryKind::rsqrt, std::move(x)); }
auto sin(FloatTensor auto x) { return detail::unary(UnaryKind::sin, std::move(x)); }
auto cos(FloatTensor auto x) { return detail::unary(UnaryKind::cos, std::move(x)); }
auto tan(FloatTensor auto x) { return detail::unary(UnaryKind::tan, std::move(x)); }
auto tanh(FloatTensor auto x) { return detail::unary(UnaryKind::tanh, std::move(x)); }
auto sigmoid(FloatTensor auto x) { return detail::unary(UnaryKind::sigmoid, std::move(x)); }
auto erf(FloatTensor auto x) { return detail::unary(UnaryKind::erf, std::move(x)); }
auto floor(FloatTensor auto x) { return detail::unary(UnaryKind::floor, std::move(x)); }
auto ceil(FloatTensor auto x) { return detail::unary(UnaryKind::ceil, std::move(x)); }
auto round(FloatTensor auto x) { return detail::unary(UnaryKind::round, std::move(x)); }

template <class L, class R> requires detail::NumericPair<L, R>
auto operator+(L a, R b) { return detail::binary(BinaryKind::add, std::move(a), std::move(b)); }
template <class L, class R> requires detail::NumericPair<L, R>
auto operator-(L a, R b) { return detail::binary(BinaryKind::sub, std::move(a), std::move(b)); }
template <class L, class R> requires detail::NumericPair<L, R>
auto operator*(L a, R b) { return detail::binary(BinaryKind::mul, std::move(a), std::move(b)); }
template <class L, class R> requires detail::NumericPair<L, R>
auto operator/(L a, R b) { return detail::divide(std::move(a), std::move(b)); }
template <class L, class R> requires detail::PairOf<L, R, Float>
auto pow(L a, R b) { return detail::binary(BinaryKind::pow, std::move(a), std::move(b)); }
template <class L, class R> requires detail::NumericPair<L, R>
auto maximum(L a, R b) { return detail::binary(BinaryKind::maximum, std::move(a), std::move(b)); }
template <class L, class R> requires detail::NumericPair<L, R>
auto minimum(L a, R b) { return detail::binary(BinaryKind::minimum, std::move(a), std::move(b)); }

/// Python's `//` and `%`: the quotient is rounded down, and the remainder has the divisor's sign.
template <class L, class R> requires detail::PairOf<L, R, Int>
auto floor_divide(L a, R b) { return detail::binary(BinaryKind::floor_divide, std::move(a), std::move(b)); }
template <class L, class R> requires detail::PairOf<L, R, Int>
auto remainder(L a, R b) { return detail::binary(BinaryKind::remainder, std::move(a), std::move(b)); }

template <class L, class R> requires detail::ElementwisePair<L, R>
auto operator==(L a, R b) { return detail::compare(CompareKind::eq, std::move(a), std::move(b)); }
template <class L, class R> requires detail::ElementwisePair<L, R>
auto operator!=(L a, R b) { return detail::compare(CompareKind::ne, std::move(a), std::move(b)); }
template <class L, class R> requires detail::NumericPair<L, R>
auto operator<(L a, R b) { return detail::compare(CompareKind::lt, std::move(a), std::move(b)); }
template <class L, class R> requires detail::NumericPair<L, R>
auto operator<=(L a, R b) { return detail::compare(CompareKind::le, std::move(a), std::move(b)); }
template <class L, class R> requires detail::NumericPair<L, R>
auto operator>(L a, R b) { return detail::compare(CompareKind::gt, std::move(a), std::move(b)); }
template <class L, class R> requires detail::NumericPair<L, R>
auto operator>=(L a, R b) { return detail::compare(CompareKind::ge, std::move(a), std::move(b)); }

template <class L, class R> requires detail::PairOf<L, R, Bool>
auto operator&(L a, R b) { return detail::binary(BinaryKind::logical_and, std::move(a), std::move(b)); }
template <class L, class R> requires detail::PairOf<L, R, Bool>
auto operator|(L a, R b) { return detail::binary(BinaryKind::logical_or, std::move(a), std::move(b)); }
template <class L, class R> requires detail::PairOf<L, R, Bool>
auto operator^(L a, R b) { return std::move(a) != std::move(b); }

// These give `a` a new value of the same dtype, and change no other tensor that shared its storage.
template <NumericTensor T> T& operator+=(T& a, TensorOrNumber auto b) { return a = (a + std::move(b)).to(a.dtype()); }
template <NumericTensor T> T& operator-=(T& a, TensorOrNumber auto b) { return a = (a - std::move(b)).to(a.dtype()); }
template <NumericTensor T> T& operator*=(T& a, TensorOrNumber auto b) { return a = (a * std::move(b)).to(a.dtype()); }
template <FloatTensor T> T& operator/=(T& a, TensorOrNumber auto b) { return a = (a / std::move(b)).to(a.dtype()); }
// clang-format on

template <class B, std::size_t Rank>
Tensor<B, Rank, Bool> operator!(Tensor<B, Rank, Bool> x) {
  return detail::unary(UnaryKind::logical_not, std::move(x));
}

auto square(const NumericTensor auto& x) { return x * x; }
auto reciprocal(FloatTensor auto x) { return 1 / std::move(x); }
auto isnan(const FloatTensor auto& x) { return x != x; }
auto isinf(FloatTensor auto x) { return abs(std::move(x)) == std::numeric_limits<double>::infinity(); }
auto isfinite(FloatTensor auto x) { return abs(std::move(x)) < std::numeric_limits<double>::infinity(); }

/// `a` where `mask` holds, else `b`.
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

template <class B, std::size_t Rank, class Kind, std::size_t MaskRank>
Tensor<B, Rank, Kind> masked_fill(Tensor<B, Rank, Kind> x, const Tensor<B, MaskRank, Bool>& mask, Scalar value) {
  return where(mask, value, std::move(x));
}

/// As in PyTorch, the gradient passes at the bounds themselves.
auto clamp_min(const NumericTensor auto& x, Scalar low) { return where(x < low, low, x); }
auto clamp_max(const NumericTensor auto& x, Scalar high) { return where(x > high, high, x); }

auto clamp(const NumericTensor auto& x, Scalar low, Scalar high) {
  detail::require(low.real() <= high.real(), "clamp: the lower bound {} is above the upper bound {}", low.real(),
                  high.real());
  return clamp_max(clamp_min(x, low), high);
}

}  // namespace kiln
