#pragma once

#include "kiln/ops/op.hpp"

/// Ops that read or add to elements by i64 indices, which may be negative only where `from_end` is set.
namespace kiln::op {

/// `torch.gather`. For `dim = 1`, `y[i][j][k] = x[i][indices[i][j][k]][k]`, so `y` has the shape of `indices`.
struct Gather {
  static constexpr std::string_view name = "gather";
  static constexpr Gradient gradient = Gradient::rule;
  static constexpr std::size_t index_operand = 1;
  std::int64_t dim = 0;   ///< The axis; negative counts from the end.
  bool from_end = false;  ///< Whether negative indices count from the end.

  TensorMeta infer(const TensorMeta& x, const TensorMeta& indices) const;
  IndexRange index_range(const TensorMeta& x) const { return {name, "index", x.shape.size(dim), {}, from_end}; }
};

/// `torch.scatter_add`: adds `values`, which has the shape of `indices`, to the elements that `Gather` would read.
struct ScatterAdd {
  static constexpr std::string_view name = "scatter_add";
  static constexpr Gradient gradient = Gradient::rule;
  static constexpr std::size_t index_operand = 1;
  std::int64_t dim = 0;   ///< The axis; negative counts from the end.
  bool from_end = false;  ///< Whether negative indices count from the end.

  TensorMeta infer(const TensorMeta& x, const TensorMeta& indices, const TensorMeta& values) const;
  IndexRange index_range(const TensorMeta& x) const { return {name, "index", x.shape.size(dim), {}, from_end}; }
};

/// `torch.index_select`, for `indices` of any rank: in the result's shape, their axes replace axis `dim`.
struct IndexSelect {
  static constexpr std::string_view name = "index_select";
  static constexpr Gradient gradient = Gradient::rule;
  static constexpr std::size_t index_operand = 1;
  std::int64_t dim = 0;   ///< The axis; negative counts from the end.
  bool from_end = false;  ///< Whether negative indices count from the end.

  TensorMeta infer(const TensorMeta& x, const TensorMeta& indices) const;
  IndexRange index_range(const TensorMeta& x) const { return {name, "index", x.shape.size(dim), {}, from_end}; }

  template <class B>
  Result<B, IndexSelect> decompose(const Value<B>& x, const Value<B>& indices) const {
    return x.gather(dim, spread(indices, x.shape())).reshape(infer(x.meta(), indices.meta()).shape);
  }

  /// `indices` repeated over the other axes of `shape`, as `Gather` and `ScatterAdd` take them.
  template <class B>
  Value<B> spread(const Value<B>& indices, const Shape& shape) const {
    const std::size_t axis = shape.axis(dim);
    const SymInt count = indices.numel();
    return indices.reshape(Shape(Dims::filled(shape.rank(), 1)).with(axis, count)).expand(shape.with(axis, count));
  }
};

/// `torch.index_add`: adds `values` to the slices that `IndexSelect` would read.
struct IndexAdd {
  static constexpr std::string_view name = "index_add";
  static constexpr Gradient gradient = Gradient::rule;
  static constexpr std::size_t index_operand = 1;
  std::int64_t dim = 0;   ///< The axis; negative counts from the end.
  bool from_end = false;  ///< Whether negative indices count from the end.

  TensorMeta infer(const TensorMeta& x, const TensorMeta& indices, const TensorMeta& values) const;
  IndexRange index_range(const TensorMeta& x) const { return {name, "index", x.shape.size(dim), {}, from_end}; }

  template <class B>
  Result<B, IndexAdd> decompose(Value<B> x, const Value<B>& indices, const Value<B>& values) const {
    const Value<B> index = IndexSelect{dim}.spread(indices, x.shape());
    return std::move(x).scatter_add(dim, index, values.reshape(index.shape()));
  }
};

/// `F.one_hot`: `labels` [...] give i64 [..., classes], which is 1 at the label and 0 elsewhere.
struct OneHot {
  static constexpr std::string_view name = "one_hot";
  static constexpr Gradient gradient = Gradient::none;
  static constexpr std::size_t index_operand = 0;
  SymInt classes = 0;  ///< The number of classes.

  TensorMeta infer(const TensorMeta& labels) const;
  IndexRange index_range(const TensorMeta&) const { return {name, "label", classes.example()}; }

  template <class B>
  Result<B, OneHot> decompose(const Value<B>& labels) const {
    const Value<B> index = labels.unsqueeze(-1);
    return Value<B>::full(infer(labels.meta()), 0).scatter_add(-1, index, Value<B>::full(index.meta(), 1));
  }
};

}  // namespace kiln::op
