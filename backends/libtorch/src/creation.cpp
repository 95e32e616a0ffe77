#include <ATen/Context.h>
#include <ATen/core/CachingHostAllocator.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/scalar_tensor.h>
#include <c10/core/DeviceGuard.h>

#include <cstring>

#include "attached.hpp"
#include "narrow.hpp"

namespace kiln {

using namespace detail::libtorch;

namespace {

/// Copies `host` to a GPU by way of pinned memory, so that it neither waits for the GPU nor needs `host` afterwards.
at::Tensor upload(const at::Tensor& host, at::Device device) {
  // Pinning makes a context on the current GPU, which is number 0 unless it is told otherwise.
  const c10::DeviceGuard guard(device);
  // ATen keeps pinned blocks for good. Those of a few batches are worth that, and those of a model's weights are not.
  at::HostAllocator* pinned = at::getHostAllocator(device.type());
  const auto worth_keeping = std::max<std::int64_t>(256 << 20, 16 * host.numel() * host.element_size());
  if (pinned->get_stats().allocated_bytes.current > worth_keeping) pinned->empty_cache();
  const at::Tensor staged = at::empty_like(host, host.options().pinned_memory(true));
  at::Tensor uploaded = at::empty_like(staged, host.options().device(device));
  // A large batch goes in pieces, so that one is on its way while the next is staged.
  const std::int64_t piece = (8 << 20) / host.element_size();
  const bool is_split = host.is_contiguous() && host.numel() > piece;
  const auto pieces = [&](const at::Tensor& x) { return is_split ? x.flatten().split(piece) : std::vector{x}; };
  const auto [from, through, to] = std::tuple(pieces(host), pieces(staged), pieces(uploaded));
  for (std::size_t i = 0; i < from.size(); ++i) to[i].copy_(through[i].copy_(from[i]), /*non_blocking=*/true);
  if (host.scalar_type() == at::kLong) attach(uploaded, HostCopy{host.clone()});
  return uploaded;
}

}  // namespace

Handle LibTorch::run(const op::Constant& op) {
  return kernel(op.name, [&] {
    const at::Device device = to_aten(op.device);
    const auto sizes = sizes_of(op.data.shape());
    const at::TensorOptions options = options_of(op.data.meta());
    const std::span<const std::byte> bytes = op.data.bytes();
    if (device.is_cuda() && !bytes.empty())
      return upload(at::from_blob(const_cast<std::byte*>(bytes.data()), sizes, options), device);
    const at::Tensor host = at::empty(sizes, options);
    if (!bytes.empty()) std::memcpy(host.data_ptr(), bytes.data(), bytes.size());
    return device.is_cpu() ? host : host.to(device);
  });
}

Handle LibTorch::run(const op::Full& op) {
  return kernel(op.name, [&] {
    // ATen refuses a number beyond the dtype's range, where a cast gives infinity.
    const bool may_overflow = is_float(op.dtype) && op.dtype != DType::f64 && std::abs(op.value.real()) > 65504;
    const Scalar value = may_overflow ? TensorData::full({}, op.value, op.dtype).item<double>() : op.value;
    at::Tensor full = at::empty(sizes_of(op.shape), options_of({{}, op.dtype, op.device})).fill_(to_aten(value));
    if (full.is_cuda() && op.dtype == DType::i64)
      attach(full, HostCopy{at::scalar_tensor(to_aten(value), at::kLong).expand(full.sizes())});
    return full;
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
    // In f64, ATen would make other draws from the same seed.
    return at::empty(sizes_of(mask.shape), options_of(mask.with(DType::f32)))
        .bernoulli_(1 - op.p, generator)
        .to(to_aten(mask.dtype))
        .mul_(op.p < 1 ? 1 / (1 - op.p) : 0);
  });
}

Handle LibTorch::run(const op::Cast& op, Primitive x) {
  x = as_held(std::move(x));
  return kernel(op.name, [&](const at::Tensor& in) { return in.to(to_aten(op.dtype)); }, x);
}

Handle LibTorch::held_in(DType narrow, Primitive x) {
  if (meta(x).device.type != DeviceType::cuda) return x;
  return widened_lazily(run(op::Cast{narrow}, std::move(x)));
}

Handle LibTorch::run(const op::ToDevice& op, Primitive x) {
  return kernel(
      op.name,
      [&](const at::Tensor& in) {
        const at::Device device = to_aten(op.device);
        return in.is_cpu() && device.is_cuda() ? upload(in, device) : in.to(device, in.scalar_type());
      },
      x);
}

}  // namespace kiln
