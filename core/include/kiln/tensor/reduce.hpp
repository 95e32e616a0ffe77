#pragma once

#include "kiln/tensor/view.hpp"

namespace kiln {

/// Leaves the reduced axes in place with size 1: `sum(x, 1, keepdim)`.
inline constexpr struct KeepDim {
} keepdim;

namespace detail {

/// The ways to name axes, for every reduction: `f(x)`, `f(x, 1)`, `f(x, {0, 2})`, and those with `keepdim`.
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
      // At 0 the root's slope is infinite. As in PyTorch, the gradient there is 0.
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
  /// The flat place in the whole tensor.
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

/// Sums of `Int` and `Bool` tensors are i64.
inline constexpr detail::Reducer<detail::MakeReduce<ReduceKind::sum>> sum{};
inline constexpr detail::Reducer<detail::MakeReduce<ReduceKind::mean>> mean{};
/// Equal extremes share the gradient, as with `torch.amax`.
inline constexpr detail::Reducer<detail::MakeReduce<ReduceKind::max>> max{};
inline constexpr detail::Reducer<detail::MakeReduce<ReduceKind::min>> min{};
/// These divide by the count less 1; `population_var` divides by the count.
inline constexpr detail::Reducer<detail::MakeVariance> var{};
inline constexpr detail::Reducer<detail::MakeDeviation> stddev{};
inline constexpr detail::Reducer<detail::MakeVariance> population_var{{.correction = 0}};
inline constexpr detail::Reducer<detail::MakeLogSumExp> logsumexp{};
/// `torch.prod`, which also takes several axes.
inline constexpr detail::Reducer<detail::MakeProd> prod{};

inline constexpr detail::ArgReducer<ArgKind::argmax> argmax{};
inline constexpr detail::ArgReducer<ArgKind::argmin> argmin{};

/// `dim` and `keepdim` are optional, as for `sum`.
template <class B, std::size_t Rank>
auto any(Tensor<B, Rank, Bool> mask, auto... how) {
  const auto count = sum(std::move(mask), how...);
  return Tensor<B, count.rank, Bool>(Value<B>(count.primitive()) > 0);
}

template <class B, std::size_t Rank>
auto all(Tensor<B, Rank, Bool> mask, auto... how) {
  const auto misses = sum(call<Tensor<B, Rank, Bool>>(op::Unary{UnaryKind::logical_not}, std::move(mask)), how...);
  return Tensor<B, misses.rank, Bool>(Value<B>(misses.primitive()) == 0);
}

template <class B, std::size_t Rank, class Kind>
auto cumsum(Tensor<B, Rank, Kind> x, std::int64_t dim) {
  return call<Tensor<B, Rank, std::conditional_t<std::same_as<Kind, Bool>, Int, Kind>>>(op::Cumsum{dim}, std::move(x));
}

/// `torch.cumprod`: the running product along `dim`. Integers multiply in i64.
template <class B, std::size_t Rank, class Kind>
Tensor<B, Rank, Kind> cumprod(const Tensor<B, Rank, Kind>& x, std::int64_t dim) {
  const DType dtype = detail::in_context("cumprod", [&] { return op::Prod{{dim}}.infer(x.meta()).dtype; });
  Value<B> product = Value<B>(x.primitive()).widened();
  // After each round, an entry is the product of twice as many. Nothing is divided, so a 0 has the right gradient.
  for (std::int64_t span = 1, size = x.size(dim); span < size; span *= 2) {
    const Value<B> later = product.slice(dim, span, size) * product.slice(dim, 0, size - span);
    product = apply<B>(op::SliceAssign{{dim, span}}, product, later);
  }
  return Tensor<B, Rank, Kind>(product.cast(dtype));
}

/// Stable, with NaN as the greatest value: `sort(x, {.dim = 0, .descending = true})`.
template <class B, std::size_t Rank, class Kind>
WithIndices<B, Rank, Kind> sort(Tensor<B, Rank, Kind> x, const op::Sort& options = {}) {
  return WithIndices<B, Rank, Kind>::from(call_untyped<B>(options, std::move(x)));
}

/// `torch.argsort`: the indices that `sort` gives.
template <class B, std::size_t Rank, class Kind>
Tensor<B, Rank, Int> argsort(Tensor<B, Rank, Kind> x, const op::Sort& options = {}) {
  return sort(std::move(x), options).indices;
}

struct TopKOptions {
  static constexpr std::string_view type_name = "TopKOptions";
  std::int64_t dim = -1;
  bool largest = true;
};

/// The `k` extreme values in order. Of equal ones, the earlier comes first.
template <class B, std::size_t Rank, class Kind>
WithIndices<B, Rank, Kind> topk(Tensor<B, Rank, Kind> x, std::int64_t k, const TopKOptions& options = {}) {
  return WithIndices<B, Rank, Kind>::from(call_untyped<B>(op::TopK{k, options.dim, options.largest}, std::move(x)));
}

}  // namespace kiln
