#include "tape.hpp"

#include <c10/core/InferenceMode.h>
#include <torch/csrc/autograd/autograd.h>

namespace kiln::detail::libtorch {

Tape::Tape(const Tensors& inputs, Work work) : work_(std::move(work)) {
  const c10::InferenceMode with_autograd(false);
  // The caller's own inference mode makes tensors that autograd refuses.
  for (const at::Tensor& x : inputs) inputs_.push_back((x.is_inference() ? x.clone() : x.detach()).requires_grad_());
  output_ = work_(inputs_);
}

Tape::Tensors Tape::gradients(const at::Tensor& grad) const {
  const c10::InferenceMode with_autograd(false);
  // Otherwise it would wake the GPU's own thread, and wait for it. The guard above restores this setting.
  c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
  return torch::autograd::grad({is_spent_->exchange(true) ? work_(inputs_) : output_}, inputs_, {grad});
}

}  // namespace kiln::detail::libtorch
