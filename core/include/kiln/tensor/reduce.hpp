#pragma once

#include "kiln/tensor/view.hpp"

namespace kiln {

/// The type of `keepdim`.
struct KeepDim {};
/// Keeps the reduced axes with size 1: `sum(x, 1, keepdim)`.
inline constexpr KeepDim keepdim{};

namespace detail {

/// The call forms of every reduction: `f(x)`, `f(x, 1)` and `f(x, {0, 2})`, the last two also with `keepdim`.
template <class Make>
struct Reducer {
  Make make;

  auto operator()(AnyTensor auto x) const { return run<0>(std::move(x), {}, false); }

  template <AnyTensor T>
  auto operator()(T x, std::integral auto dim) const {
    return (*this)(std::move(x), {static_cast<std::int64_t>(dim)});
  }

  template <AnyTensor T>
  auto operator()(T x, std::integral auto dim, KeepDim) const {
    return run<T::rank>(std::move(x), {static_cast<std::int64_t>(dim)}, true);
  }

  template <AnyTensor T, std::size_t N>
  auto operator()(T x, const IntList<N>& dims) const {
    static_assert(N <= T::rank, "a reduction cannot name more axes than the tensor has");
    return run<T::rank - N>(std::move(x), Dims(dims), false);
  }

  template <AnyTensor T, std::size_t N>
  auto operator()(T x, const IntList<N>& dims, KeepDim) const {
    return run<T::rank>(std::move(x), Dims(dims), true);
  }

 private:
  template <std::size_t OutRank, class B, std::size_t Rank, class Kind>
  auto run(Tensor<B, Rank, Kind> x, const Dims& dims, bool keep) const {
    using Out = Tensor<B, OutRank, typename Make::template ResultKind<Kind>>;
    Out y = call<Out>(make(dims, keep), std::move(x));
    if constexpr (requires { Make::takes_root; }) {
      // The root's derivative is infinite at 0, so zeros are masked out. As in PyTorch, the gradient there is 0.
      const Value<B> variance = y.primitive();
      const Value<B> is_flat = variance == 0;
      return Out(where(is_flat, 0, sqrt(where(is_flat, 1, variance))));
    } else {
      return y;
    }
  }
};

template <ReduceKind Which>
struct MakeReduce {
  template <class Kind>
  using ResultKind = std::conditional_t<Which == ReduceKind::sum && std::same_as<Kind, Bool>, Int, Kind>;
  op::Reduce operator()(const Dims& dims, bool keep) const { return {Which, dims, keep}; }
};

struct MakeVariance {
  template <std::same_as<Float> Kind>
  using ResultKind = Kind;
  std::int64_t correction = 1;
  op::Variance operator()(const Dims& dims, bool keep) const { return {dims, keep, correction}; }
};

struct MakeDeviation : MakeVariance {
  static constexpr bool takes_root = true;
};

struct MakeProd {
  template <class Kind>
  using ResultKind = Kind;

  op::Prod operator()(const Dims& dims, bool keep) const { return {dims, keep}; }
};

struct MakeLogSumExp {
  template <std::same_as<Float> Kind>
  using ResultKind = Kind;
  op::LogSumExp operator()(const Dims& dims, bool keep) const { return {dims, keep}; }
};

template <ArgKind Which>
struct ArgReducer {
  /// The index into the flattened tensor.
  auto operator()(AnyTensor auto x) const { return (*this)(reshape(std::move(x), {-1}), 0); }

  template <class B, std::size_t Rank, class Kind>
  Tensor<B, Rank - 1, Int> operator()(Tensor<B, Rank, Kind> x, std::int64_t dim) const {
    return call<Tensor<B, Rank - 1, Int>>(op::ArgReduce{Which, dim}, std::move(x));
  }

