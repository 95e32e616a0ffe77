#include <ATen/ops/empty_like.h>
#include <ATen/ops/mul.h>

#include "aten.hpp"

namespace kiln {

using namespace detail::libtorch;

Handle LibTorch::run(const op::Rope& op, Primitive x, Primitive positions) {
  if (has_16_bits(x) || op.options.interleaved) return op.decompose<LibTorch>(std::move(x), std::move(positions));
  Handle angles = op.angles<LibTorch>(meta(x), std::move(positions));
  return kernel(
      op.name,
      [](const at::Tensor& in, const at::Tensor& angle) {
        const at::Tensor cosine = angle.cos();
        const at::Tensor sine = angle.sin();
        // Each half is written in its place, so nothing is joined afterwards.
        at::Tensor out = at::empty_like(in);
        const auto half = [size = angle.size(-1)](const at::Tensor& whole, int i) {
          return whole.narrow(-1, i * size, size);
        };
        for (const int i : {0, 1}) {
          at::Tensor turned = half(out, i);
          at::mul_out(turned, half(in, i), cosine).addcmul_(half(in, 1 - i), sine, i == 0 ? -1 : 1);
        }
        return out;
      },
      x, angles);
}

}  // namespace kiln
