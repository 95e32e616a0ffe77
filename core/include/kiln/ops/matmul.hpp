#pragma once

#include "kiln/ops/op.hpp"

namespace kiln::op {

/// Multiplies [..., M, K] by [..., K, N] to give [..., M, N]. The leading axes broadcast.
struct MatrixProduct {
  static constexpr std::string_view name = "matrix_product";
  static constexpr Gradient gradient = Gradient::rule;

  static TensorMeta infer(const TensorMeta& a, const TensorMeta& b);
};

/// `torch.matmul`: a `MatrixProduct` that also takes a vector, as a row on the left or as a column on the right.
struct Matmul {
  static constexpr std::string_view name = "matmul";
  static constexpr Gradient gradient = Gradient::decompose;

  static TensorMeta infer(const TensorMeta& a, const TensorMeta& b);

  template <class B>
  Result<B, Matmul> decompose(const Value<B>& a, const Value<B>& b) const {
    if (a.rank() > 1 && b.rank() > 1) return matmul(a, b);
    const Value<B> product = matmul(a.rank() > 1 ? a : a.unsqueeze(0), b.rank() > 1 ? b : b.unsqueeze(1));
    return product.reshape(infer(a.meta(), b.meta()).shape);
  }
};

/// `F.linear`: `x` [..., in], `weight` [out, in] and `bias` [out] give [..., out].
struct Linear {
  static constexpr std::string_view name = "linear";
  static constexpr Gradient gradient = Gradient::rule;

  static TensorMeta infer(const TensorMeta& x, const TensorMeta& weight, const OptionalMeta& bias);

  template <class B>
  Result<B, Linear> decompose(const Value<B>& x, const Value<B>& weight, const std::optional<Value<B>>& bias) const {
    const Value<B> rows = matmul(x.as_rows(), weight.transpose(0, 1));
    const Value<B> y = rows.reshape(x.shape().with(x.rank() - 1, weight.size(0)));
    return bias ? y + *bias : y;
  }
};

}  // namespace kiln::op