  template <class B, std::size_t Rank, class Kind>
  Tensor<B, Rank, Int> operator()(Tensor<B, Rank, Kind> x, std::int64_t dim, KeepDim) const {
    return call<Tensor<B, Rank, Int>>(op::ArgReduce{Which, dim, true}, std::move(x));
  }
};

}  // namespace detail

/// `torch.sum`: `sum(x)` gives rank 0. `sum(x, 1)` and `sum(x, {0, 2})` remove those axes, or keep them with size 1 if
/// `keepdim` follows. Sums of `Int` and `Bool` tensors are i64.
inline constexpr detail::Reducer<detail::MakeReduce<ReduceKind::sum>> sum{};
/// `torch.mean`, called like `sum`.
inline constexpr detail::Reducer<detail::MakeReduce<ReduceKind::mean>> mean{};
/// `torch.amax`, called like `sum`. Ties share the gradient equally.
inline constexpr detail::Reducer<detail::MakeReduce<ReduceKind::max>> max{};
/// `torch.amin`, called like `sum`. Ties share the gradient equally.
inline constexpr detail::Reducer<detail::MakeReduce<ReduceKind::min>> min{};
/// `torch.var`, called like `sum`: the sample variance, which divides by n - 1.
inline constexpr detail::Reducer<detail::MakeVariance> var{};
/// `torch.std`, called like `sum`: the square root of `var`.
inline constexpr detail::Reducer<detail::MakeDeviation> stddev{};
/// `torch.var(correction=0)`, called like `sum`: the variance that divides by n.
inline constexpr detail::Reducer<detail::MakeVariance> population_var{{.correction = 0}};
/// `torch.logsumexp`, called like `sum`: log(sum(exp(x))) without overflow.
inline constexpr detail::Reducer<detail::MakeLogSumExp> logsumexp{};
/// `torch.prod`, called like `sum`, so it also takes several axes.
inline constexpr detail::Reducer<detail::MakeProd> prod{};

/// `torch.argmax`: `argmax(x, dim)` gives i64 indices without that axis, unless `keepdim` follows. `argmax(x)` gives
/// the index into the flattened tensor.
inline constexpr detail::ArgReducer<ArgKind::argmax> argmax{};
/// `torch.argmin`, called like `argmax`.
inline constexpr detail::ArgReducer<ArgKind::argmin> argmin{};

/// `torch.any`: whether some element is true. A `dim`, and `keepdim` after it, may follow.
template <class B, std::size_t Rank>
auto any(Tensor<B, Rank, Bool> mask, auto... how) {
  const auto count = sum(std::move(mask), how...);
  return Tensor<B, count.rank, Bool>(Value<B>(count.primitive()) > 0);
}

/// `torch.all`: whether every element is true. A `dim`, and `keepdim` after it, may follow.
template <class B, std::size_t Rank>
auto all(Tensor<B, Rank, Bool> mask, auto... how) {
  const auto misses = sum(call<Tensor<B, Rank, Bool>>(op::Unary{UnaryKind::logical_not}, std::move(mask)), how...);
  return Tensor<B, misses.rank, Bool>(Value<B>(misses.primitive()) == 0);
}

/// `torch.cumsum`: the running sum along `dim`, in the shape of `x`.
template <class B, std::size_t Rank, class Kind>
auto cumsum(Tensor<B, Rank, Kind> x, std::int64_t dim) {
  return call<Tensor<B, Rank, std::conditional_t<std::same_as<Kind, Bool>, Int, Kind>>>(op::Cumsum{dim}, std::move(x));
}

/// `torch.cumprod`: the running product along `dim`. Integers multiply in i64.
template <class B, std::size_t Rank, class Kind>
Tensor<B, Rank, Kind> cumprod(const Tensor<B, Rank, Kind>& x, std::int64_t dim) {
  const DType dtype = detail::in_context("cumprod", [&] { return op::Prod{{dim}}.infer(x.meta()).dtype; });
  Value<B> product = Value<B>(x.primitive()).widened();
  // A parallel scan: each round doubles the number of factors. It never divides, so the gradient is right at 0.
  for (std::int64_t span = 1, size = x.size(dim); span < size; span *= 2) {
    const Value<B> later = product.slice(dim, span, size) * product.slice(dim, 0, size - span);
    product = apply<B>(op::SliceAssign{{dim, span}}, product, later);
  }
  return Tensor<B, Rank, Kind>(product.cast(dtype));
}

/// `torch.sort(stable=True)`: values and indices in the shape of `x`, with NaN as the greatest value. The options are
/// as in `sort(x, {.dim = 0, .descending = true})`.
template <class B, std::size_t Rank, class Kind>
WithIndices<B, Rank, Kind> sort(Tensor<B, Rank, Kind> x, const op::Sort& options = {}) {
  return WithIndices<B, Rank, Kind>::from(call_untyped<B>(options, std::move(x)));
}

/// `torch.argsort`: the indices that `sort` gives.
template <class B, std::size_t Rank, class Kind>
Tensor<B, Rank, Int> argsort(Tensor<B, Rank, Kind> x, const op::Sort& options = {}) {
  return sort(std::move(x), options).indices;
}

/// The options of `topk`.
struct TopKOptions {
  static constexpr std::string_view type_name = "TopKOptions";
  std::int64_t dim = -1;  ///< The axis to pick along.
  bool largest = true;    ///< Whether to pick the largest values or the smallest.
};

/// `torch.topk`: the `k` largest or smallest values along `dim`, sorted, and their indices. Ties keep their order.
template <class B, std::size_t Rank, class Kind>
WithIndices<B, Rank, Kind> topk(Tensor<B, Rank, Kind> x, SizeOf<B> k, const TopKOptions& options = {}) {
  return WithIndices<B, Rank, Kind>::from(call_untyped<B>(op::TopK{k, options.dim, options.largest}, std::move(x)));
}

}  // namespace kiln
