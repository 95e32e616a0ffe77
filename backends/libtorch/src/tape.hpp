#pragma once

#include <ATen/core/Tensor.h>

#include <atomic>
#include <functional>

namespace kiln::detail::libtorch {

/// One call to ATen under LibTorch's own autograd. ATen picks the kernel for attention or an LSTM by the device and the
/// sizes, and only that kernel knows what its backward pass needs.
class Tape {
 public:
  using Tensors = std::vector<at::Tensor>;
  using Work = std::function<at::Tensor(const Tensors&)>;

  /// It keeps `work`, which must own what it uses.
  Tape(const Tensors& inputs, Work work);

  at::Tensor output() const { return output_.detach(); }
  /// Those of the inputs, for `grad` on the output. A second call runs the work again: to keep its graph instead,
  /// cuDNN would copy all that it has saved in every pass.
  Tensors gradients(const at::Tensor& grad) const;

 private:
  Tensors inputs_;
  Work work_;
  at::Tensor output_;
  std::shared_ptr<std::atomic<bool>> is_spent_ = std::make_shared<std::atomic<bool>>(false);
};

}  // namespace kiln::detail::libtorch
