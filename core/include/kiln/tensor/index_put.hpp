#pragma once

#include "kiln/tensor/index.hpp"
#include "kiln/tensor/scatter.hpp"

/// Indexing several axes at once by tensors, as in Python's `x[i, :, j]`.
namespace kiln {

namespace detail {

/// As in PyTorch, the values may have more axes than what they replace, if those in front have size 1.
template <class B>
Value<B> broadcast_for_writing(Value<B> values, const Shape& replaced) {
  const Shape given = values.shape();
  while (values.rank() > replaced.rank()) {
    require(values.size(0) == 1, "the values {} do not fit the {} that they replace", given, replaced);
    values = values.squeeze(0);
  }
  return values.expand(replaced);
}

/// The axes that have indices are brought together and merged, so that one number names each slice.
template <class B>
class Indexing {
 public:
  /// For each of the first axes: integers, nothing for all of it, or a mask, which takes as many axes as it has.
  using Indices = std::vector<std::optional<Value<B>>>;

  Indexing(const Shape& shape, const Indices& given) {
    const Indices indices = without_masks(shape, given);
    require(indices.size() <= shape.rank(), "there are {} indices for {}", indices.size(), shape);
    Dims indexed;
    Dims others;
    for (std::size_t axis = 0; axis < shape.rank(); ++axis)
      (axis < indices.size() && indices[axis] ? indexed : others).push_back(axis);
    require(!indexed.empty(), "there is no index");
    // As in NumPy, the indices' axes come first if another axis lies between them.
    const bool are_adjacent = indexed[indexed.size() - 1] - indexed[0] + 1 == std::ssize(indexed);
    dim_ = are_adjacent ? indexed[0] : 0;
    const std::span<const std::int64_t> rest(others.begin(), others.end());
    order_ = Dims(rest.first(axis())) + indexed + Dims(rest.subspan(axis()));
    arranged_ = op::Permute{order_}.infer({shape}).shape;
    indexed_axes_ = indexed.size();
    for (const std::int64_t dim : indexed) {
      const SymInt size = shape.sym_size(dim);
      Value<B> index = from_front(indices[dim]->cast(DType::i64), size);
      // Once they are merged, an index that is too large would name another slice. Looking it up checks it.
      if (indexed_axes_ > 1) index = Value<B>::arange(0, size, index.device()).index_select(0, index);
      slices_ = dim == indexed[0] ? index : slices_ * size + index;
    }
  }

  Value<B> read(const Value<B>& x) const { return merged(x).index_select(dim_, slices_); }

  /// `values` broadcast to what `read` gives.
  Value<B> write(const Value<B>& x, Value<B> values, bool accumulates, GradientTo gradient) const {
    if (x.dtype() == DType::boolean)
      return write(x.cast(DType::i32), values.cast(DType::i32), accumulates, gradient).cast(DType::boolean);
    Value<B> target = merged(x);
    const Shape shape = op::IndexSelect{dim_}.infer(target.meta(), slices_.meta()).shape;
    const Value<B> slices = slices_.reshape({slices_.numel()});
    values = broadcast_for_writing(values, shape).reshape(target.shape().with(axis(), slices.numel()));
    if (!accumulates) {
      const auto along = [&](const Value<B>& mask) { return mask.per_channel(target.rank() - axis() + 1); };
      values = last_values(values, along(is_last_use(slices, 0)), gradient);
      target = where(along(hits_of({target.size(dim_)}, 0, slices) > 0), 0, target);
    }
    return permute(std::move(target).index_add(dim_, slices, values).reshape(arranged_),
                   op::Permute{order_}.inverse().dims);
  }

 private:
  std::size_t axis() const { return static_cast<std::size_t>(dim_); }

  Value<B> merged(const Value<B>& x) const {
    const std::size_t end = axis() + indexed_axes_;
    const Shape slices{arranged_.before(end).from(axis()).sym_numel()};
    return permute(x, order_).reshape(arranged_.before(axis()) + slices + arranged_.from(end));
  }

  static Indices without_masks(const Shape& shape, const Indices& given) {
    Indices indices;
    for (const std::optional<Value<B>>& index : given) {
      require(!index || !is_float(index->dtype()), "an index is an integer or a bool, and no float");
      if (!index || (index->dtype() != DType::boolean && index->dtype() != DType::u8)) {
        indices.push_back(index);
        continue;
      }
      const std::size_t end = indices.size() + index->rank();
      require(index->rank() > 0 && end <= shape.rank() && shape.before(end).from(indices.size()) == index->shape(),
              "the mask {} does not fit {} from dim {} on", index->shape(), shape, indices.size());
      const auto places = Value<B>::from(coordinates_of_true(B::read(*index).cast(DType::boolean)), index->device());
      for (std::int64_t dim = 0; dim < index->ndim(); ++dim) indices.push_back(select(places, 1, dim));
    }
    return indices;
  }

  std::int64_t dim_ = 0;
  std::size_t indexed_axes_ = 0;
  Dims order_;
  Shape arranged_;
  Value<B> slices_;
};

}  // namespace detail

/// `Tensor.index_put`, which is Python's `x[i, j] = values`: `index_put(x, {i, j}, values)`. The indices are for the
/// first axes and broadcast, and `values` broadcasts to what they select. If they repeat, the last value wins, or with
/// `accumulate` all are added to `x`.
template <class B, std::size_t Rank, class Kind, std::size_t IndexRank, std::size_t N, std::size_t ValueRank>
Tensor<B, Rank, Kind> index_put(const Tensor<B, Rank, Kind>& x, const Tensor<B, IndexRank, Int> (&indices)[N],
                                const Tensor<B, ValueRank, Kind>& values, bool accumulate = false) {
  static_assert(N <= Rank, "wrong rank: index_put takes at most one index for each axis");
  using Indexing = detail::Indexing<detail::Checked<B>>;
  typename Indexing::Indices all;
  for (const Tensor<B, IndexRank, Int>& index : indices) all.emplace_back(detail::checked(index).cast(DType::i64));
  return detail::result_of<Tensor<B, Rank, Kind>>("index_put", [&] {
    return Indexing(x.shape(), all)
        .write(detail::checked(x), detail::checked(values), accumulate, detail::GradientTo::last_value);
  });
}

}  // namespace kiln
