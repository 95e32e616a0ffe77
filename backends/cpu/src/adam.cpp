#include "deferred.hpp"
#include "simd/kernels.hpp"

namespace kiln {

using namespace detail::cpu;

std::array<Handle, 3> Cpu::run(const op::AdamStep& op, Primitive parameter, Primitive grad, Primitive mean,
                               Primitive square) {
  if (meta(parameter).dtype != DType::f32)
    return op.decompose<Cpu>(std::move(parameter), std::move(grad), std::move(mean), std::move(square));
  // All four need the same strides. The gradient's are preferred, since they suit the kernels that use the parameter.
  Array g = take(std::move(grad));
  Array p = take(std::move(parameter));
  const Dims strides = g.is_dense() ? g.strides : dense_strides(p.shape(), memory_order(p));
  g = with_strides(std::move(g), strides);
  p = with_strides(std::move(p), strides);
  Array updated = claim_for_writing(p) ? p : Array::allocate(p.meta, strides);
  Array m = writable(with_strides(take(std::move(mean)), strides));
  Array v = writable(with_strides(take(std::move(square)), strides));

  const auto narrow = [](double value) { return static_cast<float>(value); };
  const AdamCoefficients with{.beta1 = narrow(op.beta1),
                              .share1 = narrow(1 - op.beta1),
                              .beta2 = narrow(op.beta2),
                              .share2 = narrow(1 - op.beta2),
                              .eps = narrow(op.eps),
                              .step_size = narrow(op.step_size()),
                              .inverse_root_correction = narrow(1 / op.root_correction()),
                              .gradient_decay = narrow(op.decoupled ? 0 : op.weight_decay),
                              .shrink = narrow(op.decoupled ? 1 - op.lr * op.weight_decay : 1)};
  parallel_for(p.numel(), 4, [&](Index first, Index last) {
    simd().adam(with, last - first, p.as<float>() + first, g.as<float>() + first, m.as<float>() + first,
                v.as<float>() + first, updated.as<float>() + first);
  });
  return {wrap(std::move(updated)), wrap(std::move(m)), wrap(std::move(v))};
}

}  // namespace kiln
