#pragma once

#include "kiln/ops/value.hpp"

namespace kiln {

/// `B` has a kernel for each of the 21 ops that have no decomposition.
template <class B>
concept HasRequiredOps =
    Implements<B, op::Constant> && Implements<B, op::Full> && Implements<B, op::Cast> && Implements<B, op::Unary> &&
    Implements<B, op::Binary> && Implements<B, op::Compare> && Implements<B, op::Where> && Implements<B, op::Reduce> &&
    Implements<B, op::ArgReduce> && Implements<B, op::Cumsum> && Implements<B, op::Sort> &&
    Implements<B, op::Reshape> && Implements<B, op::Permute> && Implements<B, op::Expand> && Implements<B, op::Slice> &&
    Implements<B, op::SliceAssign> && Implements<B, op::Concat> && Implements<B, op::Flip> &&
    Implements<B, op::Gather> && Implements<B, op::ScatterAdd> && Implements<B, op::MatrixProduct>;

/// What a backend provides: a `Primitive` handle type, `name`, `meta`, `read`, `sync`, and an overload of `run` for
/// each required op and any others.
template <class B>
concept Backend = std::semiregular<Primitive<B>> && requires(const Primitive<B>& x, Device device) {
  { B::name } -> std::convertible_to<std::string_view>;
  { B::meta(x) } -> std::convertible_to<TensorMeta>;
  { B::read(x) } -> std::same_as<TensorData>;
  B::sync(device);
} && HasRequiredOps<B>;

/// A base for a backend whose conv and pool kernels are class templates over the number of spatial axes.
template <template <std::size_t> class... Kernels>
struct KernelsPerRank : Kernels<1>..., Kernels<2>..., Kernels<3>... {
  using Kernels<1>::run...;
  using Kernels<2>::run...;
  using Kernels<3>::run...;
};

template <class B>
class Gradients;

template <Backend B>
struct Autodiff;

/// A backend that records gradients on top of `B::Inner`.
template <class B>
concept AutodiffBackend = Backend<B> && Backend<typename B::Inner> &&
                          requires(const Primitive<B>& x, Primitive<typename B::Inner> inner, bool keep_graph) {
                            { B::from_inner(inner) } -> std::same_as<Primitive<B>>;
                            { B::inner(x) } -> std::same_as<Primitive<typename B::Inner>>;
                            { B::require_grad(x) } -> std::same_as<Primitive<B>>;
                            { B::is_tracked(x) } -> std::same_as<bool>;
                            // Unique among all leaves ever made, and 0 for what is not a leaf.
                            { B::leaf_id(x) } -> std::same_as<std::uint64_t>;
                            { B::backward(x, inner, keep_graph) } -> std::same_as<Gradients<B>>;
                          };

}  // namespace kiln
