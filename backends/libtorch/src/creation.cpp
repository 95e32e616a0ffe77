#include <ATen/Context.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>

#include <cstring>

#include "aten.hpp"

namespace kiln {

using namespace detail::libtorch;

Handle LibTorch::run(const op::Constant& op) {
  return kernel(op.name, [&] {
    const at::Device device = to_aten(op.device);
    // From pinned memory, the copy to a GPU is asynchronous.
    const at::Tensor host =
        at::empty(sizes_of(op.data.shape()), options_of(op.data.meta()).pinned_memory(device.is_cuda()));
    if (host.numel() > 0) std::memcpy(host.data_ptr(), op.data.bytes().data(), op.data.bytes().size());
    return device.is_cpu() ? host : host.to(device, host.scalar_type(), /*non_blocking=*/true);
  });
}

Handle LibTorch::run(const op::Full& op) {
  return kernel(op.name, [&] {
    // ATen refuses a number beyond the dtype's range, where a cast gives infinity.
    const bool is_narrow = is_float(op.dtype) && op.dtype != DType::f64 && std::abs(op.value.real()) > 65504;
    const Scalar value = is_narrow ? TensorData::full({}, op.value, op.dtype).item<double>() : op.value;
    return at::empty(sizes_of(op.shape), options_of({{}, op.dtype, op.device})).fill_(to_aten(value));
  });
}

Handle LibTorch::run(const op::DropoutMask& op, Primitive x) {
  const TensorMeta mask = op.infer(meta(x));
  if (mask.device.type != DeviceType::cuda) return op.decompose<LibTorch>(std::move(x));
  // Drawing on the host would keep the GPU waiting. So a seed gives different masks on CUDA and on a CPU.
  return kernel(op.name, [&] {
    const at::Device device = to_aten(mask.device);
    at::Generator generator =
        at::globalContext().getAcceleratorHooksInterface(device.type()).getNewGenerator(device.index());
    generator.set_current_seed(op.seed);
    return at::empty(sizes_of(mask.shape), options_of(mask))
        .bernoulli_(1 - op.p, generator)
        .mul_(op.p < 1 ? 1 / (1 - op.p) : 0);
  });
}

Handle LibTorch::run(const op::Cast& op, Primitive x) {
  return kernel(op.name, [&](const at::Tensor& in) { return in.to(to_aten(op.dtype)); }, x);
}

Handle LibTorch::run(const op::ToDevice& op, Primitive x) {
  if (op.device.type == DeviceType::cpu) sync(meta(x).device);
  return kernel(
      op.name,
      [&](const at::Tensor& in) {
        const at::Device device = to_aten(op.device);
        if (!in.is_cpu() || !device.is_cuda()) return in.to(device, in.scalar_type());
        // A copy of our own, since the caller may reuse the tensor's memory before the GPU has read it.
        return at::empty_like(in, in.options().pinned_memory(true))
            .copy_(in)
            .to(device, in.scalar_type(), /*non_blocking=*/true);
      },
      x);
}

}  // namespace kiln
