#pragma once

#include "kiln/ops/op.hpp"

/// Ops that rearrange elements and compute nothing.
namespace kiln::op {

/// `torch.reshape`: the same elements, in row-major order, in another shape.
struct Reshape {
  static constexpr std::string_view name = "reshape";
  static constexpr Gradient gradient = Gradient::rule;
  Dims shape;  ///< The new sizes. One may be -1, and is then inferred.

  TensorMeta infer(const TensorMeta& x) const;
};

/// `torch.flatten`: merges the axes from `start_dim` to `end_dim`.
struct Flatten {
  static constexpr std::string_view name = "flatten";
  static constexpr Gradient gradient = Gradient::decompose;
  std::int64_t start_dim = 1;  ///< The first axis to merge.
  std::int64_t end_dim = -1;   ///< The last axis to merge.

  TensorMeta infer(const TensorMeta& x) const;

  template <class B>
  Result<B, Flatten> decompose(Value<B> x) const {
    const Shape shape = infer(x.meta()).shape;
    return std::move(x).reshape(shape);
  }
};

/// Removes axis `dim`. Unlike `torch.squeeze`, it throws unless that axis has size 1.
struct Squeeze {
  static constexpr std::string_view name = "squeeze";
  static constexpr Gradient gradient = Gradient::decompose;
  std::int64_t dim = 0;  ///< The axis to remove.

  TensorMeta infer(const TensorMeta& x) const;

  template <class B>
  Result<B, Squeeze> decompose(const Value<B>& x) const {
    return x.reshape(infer(x.meta()).shape);
  }
};

/// `torch.unsqueeze`: inserts an axis of size 1.
struct Unsqueeze {
  static constexpr std::string_view name = "unsqueeze";
  static constexpr Gradient gradient = Gradient::decompose;
  std::int64_t dim = 0;  ///< The new axis's position in the result.

  TensorMeta infer(const TensorMeta& x) const;

  template <class B>
  Result<B, Unsqueeze> decompose(const Value<B>& x) const {
    return x.reshape(infer(x.meta()).shape);
  }
};

/// `torch.permute`: reorders the axes.
struct Permute {
  static constexpr std::string_view name = "permute";
  static constexpr Gradient gradient = Gradient::rule;
  Dims dims;  ///< Axis `i` of the result is axis `dims[i]` of the input.

  TensorMeta infer(const TensorMeta& x) const;
  /// The permutation that swaps two axes of `shape`.
  static Permute swapping(const Shape& shape, std::int64_t a, std::int64_t b);
  /// The permutation that takes axis `from` of `shape` to position `to`, and keeps the order of the others.
  static Permute moving(const Shape& shape, std::int64_t from, std::int64_t to);
  /// The permutation that undoes this one.
  Permute inverse() const;
};

/// `Tensor.expand`: broadcasts axes of size 1, and may add leading ones.
struct Expand {
  static constexpr std::string_view name = "expand";
  static constexpr Gradient gradient = Gradient::rule;
  Dims shape;  ///< The new sizes. -1 keeps the input's size.

  TensorMeta infer(const TensorMeta& x) const;
};

/// Python's `start:stop:step` along `dim`. Negative bounds count from the end, and bounds are clipped to the axis.
struct Slice {
  static constexpr std::string_view name = "slice";
  static constexpr Gradient gradient = Gradient::rule;
  std::int64_t dim = 0;     ///< The axis; negative counts from the end.
  SymInt start = 0;         ///< The first index.
  SymInt stop = INT64_MAX;  ///< The end, which is not included.
  SymInt step = 1;          ///< Must be positive.

  TensorMeta infer(const TensorMeta& x) const;
  /// The same slice with `dim` and the bounds counted from the front and within `shape`.
  Slice clipped_to(const Shape& shape) const;
};

/// `torch.slice_scatter`: `x` with a slice replaced by `values`, which has the slice's shape.
struct SliceAssign {
  static constexpr std::string_view name = "slice_assign";
  static constexpr Gradient gradient = Gradient::rule;
  Slice options;  ///< The slice to replace.

  TensorMeta infer(const TensorMeta& x, const TensorMeta& values) const;
};

/// `torch.cat`: joins tensors whose shapes differ only along `dim`.
struct Concat {
  static constexpr std::string_view name = "concat";
  static constexpr Gradient gradient = Gradient::rule;
  std::int64_t dim = 0;  ///< The axis; negative counts from the end.

  TensorMeta infer(const std::vector<TensorMeta>& parts) const;
};

/// `torch.flip` along one axis.
struct Flip {
  static constexpr std::string_view name = "flip";
  static constexpr Gradient gradient = Gradient::rule;
  std::int64_t dim = 0;  ///< The axis; negative counts from the end.

  TensorMeta infer(const TensorMeta& x) const;
};

}  // namespace kiln::op
