#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/ops/from_blob.h>
#include <ATen/record_function.h>

#include <cstdlib>
#include <mutex>

#include "aten.hpp"

namespace kiln {

using namespace detail::libtorch;

void LibTorch::set_threads(int count) {
  detail::require(count > 0, "the thread count is {}, but must be positive", count);
  at::set_num_threads(count);
}

void LibTorch::set_cuda_options(const CudaOptions& options) {
  at::Context& context = at::globalContext();
  context.setBenchmarkCuDNN(options.cudnn_benchmark && !options.deterministic);
  context.setDeterministicCuDNN(options.deterministic);
  context.setDeterministicAlgorithms(options.deterministic, /*warn_only=*/false);
  context.setDeterministicFillUninitializedMemory(false);  // Kiln reads none
  // cuBLAS repeats its bits only with a workspace of fixed size.
  if (options.deterministic) setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8", /*replace=*/0);
  context.setAllowTF32CuDNN(options.tf32.value_or(true));
  context.setAllowTF32CuBLAS(options.tf32.value_or(false));
}

int LibTorch::gpu_count() {
  static const int count = at::hasCUDA() ? static_cast<int>(at::getNumGPUs()) : 0;
  return count;
}

void LibTorch::require_device(Device device) {
  if (device.type != DeviceType::cuda) return;
  const int count = gpu_count();
  detail::require(count > 0, "the device {} is not available: this LibTorch has no CUDA, or it finds no GPU", device);
  detail::require(device.index >= 0 && device.index < count, "the device {} is not available: the last GPU is cuda:{}",
                  device, count - 1);
  // By default ATen lets cuBLAS add up the parts of a product in 16 bits. Kiln's products sum in f32.
  static std::once_flag first_use;
  std::call_once(first_use, [] {
    at::globalContext().setAllowBF16ReductionCuBLAS(false);
    at::globalContext().setAllowFP16ReductionCuBLAS(false);
  });
}

void LibTorch::sync(Device device) {
  if (device.type != DeviceType::cuda) return;
  try {
    const at::Device target = to_aten(device);
    c10::impl::getDeviceGuardImpl(target.type())->synchronizeDevice(target.index());
  } catch (const std::exception&) {
    rethrow_as_error("sync");
  }
}

TensorData LibTorch::read(const Primitive& x) {
  const TensorMeta source = meta(x);
  detail::require(source.device.type != DeviceType::meta, "the tensor {} has no values to read", source);
  TensorData data = TensorData::allocate(source.shape, source.dtype);
  RECORD_USER_SCOPE("kiln::read");  // so that profiles show where the host waits
  Primitive shared = x;
  kernel(
      "read",
      [&](const at::Tensor& values) {
        return at::from_blob(data.mutable_bytes().data(), values.sizes(), values.scalar_type()).copy_(values);
      },
      shared);
  return data;
}

}  // namespace kiln
