#pragma once

#include "kiln/tensor/tensor.hpp"

/// Shapes and slices. A list in braces fixes the result's rank: `reshape(x, {2, -1})`.
namespace kiln {

/// A braced list of integers whose length is deduced, which only a built-in array allows.
template <std::size_t N>
using IntList = std::int64_t[N];
/// The same for sizes, which may be open. With `SizeOf<B>` as the element, Clang would refuse an `int` in the list.
template <std::size_t N>
using SizeList = SymInt[N];

namespace detail {

/// The sizes as `B` takes them: fixed, unless it records open ones.
template <class B>
Dims sizes_on(std::span<const SymInt> sizes) {
  Dims dims;
  for (const SymInt size : sizes) dims.push_back(SizeOf<B>(size));
  return dims;
}

}  // namespace detail

/// `torch.reshape`: the same elements in `shape`. One size may be -1, and is then inferred.
template <class B, std::size_t Rank, class Kind, std::size_t N>
Tensor<B, N, Kind> reshape(Tensor<B, Rank, Kind> x, const SizeList<N>& shape) {
  return call<Tensor<B, N, Kind>>(op::Reshape{detail::sizes_on<B>(shape)}, std::move(x));
}

/// `Tensor.reshape_as`: `reshape(x, y.shape())`.
template <class B, std::size_t Rank, class Kind, std::size_t N>
Tensor<B, N, Kind> reshape(Tensor<B, Rank, Kind> x, const ShapeOfRank<N>& shape) {
  return call<Tensor<B, N, Kind>>(op::Reshape{shape.dims()}, std::move(x));
}

/// `torch.reshape` to a `Shape` that was computed, or to rank 0: `reshape<2>(x, shape)`.
template <std::size_t N, class B, std::size_t Rank, class Kind>
Tensor<B, N, Kind> reshape(Tensor<B, Rank, Kind> x, const Shape& shape) {
  return call<Tensor<B, N, Kind>>(op::Reshape{shape.dims()}, std::move(x));
}

/// `torch.flatten(x, Start)`: merges the axes from `Start` on. By default the batch axis stays, as in
/// `torch.nn.Flatten`.
template <std::size_t Start = 1, class B, std::size_t Rank, class Kind>
Tensor<B, Start + 1, Kind> flatten(Tensor<B, Rank, Kind> x) {
  static_assert(Start < Rank, "flatten needs an axis to start from; flatten<0> merges all axes");
  return call<Tensor<B, Start + 1, Kind>>(op::Flatten{Start}, std::move(x));
}

/// `torch.squeeze`: removes axis `dim`, which must have size 1.
template <class B, std::size_t Rank, class Kind>
Tensor<B, Rank - 1, Kind> squeeze(Tensor<B, Rank, Kind> x, std::int64_t dim) {
  return call<Tensor<B, Rank - 1, Kind>>(op::Squeeze{dim}, std::move(x));
}

/// `torch.unsqueeze`: inserts an axis of size 1 at `dim`.
template <class B, std::size_t Rank, class Kind>
Tensor<B, Rank + 1, Kind> unsqueeze(Tensor<B, Rank, Kind> x, std::int64_t dim) {
  return call<Tensor<B, Rank + 1, Kind>>(op::Unsqueeze{dim}, std::move(x));
}

/// `torch.permute`: axis i of the result is axis `dims[i]` of `x`.
template <class B, std::size_t Rank, class Kind>
Tensor<B, Rank, Kind> permute(Tensor<B, Rank, Kind> x, const IntList<Rank>& dims) {
  return call<Tensor<B, Rank, Kind>>(op::Permute{Dims(dims)}, std::move(x));
}

/// `torch.transpose`: swaps axes `a` and `b`, by default the last two.
template <class B, std::size_t Rank, class Kind>
Tensor<B, Rank, Kind> transpose(Tensor<B, Rank, Kind> x, std::int64_t a = -2, std::int64_t b = -1) {
  const op::Permute swap = op::Permute::swapping(x.shape(), a, b);
  return call<Tensor<B, Rank, Kind>>(swap, std::move(x));
}

/// `Tensor.expand`: broadcasts axes of size 1 to `shape` without a copy. A size of -1 keeps the axis as it is.
template <class B, std::size_t Rank, class Kind, std::size_t N>
Tensor<B, N, Kind> expand(Tensor<B, Rank, Kind> x, const SizeList<N>& shape) {
  return call<Tensor<B, N, Kind>>(op::Expand{detail::sizes_on<B>(shape)}, std::move(x));
}

/// `Tensor.expand_as`: `expand(x, y.shape())`.
template <class B, std::size_t Rank, class Kind, std::size_t N>
Tensor<B, N, Kind> expand(Tensor<B, Rank, Kind> x, const ShapeOfRank<N>& shape) {
  return call<Tensor<B, N, Kind>>(op::Expand{shape.dims()}, std::move(x));
}

/// Python's `start:stop:step` along `dim`.
template <class B, std::size_t Rank, class Kind>
Tensor<B, Rank, Kind> slice(Tensor<B, Rank, Kind> x, std::int64_t dim, SizeOf<B> start, SizeOf<B> stop = INT64_MAX,
                            SizeOf<B> step = 1) {
  return call<Tensor<B, Rank, Kind>>(op::Slice{dim, start, stop, step}, std::move(x));
}

/// `torch.select`: entry `index` of `dim`, without that axis. A negative index counts from the end.
template <class B, std::size_t Rank, class Kind>
Tensor<B, Rank - 1, Kind> select(Tensor<B, Rank, Kind> x, std::int64_t dim, SizeOf<B> index) {
  const std::int64_t size =
      detail::in_context("select", [&] { return detail::MetaOf<B>{}(x.primitive()).shape.size(dim); });
  const std::int64_t example = SymInt(index).example();
  detail::require(example >= -size && example < size, "select: dim {} of {} has no entry {}", dim, x.shape(), index);
  if (index == -1) return squeeze(slice(std::move(x), dim, -1), dim);
  return squeeze(slice(std::move(x), dim, index, index + 1), dim);
}

/// `torch.slice_scatter`: `x` with a slice replaced, as in `slice_assign(x, {.dim = 1, .start = 2, .stop = 4},
/// values)`.
template <class B, std::size_t Rank, class Kind>
Tensor<B, Rank, Kind> slice_assign(Tensor<B, Rank, Kind> x, const op::Slice& range, Tensor<B, Rank, Kind> values) {
  return call<Tensor<B, Rank, Kind>>(op::SliceAssign{range}, std::move(x), std::move(values));
}

/// `torch.cat`: joins `parts` along `dim`. Their other sizes must match.
template <class B, std::size_t Rank, class Kind>
Tensor<B, Rank, Kind> concat(std::vector<Tensor<B, Rank, Kind>> parts, std::int64_t dim = 0) {
  return call<Tensor<B, Rank, Kind>>(op::Concat{dim}, std::move(parts));
}

/// `torch.cat` of a braced list: `concat({a, b}, 1)`.
template <class B, std::size_t Rank, class Kind>
Tensor<B, Rank, Kind> concat(std::initializer_list<Tensor<B, Rank, Kind>> parts, std::int64_t dim = 0) {
  return concat(std::vector(parts), dim);
}

/// `torch.stack`: joins `parts` of one shape along a new axis at `dim`.
template <class B, std::size_t Rank, class Kind>
Tensor<B, Rank + 1, Kind> stack(const std::vector<Tensor<B, Rank, Kind>>& parts, std::int64_t dim = 0) {
  std::vector<Tensor<B, Rank + 1, Kind>> layers;
  layers.reserve(parts.size());
  return detail::in_context("stack", [&] {
    for (const auto& part : parts) layers.push_back(unsqueeze(part, dim));
    return concat(std::move(layers), dim);
  });
}

/// `torch.stack` of a braced list: `stack({a, b}, 1)`.
template <class B, std::size_t Rank, class Kind>
Tensor<B, Rank + 1, Kind> stack(std::initializer_list<Tensor<B, Rank, Kind>> parts, std::int64_t dim = 0) {
  return stack(std::vector(parts), dim);
}

namespace detail {
/// The slices of the given sizes, which must fill `dim`.
std::vector<op::Slice> split_ranges(const Shape& shape, std::int64_t dim, const std::vector<SymInt>& sizes);
std::vector<SymInt> split_sizes(const Shape& shape, std::int64_t dim, SymInt size);

template <class B, std::size_t Rank, class Kind>
std::vector<Tensor<B, Rank, Kind>> split_into(const Tensor<B, Rank, Kind>& x, const std::vector<SymInt>& sizes,
                                              std::int64_t dim) {
  std::vector<Tensor<B, Rank, Kind>> parts;
  for (const op::Slice& range : split_ranges(x.shape(), dim, sizes))
    parts.push_back(call<Tensor<B, Rank, Kind>>(range, x));
  return parts;
}
}  // namespace detail

/// `torch.split`: parts of the given `sizes` along `dim`, which must add up to its size.
template <class B, std::size_t Rank, class Kind>
std::vector<Tensor<B, Rank, Kind>> split(const Tensor<B, Rank, Kind>& x, const std::vector<std::int64_t>& sizes,
                                         std::int64_t dim = 0) {
  return detail::split_into(x, {sizes.begin(), sizes.end()}, dim);
}

/// The same for a list in braces, whose sizes may be open.
template <class B, std::size_t Rank, class Kind>
std::vector<Tensor<B, Rank, Kind>> split(const Tensor<B, Rank, Kind>& x, std::initializer_list<SizeOf<B>> sizes,
                                         std::int64_t dim = 0) {
  return detail::split_into(x, {sizes.begin(), sizes.end()}, dim);
}

/// `torch.split`: parts of `size` entries along `dim`; the last may be smaller.
template <class B, std::size_t Rank, class Kind>
std::vector<Tensor<B, Rank, Kind>> split(const Tensor<B, Rank, Kind>& x, detail::SizeLike auto size,
                                         std::int64_t dim = 0) {
  return detail::split_into(x, detail::split_sizes(x.shape(), dim, size), dim);
}

/// `torch.flip`: reverses one axis.
template <class B, std::size_t Rank, class Kind>
Tensor<B, Rank, Kind> flip(Tensor<B, Rank, Kind> x, std::int64_t dim) {
  return call<Tensor<B, Rank, Kind>>(op::Flip{dim}, std::move(x));
}

}  // namespace kiln
