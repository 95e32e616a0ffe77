#pragma once

#include "kiln/autodiff/decorator.hpp"
#include "kiln/nn/convert.hpp"

/// The derivatives of a function, on any backend. Each calls `function(x, others...)` under one more `Autodiff`, so
/// the function is a generic lambda, and gets the tensors and models that it uses as `others`, not as captures. On an
/// `Autodiff` backend the results have gradients in turn, by `x` and by all of those.
namespace kiln {

namespace detail::autodiff {

/// A constant to one more `Autodiff`.
template <class T>
decltype(auto) lifted(const T& argument) {
  if constexpr (AnyTensor<T>) {
    return []<class B, std::size_t Rank, class Kind>(const Tensor<B, Rank, Kind>& x) {
      return Tensor<Autodiff<B>, Rank, Kind>::from_inner(x);
    }(argument);
  } else if constexpr (nn::Model<T>) {
    return outer(argument);
  } else {
    return argument;
  }
}

/// One call of a function, with the graph from its input to its output.
template <class B, std::size_t InputRank, std::size_t OutputRank>
struct Linearized {
  Tensor<Autodiff<B>, InputRank> input;
  Tensor<Autodiff<B>, OutputRank> output;

  /// Zeros if the output does not depend on the input.
  Tensor<B, InputRank> pull_back(const Tensor<B, OutputRank>& seed, BackwardOptions how = {}) const {
    require(seed.meta() == output.meta(), "the vector is {}, but the function gives {}", seed.meta(), output.meta());
    const auto gradient = output.is_tracked() ? output.backward(seed, how).find(input) : std::nullopt;
    return gradient ? *gradient : zeros_like(input.inner());
  }
};

template <class B, std::size_t Rank>
auto linearize(const auto& function, const Tensor<B, Rank>& x, const auto&... others) {
  const Tensor<Autodiff<B>, Rank> input = lifted(x).require_grad();
  static_assert(std::is_invocable_v<decltype(function), decltype(input), decltype(lifted(others))...>,
                "the function is called under one more Autodiff, so it captures no tensor or model, and has a "
                "`const auto&` for x and for each argument after it");
  const auto output = function(input, lifted(others)...);
  static_assert(std::is_convertible_v<decltype(output), Tensor<Autodiff<B>, output.rank>>,
                "the function must return one Float tensor on the backend of its arguments");
  return Linearized<B, Rank, output.rank>{input, output};
}

}  // namespace detail::autodiff

/// A function's output, and a derivative of it.
template <class B, std::size_t OutputRank, std::size_t Rank>
struct WithDerivative {
  Tensor<B, OutputRank> output;  ///< `function(x, others...)`.
  Tensor<B, Rank> derivative;    ///< In the shape of `x`, or from `jvp` in that of the output.
};

/// `torch.autograd.functional.vjp`: the gradient of `sum(output * v)` by `x`. `v` has the shape of the output.
template <class B, std::size_t Rank, std::size_t OutputRank>
WithDerivative<B, OutputRank, Rank> vjp(const auto& function, const Tensor<B, Rank>& x, const Tensor<B, OutputRank>& v,
                                        const auto&... others) {
  const auto call = detail::autodiff::linearize(function, x, others...);
  static_assert(call.output.rank == OutputRank, "wrong rank: the v of vjp has the shape of the function's output");
  return {call.output.inner(), detail::in_context("vjp", [&] { return call.pull_back(v); })};
}

/// `jax.value_and_grad`: a function's one number, and its gradient by `x`.
template <class B, std::size_t Rank>
WithDerivative<B, 0, Rank> value_and_grad(const auto& function, const Tensor<B, Rank>& x, const auto&... others) {
  const auto call = detail::autodiff::linearize(function, x, others...);
  static_assert(call.output.rank == 0, "grad takes a function that gives one number; sum its output, or use jacobian");
  return {call.output.inner(), call.pull_back(ones_like(call.output.inner()))};
}

/// `torch.func.grad(function)(x, others...)`: the gradient by `x` of a function that gives one number.
template <class B, std::size_t Rank>
Tensor<B, Rank> grad(const auto& function, const Tensor<B, Rank>& x, const auto&... others) {
  return value_and_grad(function, x, others...).derivative;
}

/// `torch.autograd.functional.jvp`: the derivative of the output in the direction `v`, which has the shape of `x`.
template <class B, std::size_t Rank>
auto jvp(const auto& function, const Tensor<B, Rank>& x, const Tensor<B, Rank>& v, const auto&... others) {
  using detail::autodiff::lifted;
  detail::require(v.meta() == x.meta(), "jvp: the direction is {}, but x is {}", v.meta(), x.meta());
  const auto call = detail::autodiff::linearize(function, lifted(x), lifted(others)...);
  constexpr std::size_t output_rank = call.output.rank;
  const Tensor<B, output_rank> output = call.output.inner().inner();
  // A backward pass is linear in its seed, so its own backward pass multiplies by the Jacobian from the other side.
  const auto pull_back = [&](const auto& seed) { return call.pull_back(seed); };
  return WithDerivative<B, output_rank, output_rank>{output, vjp(pull_back, zeros_like(output), v).derivative};
}

/// `torch.autograd.functional.jacobian`: the derivative of each element of the output by each of `x`, as
/// [output's axes..., x's axes...]. It takes one backward pass for each element of the output.
template <class B, std::size_t Rank>
auto jacobian(const auto& function, const Tensor<B, Rank>& x, const auto&... others) {
  const auto call = detail::autodiff::linearize(function, x, others...);
  using Seed = Tensor<B, call.output.rank>;
  using Jacobian = Tensor<B, Seed::rank + Rank>;
  const TensorMeta output = call.output.meta();
  const Shape shape = output.shape + x.shape();
  if (shape.numel() == 0) return Jacobian::zeros(shape, x.options());
  const auto places = Value<B>::arange(0, output.shape.numel(), output.device).reshape(output.shape);
  std::vector<Value<B>> rows;
  for (std::int64_t place = 0; place < output.shape.numel(); ++place) {
    const Value<B> row = call.pull_back(Seed((places == place).cast(output.dtype)), {.keep_graph = true}).primitive();
    rows.push_back(row.reshape({row.numel()}));
  }
  return Jacobian(Value<B>::concat(rows, 0).reshape(shape));
}

/// `torch.autograd.functional.hessian`: the second derivatives of a function that gives one number, as
/// [x's axes..., x's axes...].
template <class B, std::size_t Rank>
Tensor<B, 2 * Rank> hessian(const auto& function, const Tensor<B, Rank>& x, const auto&... others) {
  return jacobian([&](const auto&... arguments) { return kiln::grad(function, arguments...); }, x, others...);
}

}  // namespace kiln
