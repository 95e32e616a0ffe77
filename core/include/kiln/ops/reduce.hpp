#pragma once

#include <limits>

#include "kiln/ops/op.hpp"

namespace kiln {

/// The reductions of `op::Reduce`.
enum class ReduceKind : std::uint8_t { sum, mean, max, min };
constexpr auto names_of(ReduceKind) { return names("sum", "mean", "max", "min"); }

/// The reductions of `op::ArgReduce`.
enum class ArgKind : std::uint8_t { argmax, argmin };
constexpr auto names_of(ArgKind) { return names("argmax", "argmin"); }

namespace detail {
/// `shape` with size 1 on the axes in `dims`, or on all if there are none.
Shape reduced_shape(const Shape& shape, const Dims& dims);
/// How many elements go into each result.
SymInt reduced_count(const Shape& shape, const Dims& dims);
}  // namespace detail

namespace op {

/// `torch.sum`, `mean`, `amax` or `amin`. Integers and bools sum to i64.
struct Reduce {
  static constexpr std::string_view name = "reduce";
  static constexpr Gradient gradient = Gradient::rule;
  static constexpr bool named_by_kind = true;
  ReduceKind kind = ReduceKind::sum;  ///< Which reduction.
  Dims dims = {};                     ///< The axes to reduce; empty for all.
  bool keepdim = false;               ///< Whether reduced axes stay, with size 1.

  TensorMeta infer(const TensorMeta& x) const;
};

/// `torch.argmax` or `argmin`: the i64 index of the first extreme along `dim`. NaN counts as the extreme.
struct ArgReduce {
  static constexpr std::string_view name = "arg_reduce";
  static constexpr Gradient gradient = Gradient::none;
  static constexpr bool named_by_kind = true;
  ArgKind kind = ArgKind::argmax;  ///< Which extreme.
  std::int64_t dim = 0;            ///< The axis; negative counts from the end.
  bool keepdim = false;            ///< Whether reduced axes stay, with size 1.

  TensorMeta infer(const TensorMeta& x) const;
};

/// `torch.var`: the sum of squared deviations, divided by the count minus `correction`.
struct Variance {
  static constexpr std::string_view name = "var";
  static constexpr Gradient gradient = Gradient::decompose;
  Dims dims = {};               ///< The axes to reduce; empty for all.
  bool keepdim = false;         ///< Whether reduced axes stay, with size 1.
  std::int64_t correction = 1;  ///< 1 for the unbiased estimate, 0 for the biased one.

  TensorMeta infer(const TensorMeta& x) const;

  template <class B>
  Result<B, Variance> decompose(const Value<B>& x) const {
    const Value<B> wide = x.widened();
    const Value<B> deviation = wide - wide.mean(dims, true);
    const SymInt freedom = sym_max(0, detail::reduced_count(x.shape(), dims) - correction);
    return ((deviation * deviation).sum(dims, keepdim) / freedom).cast(x.dtype());
  }
};

/// `torch.logsumexp`: `log(sum(exp(x)))`, without overflow.
struct LogSumExp {
  static constexpr std::string_view name = "logsumexp";
  static constexpr Gradient gradient = Gradient::decompose;
  Dims dims = {};        ///< The axes to reduce; empty for all.
  bool keepdim = false;  ///< Whether reduced axes stay, with size 1.

  TensorMeta infer(const TensorMeta& x) const;

  template <class B>
  Result<B, LogSumExp> decompose(const Value<B>& x) const {
    if (x.numel() == 0) return log(x.sum(dims, keepdim));
    const Value<B> wide = x.widened();
    const Value<B> top = wide.detach().max(dims, true);
    const Value<B> shift = where(abs(top) == std::numeric_limits<double>::infinity(), 0, top);
    const Value<B> total = log(exp(wide - shift).sum(dims, true)) + shift;
    return total.reshape(infer(x.meta()).shape).cast(x.dtype());
  }
};

/// `torch.cumsum`: the running sum along `dim`. Integers and bools sum to i64.
struct Cumsum {
  static constexpr std::string_view name = "cumsum";
  static constexpr Gradient gradient = Gradient::rule;
  std::int64_t dim = 0;  ///< The axis; negative counts from the end.

  TensorMeta infer(const TensorMeta& x) const;
};

/// `torch.sort`: the sorted values and their i64 indices. The sort is stable, and NaN is the greatest value.
struct Sort {
  static constexpr std::string_view name = "sort";
  static constexpr Gradient gradient = Gradient::rule;
  std::int64_t dim = -1;    ///< The axis; negative counts from the end.
  bool descending = false;  ///< Whether the greatest comes first.

  std::array<TensorMeta, 2> infer(const TensorMeta& x) const;
};

/// `torch.topk`: the `k` greatest or least values along `dim`, sorted, and their indices. Ties go to the lower index.
struct TopK {
  static constexpr std::string_view name = "topk";
  static constexpr Gradient gradient = Gradient::rule;

  SymInt k = 1;           ///< How many values.
  std::int64_t dim = -1;  ///< The axis; negative counts from the end.
  bool largest = true;    ///< Whether to take the greatest, or the least.

  std::array<TensorMeta, 2> infer(const TensorMeta& x) const;

  template <class B>
  Result<B, TopK> decompose(Primitive<B> x) const {
    const auto [values, indices] = apply<B>(Sort{dim, largest}, std::move(x));
    return {Value<B>(values).slice(dim, 0, k), Value<B>(indices).slice(dim, 0, k)};
  }
};

/// `torch.prod` over `dims`. Integers multiply in i64.
struct Prod {
  static constexpr std::string_view name = "prod";
  static constexpr Gradient gradient = Gradient::decompose;

  Dims dims = {};        ///< The axes to reduce; empty for all.
  bool keepdim = false;  ///< Whether reduced axes stay, with size 1.

  TensorMeta infer(const TensorMeta& x) const;

  // Halves are multiplied until one entry is left. Nothing is divided, so the gradient is right where a factor is 0.
  template <class B>
  Result<B, Prod> decompose(const Value<B>& x) const {
    const TensorMeta result = infer(x.meta());
    Value<B> product = x.widened();
    for (const std::int64_t dim : dims.empty() ? Dims::range(0, x.rank()) : dims) {
      for (std::int64_t size = product.size(dim); size != 1; size = product.size(dim)) {
        if (size % 2 == 1 || size == 0)
          product = product.append(x.shape().axis(dim), 1);
        else
          product = product.slice(dim, 0, size / 2) * product.slice(dim, size / 2, size);
      }
    }
    // Where there was nothing to multiply, this would be a view of memory that the caller may refill.
    if (result.shape.example().numel() == x.shape().example().numel()) product = product * 1;
    return product.reshape(result.shape).cast(result.dtype);
  }
};

}  // namespace op
}  // namespace kiln
