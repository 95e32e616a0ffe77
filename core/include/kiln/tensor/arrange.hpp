#pragma once

#include "kiln/tensor/view.hpp"

/// Repeating, splitting and rolling, built from the view ops.
namespace kiln {

/// `torch.narrow`: `length` entries of `dim` from `start` on, which must all exist.
template <class B, std::size_t Rank, class Kind>
Tensor<B, Rank, Kind> narrow(const Tensor<B, Rank, Kind>& x, std::int64_t dim, SizeOf<B> start, SizeOf<B> length) {
  const auto size = detail::in_context("narrow", [&] { return x.size(dim); });
  const auto first = start < 0 ? start + size : start;
  detail::require(first >= 0 && length >= 0 && length <= size - first,
                  "narrow: dim {} of {} has no {} entries from {} on", dim, x.shape(), length, start);
  return slice(x, dim, first, first + length);
}

/// `torch.chunk`: at most `chunks` parts of one size along `dim`; the last may be smaller.
template <class B, std::size_t Rank, class Kind>
std::vector<Tensor<B, Rank, Kind>> chunk(const Tensor<B, Rank, Kind>& x, std::int64_t chunks, std::int64_t dim = 0) {
  detail::require(chunks > 0, "chunk: chunks is {}, but must be positive", chunks);
  const auto size = detail::in_context("chunk", [&] { return x.size(dim); });
  return size == 0 ? std::vector(static_cast<std::size_t>(chunks), x) : split(x, (size - 1) / chunks + 1, dim);
}

/// `torch.unbind`: each entry of `dim`, without that axis.
template <class B, std::size_t Rank, class Kind>
std::vector<Tensor<B, Rank - 1, Kind>> unbind(const Tensor<B, Rank, Kind>& x, std::int64_t dim = 0) {
  std::vector<Tensor<B, Rank - 1, Kind>> entries;
  for (const auto& entry : split(x, 1, dim)) entries.push_back(squeeze(entry, dim));
  return entries;
}

/// `torch.roll`: shifts the entries of `dim` by `shift`, wrapping around at the end.
template <class B, std::size_t Rank, class Kind>
Tensor<B, Rank, Kind> roll(const Tensor<B, Rank, Kind>& x, SizeOf<B> shift, std::int64_t dim) {
  const auto size = detail::in_context("roll", [&] { return x.size(dim); });
  if (size == 0) return x;
  const auto cut = (size - shift % size) % size;
  return concat({slice(x, dim, cut), slice(x, dim, 0, cut)}, dim);
}

namespace detail {

/// Tiles `axis`, or with `interleaves` repeats each of its entries in place.
template <class B>
Value<B> repeat_axis(std::string_view op, const Value<B>& x, std::size_t axis, SymInt times, bool interleaves) {
  require(times >= 0, "{}: cannot repeat {} times", op, times);
  if (times.is_identical(1)) return x;
  const Shape shape = x.shape();
  const std::size_t cut = interleaves ? axis + 1 : axis;
  const Shape spread{shape.before(cut).sym_numel(), times, shape.from(cut).sym_numel()};
  return x.reshape(spread.with(1, 1)).expand(spread).reshape(shape.with(axis, shape.dims().sym(axis) * times));
}

template <class B>
std::vector<Value<B>> meshgrid(std::vector<Value<B>> axes) {
  Dims sizes;
  for (const Value<B>& x : axes) sizes.push_back(x.numel());
  for (std::size_t i = 0; i < axes.size(); ++i)
    axes[i] = axes[i].reshape({sizes.sym(i)}).per_channel(axes.size() - i + 1).expand(sizes);
  return axes;
}

/// `repeat_axis` may give a view, which would go on showing memory that the caller refills.
template <class B, std::size_t Rank, class Kind>
Tensor<B, Rank, Kind> copied(const Tensor<B, Rank, Kind>& x) {
  return concat({x}, 0);
}

}  // namespace detail

/// `Tensor.repeat`: tiles `x` by `times[i]` along axis i. A list longer than the rank adds leading axes.
template <class B, std::size_t Rank, class Kind, std::size_t N>
Tensor<B, N, Kind> repeat(const Tensor<B, Rank, Kind>& x, const SizeList<N>& times) {
  static_assert(N >= Rank, "wrong rank: repeat takes a count for each axis");
  Value<B> tiled = Value<B>(x.primitive()).reshape(Shape(Dims::filled(N - Rank, 1)) + x.shape());
  for (std::size_t axis = N; axis-- > 0;)
    tiled = detail::repeat_axis("repeat", tiled, axis, SizeOf<B>(times[axis]), false);
  return detail::copied(Tensor<B, N, Kind>(std::move(tiled)));
}

/// `torch.repeat_interleave`: each entry of `dim`, `times` times in a row.
template <class B, std::size_t Rank, class Kind>
Tensor<B, Rank, Kind> repeat_interleave(const Tensor<B, Rank, Kind>& x, SizeOf<B> times, std::int64_t dim) {
  const std::size_t axis = detail::in_context("repeat_interleave", [&] { return x.shape().axis(dim); });
  return detail::copied(
      Tensor<B, Rank, Kind>(detail::repeat_axis<B>("repeat_interleave", x.primitive(), axis, times, true)));
}

/// `F.pixel_shuffle`: rearranges [N, C * r * r, H, W] to [N, C, H * r, W * r], where r is `factor`.
template <class B, class Kind>
Tensor<B, 4, Kind> pixel_shuffle(const Tensor<B, 4, Kind>& x, std::int64_t factor) {
  detail::require(factor > 0 && x.size(1) % factor == 0 && x.size(1) / factor % factor == 0,
                  "pixel_shuffle: the channels of {} are no multiple of {} squared", x.shape(), factor);
  const std::int64_t channels = x.size(1) / factor / factor;
  const auto blocks = reshape(x, {-1, channels, factor, factor, x.size(2), x.size(3)});
  return reshape(permute(blocks, {0, 1, 4, 2, 5, 3}), {-1, channels, x.size(2) * factor, x.size(3) * factor});
}

/// `torch.meshgrid` with `indexing="ij"`: `const auto [rows, columns] = meshgrid(y, x)`.
template <class B, class Kind, std::same_as<Tensor<B, 1, Kind>>... Others>
auto meshgrid(const Tensor<B, 1, Kind>& first, const Others&... others) {
  constexpr std::size_t count = 1 + sizeof...(Others);
  const std::vector<Value<B>> made = detail::meshgrid<B>({first.primitive(), others.primitive()...});
  std::array<Tensor<B, count, Kind>, count> grids;
  for (std::size_t i = 0; i < count; ++i) grids[i] = detail::copied(Tensor<B, count, Kind>(made[i]));
  return grids;
}

}  // namespace kiln
