#pragma once

#include "kiln/ops/op.hpp"

/// Ops that rearrange elements and compute nothing.
namespace kiln::op {

/// One size may be -1, which takes what is left.
struct Reshape {
  static constexpr std::string_view name = "reshape";
  static constexpr Gradient gradient = Gradient::rule;
  Dims shape;

  TensorMeta infer(const TensorMeta& x) const;
};

/// Merges the axes from `start_dim` to `end_dim`, both included.
struct Flatten {
  static constexpr std::string_view name = "flatten";
  static constexpr Gradient gradient = Gradient::decompose;
  std::int64_t start_dim = 1;
  std::int64_t end_dim = -1;

  TensorMeta infer(const TensorMeta& x) const;

  template <class B>
  Result<B, Flatten> decompose(Value<B> x) const {
    const Shape shape = infer(x.meta()).shape;
    return std::move(x).reshape(shape);
  }
};

struct Squeeze {
  static constexpr std::string_view name = "squeeze";
  static constexpr Gradient gradient = Gradient::decompose;
  std::int64_t dim = 0;

  TensorMeta infer(const TensorMeta& x) const;

  template <class B>
  Result<B, Squeeze> decompose(const Value<B>& x) const {
    return x.reshape(infer(x.meta()).shape);
  }
};

struct Unsqueeze {
  static constexpr std::string_view name = "unsqueeze";
  static constexpr Gradient gradient = Gradient::decompose;
  std::int64_t dim = 0;

  TensorMeta infer(const TensorMeta& x) const;

  template <class B>
  Result<B, Unsqueeze> decompose(const Value<B>& x) const {
    return x.reshape(infer(x.meta()).shape);
  }
};

struct Permute {
  static constexpr std::string_view name = "permute";
  static constexpr Gradient gradient = Gradient::rule;
  Dims dims;

  TensorMeta infer(const TensorMeta& x) const;
  /// The permutation that swaps two axes of `shape`.
  static Permute swapping(const Shape& shape, std::int64_t a, std::int64_t b);
  Permute inverse() const;
};

/// Repeats axes of size 1, and may add leading ones. A size of -1 stays as it is.
struct Expand {
  static constexpr std::string_view name = "expand";
  static constexpr Gradient gradient = Gradient::rule;
  Dims shape;

  TensorMeta infer(const TensorMeta& x) const;
};

/// Python's `start:stop:step` along `dim`: bounds may count from the end and are clipped. The step is positive.
struct Slice {
  static constexpr std::string_view name = "slice";
  static constexpr Gradient gradient = Gradient::rule;
  std::int64_t dim = 0;
  std::int64_t start = 0;
  std::int64_t stop = INT64_MAX;
  std::int64_t step = 1;

  TensorMeta infer(const TensorMeta& x) const;
  /// The same slice with `dim` and the bounds counted from the front and within `shape`.
  Slice clipped_to(const Shape& shape) const;
};

/// `x` with `values` in the place of a slice.
struct SliceAssign {
  static constexpr std::string_view name = "slice_assign";
  static constexpr Gradient gradient = Gradient::rule;
  Slice options;

  TensorMeta infer(const TensorMeta& x, const TensorMeta& values) const;
};

struct Concat {
  static constexpr std::string_view name = "concat";
  static constexpr Gradient gradient = Gradient::rule;
  std::int64_t dim = 0;

  TensorMeta infer(const std::vector<TensorMeta>& parts) const;
};

struct Flip {
  static constexpr std::string_view name = "flip";
  static constexpr Gradient gradient = Gradient::rule;
  std::int64_t dim = 0;

  TensorMeta infer(const TensorMeta& x) const;
};

}  // namespace kiln::op
