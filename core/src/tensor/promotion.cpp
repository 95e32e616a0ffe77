#include "kiln/tensor/promotion.hpp"

namespace kiln::detail {

DType promoted_dtype(const TensorMeta& a, const TensorMeta& b) {
  if (a.dtype == b.dtype) return a.dtype;
  if (is_float(a.dtype) != is_float(b.dtype)) return is_float(a.dtype) ? a.dtype : b.dtype;
  if (is_integer(a.dtype) != is_integer(b.dtype)) return is_integer(a.dtype) ? a.dtype : b.dtype;
  if (is_float(a.dtype) && (a.shape.rank() == 0) != (b.shape.rank() == 0))
    return a.shape.rank() == 0 ? b.dtype : a.dtype;
  if (size_of(a.dtype) == size_of(b.dtype)) return DType::f32;  // f16 and bf16
  return size_of(a.dtype) > size_of(b.dtype) ? a.dtype : b.dtype;
}

}  // namespace kiln::detail
