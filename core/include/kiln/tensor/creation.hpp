#pragma once

#include "kiln/tensor/tensor.hpp"

/// Making and converting tensors. `Tensor` itself has `from`, `full`, `zeros`, `ones` and the random ones.
namespace kiln {

namespace detail {
TensorData linspace_data(double first, double last, std::int64_t count);
}  // namespace detail

/// `torch.arange`: `start`, `start + step` and so on, up to but excluding `stop`.
template <Backend B, class Kind = Int>
Tensor<B, 1, Kind> arange(SizeOf<B> start, SizeOf<B> stop, std::int64_t step = 1, const TensorOptions& options = {}) {
  const DType dtype = options.dtype.value_or(dtype_of<typename Kind::Element>);
  return call<Tensor<B, 1, Kind>>(op::Arange{start, stop, step, dtype, options.device});
}

/// `torch.arange`: 0 to `stop - 1`, as [stop].
template <Backend B, class Kind = Int>
Tensor<B, 1, Kind> arange(SizeOf<B> stop) {
  return arange<B, Kind>(0, stop);
}

/// `torch.linspace`: [count] evenly spaced numbers, both ends included.
template <Backend B>
Tensor<B, 1> linspace(double first, double last, std::int64_t count, const TensorOptions& options = {}) {
  return Tensor<B, 1>::from(detail::linspace_data(first, last, count),
                            {options.dtype.value_or(DType::f32), options.device});
}

/// `torch.eye`: the identity matrix [size, size].
template <Backend B>
Tensor<B, 2> eye(SizeOf<B> size, const TensorOptions& options = {}) {
  const Value<B> positions = Value<B>::arange(0, Shape{size}.sym_numel(), options.device);
  return Tensor<B, 2>((positions.unsqueeze(1) == positions).cast(options.dtype.value_or(DType::f32)));
}

/// `torch.randperm`: 0 to `count - 1` in random order, as [count].
template <Backend B>
Tensor<B, 1, Int> randperm(std::int64_t count, const TensorOptions& options = {}) {
  return Tensor<B, 1, Int>::from(next_generator().permutation(count), {count}, options);
}

/// `torch.full_like`: `value` everywhere, with the shape, dtype and device of `x`.
template <class B, std::size_t Rank, class Kind>
Tensor<B, Rank, Kind> full_like(const Tensor<B, Rank, Kind>& x, Scalar value) {
  return call<Tensor<B, Rank, Kind>>(op::FullLike{value}, x);
}

/// `torch.zeros_like`: zeros with the shape, dtype and device of `x`.
auto zeros_like(const AnyTensor auto& x) { return full_like(x, 0); }
/// `torch.ones_like`: ones with the shape, dtype and device of `x`.
auto ones_like(const AnyTensor auto& x) { return full_like(x, 1); }

/// `torch.rand_like`: uniform samples in [0, 1), with the shape, dtype and device of `x`.
template <class B, std::size_t Rank>
Tensor<B, Rank> rand_like(const Tensor<B, Rank>& x) {
  return Tensor<B, Rank>::rand(x.shape(), x.options());
}

/// `torch.randn_like`: standard normal samples, with the shape, dtype and device of `x`.
template <class B, std::size_t Rank>
Tensor<B, Rank> randn_like(const Tensor<B, Rank>& x) {
  return Tensor<B, Rank>::randn(x.shape(), x.options());
}

/// `Tensor.to(dtype)` across kinds: `cast<Int>(x)`. Floats are truncated toward zero, and any nonzero number is true.
template <class To, class B, std::size_t Rank, class Kind>
Tensor<B, Rank, To> cast(Tensor<B, Rank, Kind> x, DType dtype = dtype_of<typename To::Element>) {
  return call<Tensor<B, Rank, To>>(op::Cast{dtype}, std::move(x));
}

/// Copies `x` to another backend through the host, without its autodiff history.
template <Backend To, class B, std::size_t Rank, class Kind>
Tensor<To, Rank, Kind> to_backend(const Tensor<B, Rank, Kind>& x, Device device = default_device()) {
  return Tensor<To, Rank, Kind>::from(x.data(), {.device = device});
}

/// The elements in row-major order, converted to `T`: `to_vector<double>(x)`.
template <Element T>
std::vector<T> to_vector(const AnyTensor auto& x) {
  return x.data().template to_vector<T>();
}

/// `Tensor.item`: the only element, converted to `T`.
template <Element T>
T item(const AnyTensor auto& x) {
  return x.data().template item<T>();
}

}  // namespace kiln
