#include <ATen/ops/_fused_adam.h>
#include <ATen/ops/_fused_adamw.h>

#include "aten.hpp"

namespace kiln {

using namespace detail::libtorch;

Triple LibTorch::run(const op::AdamStep& op, Primitive parameter, Primitive grad, Primitive mean, Primitive square) {
  return kernel(
      op.name,
      [&](at::Tensor p, at::Tensor g, at::Tensor m, at::Tensor v) {
        // The fused kernel ignores strides, so all four tensors need the same ones. A channels-last gradient, as a
        // conv's is, makes the parameter channels-last too.
        if (g.dim() >= 3 && g.strides() == list_of(channels_last_strides(g.sizes()))) p = channels_last(std::move(p));
        p = writable(std::move(p));
        g = with_strides(std::move(g), p.strides());
        m = writable(with_strides(std::move(m), p.strides()));
        v = writable(with_strides(std::move(v), p.strides()));
        const at::Tensor step = p.new_full({}, op.step, at::kFloat);
        if (op.decoupled)
          at::_fused_adamw_(p, g, m, v, {}, step, op.lr, op.beta1, op.beta2, op.weight_decay, op.eps, false, false);
        else
          at::_fused_adam_(p, g, m, v, {}, step, op.lr, op.beta1, op.beta2, op.weight_decay, op.eps, false, false);
        return std::tuple(std::move(p), std::move(m), std::move(v));
      },
      parameter, grad, mean, square);
}

}  // namespace kiln
