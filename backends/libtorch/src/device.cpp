#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/where.h>
#include <ATen/record_function.h>

#include <cstdlib>
#include <mutex>

#include "aten.hpp"

namespace kiln {

using namespace detail::libtorch;

namespace {

/// For each range checked on a GPU, an index that was out of range, or else 0. It stays on the GPU until the next
/// `read` or `sync`, so that checking adds no synchronization.
class DeferredIndexChecks {
 public:
  static DeferredIndexChecks& instance() {
    static auto* const suspects = new DeferredIndexChecks;  // CUDA may be gone before static objects are destroyed
    return *suspects;
  }

  void note(const IndexRange& range, const at::Tensor& offenders) {
    const at::Tensor lowest = offenders.min();
    const at::Tensor index = at::where(lowest < 0, lowest, offenders.max());
    const std::scoped_lock lock(mutex_);
    for (auto& [known, earlier] : pending_) {
      if (known != range || earlier.device() != index.device()) continue;
      earlier = at::where(earlier != 0, earlier, index);
      return;
    }
    pending_.emplace_back(range, index);
  }

  void report() {
    std::unique_lock lock(mutex_);
    const auto taken = std::exchange(pending_, {});
    lock.unlock();
    for (const auto& [range, index] : taken) range.check(index.item<std::int64_t>());
  }

 private:
  std::mutex mutex_;
  std::vector<std::pair<IndexRange, at::Tensor>> pending_;
};

}  // namespace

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
}

void LibTorch::sync(Device device) {
  if (device.type != DeviceType::cuda) return;
  try {
    const at::Device target = to_aten(device);
    c10::impl::getDeviceGuardImpl(target.type())->synchronizeDevice(target.index());
    DeferredIndexChecks::instance().report();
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
        if (values.is_cuda()) DeferredIndexChecks::instance().report();
        return at::from_blob(data.mutable_bytes().data(), values.sizes(), values.scalar_type()).copy_(values);
      },
      shared);
  return data;
}

Handle LibTorch::check_indices(const IndexRange& range, Primitive indices) {
  return kernel(
      range.op,
      [&](at::Tensor given) {
        if (given.is_meta() || given.numel() == 0) return given;
        if (range.limit == 0) range.check(0);
        if (range.from_end && (!given.is_cpu() || given.min().item<std::int64_t>() < 0))
          given = given.add(given.lt(0).logical_and_(given.ge(-range.limit)), range.limit);
        if (given.is_cpu()) {
          const at::Tensor dense = given.contiguous();
          for (const std::int64_t index : std::span(dense.const_data_ptr<std::int64_t>(), dense.numel()))
            range.check(index);
          return given;
        }
        // A bad index would trip a device-side assertion, after which the CUDA context is unusable.
        at::Tensor is_bad = (given < 0).logical_or_(given >= range.limit);
        if (range.ignored) is_bad.logical_and_(given != *range.ignored);
        DeferredIndexChecks::instance().note(range, given * is_bad);
        return given.masked_fill(is_bad, 0);
      },
      indices);
}

}  // namespace kiln
