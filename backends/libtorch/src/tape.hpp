#pragma once

#include <ATen/core/Tensor.h>

#include <functional>

namespace kiln::detail::libtorch {

/// One call to ATen under LibTorch's own autograd. ATen picks the kernel for attention or an LSTM by the device and the
/// sizes, and only that kernel knows what its backward pass needs.
class Tape {
 public:
  using Tensors = std::vector<at::Tensor>;

  Tape(const Tensors& inputs, const std::function<at::Tensor(const Tensors&)>& work);

  at::Tensor output() const { return output_.detach(); }
  /// Those of the inputs, for `grad` on the output. It may be called again.
  Tensors gradients(const at::Tensor& grad) const;

 private:
  Tensors inputs_;
  at::Tensor output_;
};

}  // namespace kiln::detail::libtorch
