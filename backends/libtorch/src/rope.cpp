#include <ATen/ops/empty_like.h>
#include <ATen/ops/mul.h>

#include <mutex>

#include "attached.hpp"
#include "narrow.hpp"

namespace kiln {

using namespace detail::libtorch;

namespace {

using Torch = Value<LibTorch>;

/// The cosines and sines by which a rope turns forward.
struct Turns {
  RopeOptions options;
  /// Of one head of the operand.
  TensorMeta head;
  Handle positions;
  Handle cosine = {};
  Handle sine = {};

  Turns computed() const {
    const Torch angles = op::Rope{options}.angles<LibTorch>(head, positions);
    return {options, head, positions, cos(angles), sin(angles)};
  }
};

/// All layers of a model ask for the same ones. On a GPU those would cost each an upload and four launches.
Turns remembered(const Turns& wanted) {
  // Only positions that Kiln has uploaded are sure to keep their values.
  if (attached<HostCopy>(Access::take(wanted.positions)) == nullptr) return wanted.computed();
  static std::mutex mutex;
  static auto* const last = new Turns;  // CUDA may be gone before static objects are destroyed
  const std::scoped_lock lock(mutex);
  if (!is_same_tensor(last->positions, wanted.positions) || last->options != wanted.options ||
      last->head != wanted.head)
    *last = wanted.computed();
  return *last;
}

}  // namespace

Handle LibTorch::run(const op::Rope& op, Primitive x, Primitive positions) {
  if (has_16_bits(x) || op.options.interleaved) return op.decompose<LibTorch>(std::move(x), std::move(positions));
  const TensorMeta input = meta(x);
  Turns turns = remembered({op.options, input.with(Shape{input.shape.size(-1)}), std::move(positions)});
  const int direction = op.inverse ? -1 : 1;
  return kernel_as_held(
      op.name,
      [&](const at::Tensor& in, const at::Tensor& cosine, const at::Tensor& sine) {
        // Each half is written in its place, so nothing is joined afterwards.
        at::Tensor out = at::empty_like(in);
        const auto half = [size = sine.size(-1)](const at::Tensor& whole, int i) {
          return whole.narrow(-1, i * size, size);
        };
        for (const int i : {0, 1}) {
          at::Tensor turned = half(out, i);
          at::mul_out(turned, half(in, i), cosine).addcmul_(half(in, 1 - i), sine, i == 0 ? -direction : direction);
        }
        return out;
      },
      x, turns.cosine, turns.sine);
}

}  // namespace kiln
