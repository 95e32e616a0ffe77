#pragma once

#include "kiln/tensor/pool.hpp"
#include "kiln/tensor/reduce.hpp"

/// Lets argument-dependent lookup find `sum(x)` and `conv2d(x, w)` without `kiln::`, as it finds `relu(x)`. A braced
/// list cannot be forwarded, so each form that takes one has its own overload.
namespace kiln::detail::lookup {

/// \cond
#define KILN_REDUCTION(name)                                                                       \
  template <class B, std::size_t Rank, class Kind, class... How>                                   \
    requires std::invocable<decltype(kiln::name), Tensor<B, Rank, Kind>, How...>                   \
  auto name(Tensor<B, Rank, Kind> x, How... how) {                                                 \
    return kiln::name(std::move(x), how...);                                                       \
  }                                                                                                \
  template <class B, std::size_t Rank, class Kind, std::size_t N>                                  \
  auto name(Tensor<B, Rank, Kind> x, const IntList<N>& dims, std::same_as<KeepDim> auto... keep) { \
    return kiln::name(std::move(x), dims, keep...);                                                \
  }

#define KILN_CONV(name)                                                                                           \
  template <class B, std::size_t Rank, std::size_t WeightRank>                                                    \
  auto name(Tensor<B, Rank> x, Tensor<B, WeightRank> weight, const decltype(kiln::name)::Options& options = {}) { \
    return kiln::name(std::move(x), std::move(weight), options);                                                  \
  }                                                                                                               \
  template <class B, std::size_t Rank, std::size_t WeightRank>                                                    \
  auto name(Tensor<B, Rank> x, Tensor<B, WeightRank> weight, OptionalTensor<B, 1> bias,                           \
            const decltype(kiln::name)::Options& options = {}) {                                                  \
    return kiln::name(std::move(x), std::move(weight), std::move(bias), options);                                 \
  }

#define KILN_FORWARD(name)                                                           \
  template <class B, std::size_t Rank, class Kind>                                   \
  auto name(Tensor<B, Rank, Kind> x, const decltype(kiln::name)::Options& options) { \
    return kiln::name(std::move(x), options);                                        \
  }

#define KILN_BACKWARD(name)                                                                          \
  template <class B, std::size_t Rank>                                                               \
  auto name(Tensor<B, Rank> x, Tensor<B, Rank> grad, const decltype(kiln::name)::Options& options) { \
    return kiln::name(std::move(x), std::move(grad), options);                                       \
  }                                                                                                  \
  template <class B, std::size_t Rank>                                                               \
  auto name(Tensor<B, Rank> x, Tensor<B, Rank> grad, Tensor<B, Rank, Int> indices,                   \
            const decltype(kiln::name)::Options& options) {                                          \
    return kiln::name(std::move(x), std::move(grad), std::move(indices), options);                   \
  }

#define KILN_EACH_RANK(define, before, after) \
  define(before##1d##after) define(before##2d##after) define(before##3d##after)

KILN_REDUCTION(sum)
KILN_REDUCTION(mean)
KILN_REDUCTION(max)
KILN_REDUCTION(min)
KILN_REDUCTION(var)
KILN_REDUCTION(stddev)
KILN_REDUCTION(population_var)
KILN_REDUCTION(logsumexp)
KILN_REDUCTION(prod)
KILN_REDUCTION(argmax)
KILN_REDUCTION(argmin)
KILN_EACH_RANK(KILN_CONV, conv, )
KILN_EACH_RANK(KILN_CONV, conv_transpose, )
KILN_EACH_RANK(KILN_FORWARD, max_pool, )
KILN_EACH_RANK(KILN_FORWARD, max_pool, _with_indices)
KILN_EACH_RANK(KILN_FORWARD, avg_pool, )
KILN_EACH_RANK(KILN_FORWARD, adaptive_avg_pool, )
KILN_EACH_RANK(KILN_FORWARD, adaptive_max_pool, )
KILN_EACH_RANK(KILN_FORWARD, adaptive_max_pool, _with_indices)
KILN_EACH_RANK(KILN_FORWARD, pad, )
KILN_EACH_RANK(KILN_BACKWARD, max_pool, _with_indices_backward)
KILN_EACH_RANK(KILN_BACKWARD, avg_pool, _backward)
KILN_EACH_RANK(KILN_BACKWARD, adaptive_avg_pool, _backward)
KILN_EACH_RANK(KILN_BACKWARD, adaptive_max_pool, _backward)
KILN_EACH_RANK(KILN_BACKWARD, pad, _backward)

#undef KILN_REDUCTION
#undef KILN_CONV
#undef KILN_FORWARD
#undef KILN_BACKWARD
#undef KILN_EACH_RANK
/// \endcond

}  // namespace kiln::detail::lookup
