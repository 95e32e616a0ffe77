#pragma once

#include "kiln/base/memory_view.hpp"
#include "kiln/tensor/tensor.hpp"

/// Tensors over the caller's memory, and the reverse. Nothing is copied.
namespace kiln {

namespace detail {
inline MemoryView view_of_floats(std::span<const float> values, const Shape& shape) {
  require(std::cmp_equal(values.size(), shape.numel()), "from_memory: {} values do not fill the shape {}",
          values.size(), shape);
  return {.data = values.data(), .meta = {shape}};
}
}  // namespace detail

/// `torch.from_blob`. Kiln never writes to the memory. An op sees the values that it has when the op is called, and a
/// backward pass those that it has then.
template <Backend B, std::size_t Rank, class Kind = Float>
Tensor<B, Rank, Kind> from_memory(MemoryView view) {
  if constexpr (AutodiffBackend<B>)
    return Tensor<B, Rank, Kind>::from_inner(from_memory<typename B::Inner, Rank, Kind>(std::move(view)));
  else
    return Tensor<B, Rank, Kind>(B::borrow(detail::checked(std::move(view))));
}

/// The same for floats in row-major order on the host. They must outlive the tensor and its views.
template <Backend B, std::size_t Rank>
Tensor<B, Rank> from_memory(std::span<const float> values, const Sizes<Rank>& sizes) {
  return from_memory<B, Rank>(detail::view_of_floats(values, sizes.shape));
}

/// A temporary container would not outlive the tensor, so the tensor takes it over.
template <Backend B, std::size_t Rank, std::ranges::contiguous_range Floats>
  requires(!std::ranges::borrowed_range<Floats>)
Tensor<B, Rank> from_memory(Floats&& values, const Sizes<Rank>& sizes) {
  const auto owner = std::make_shared<const std::remove_const_t<Floats>>(std::forward<Floats>(values));
  MemoryView view = detail::view_of_floats(*owner, sizes.shape);
  view.owner = owner;
  return from_memory<B, Rank>(std::move(view));
}

/// Where the elements of `x` are, once they have been computed. They need not be in row-major order, and other tensors
/// may share them.
template <class B, std::size_t Rank, class Kind>
MemoryView memory_of(const Tensor<B, Rank, Kind>& x) {
  if constexpr (AutodiffBackend<B>)
    return memory_of(x.inner());
  else
    return B::lend(x.primitive());
}

}  // namespace kiln
