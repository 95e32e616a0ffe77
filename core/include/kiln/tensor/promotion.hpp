#pragma once

#include "kiln/tensor/tensor.hpp"

/// Type promotion for arithmetic, comparisons and `where`.
namespace kiln::detail {

/// As `torch.result_type`: floats over integers over bools, then the wider one. A rank-0 float does not widen other
/// floats. Unlike in PyTorch, a rank-0 integer widens other integers, so that its value never wraps around.
DType promoted_dtype(const TensorMeta& a, const TensorMeta& b);

template <class T>
struct KindOf {
  using Type = Bool;  // a plain number takes the other operand's kind
};
template <AnyTensor T>
struct KindOf<T> {
  using Type = std::conditional_t<std::same_as<typename T::Element, float>, Float,
                                  std::conditional_t<std::same_as<typename T::Element, bool>, Bool, Int>>;
};

template <class Kind, class L, class R>
concept EitherIs = std::same_as<typename KindOf<L>::Type, Kind> || std::same_as<typename KindOf<R>::Type, Kind>;

template <class L, class R>
using PromotedKind =
    std::conditional_t<EitherIs<Float, L, R>, Float, std::conditional_t<EitherIs<Int, L, R>, Int, Bool>>;

template <class To, class B, std::size_t Rank, class Kind>
Tensor<B, Rank, To> converted_to(Tensor<B, Rank, Kind> x, DType dtype) {
  if constexpr (std::same_as<To, Kind>) {
    if (x.dtype() == dtype) return x;
  }
  return call<Tensor<B, Rank, To>>(op::Cast{dtype}, std::move(x));
}

/// Runs `work(x)` in f32 if `x` is a 16-bit float, so that a formula of several steps is rounded only once.
template <class B, std::size_t Rank, class Work>
auto in_wide(const Tensor<B, Rank>& x, const Work& work) {
  return work(x.to(accumulator_of(x.dtype()))).to(x.dtype());
}

}  // namespace kiln::detail
