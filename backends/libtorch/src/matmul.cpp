#include <ATen/ops/linear.h>

#include "aten.hpp"

namespace kiln {

using namespace detail::libtorch;

Handle LibTorch::run(const op::MatrixProduct&, Primitive a, Primitive b) {
  return kernel("matmul", [](const at::Tensor& left, const at::Tensor& right) { return left.matmul(right); }, a, b);
}

Handle LibTorch::run(const op::Linear& op, Primitive x, Primitive weight, std::optional<Primitive> bias) {
  return kernel(
      op.name,
      [](const at::Tensor& in, const at::Tensor& w, const std::optional<at::Tensor>& b) {
        return at::linear(in, w, b);
      },
      x, weight, bias);
}

}  // namespace kiln
