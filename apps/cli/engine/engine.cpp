#include "cli/engine/engine.hpp"

#include KILN_BACKEND_HEADER
#include "kiln/autocast.hpp"

namespace kiln::cli {
namespace {

template <class B>
int gpu_count_of() {
  if constexpr (requires { B::gpu_count(); }) return B::gpu_count();
  return 0;
}

template <class B>
BackendChoice start(Device device, int threads, DType products, const GpuFlags& gpu) {
  B::require_device(device);
  B::set_threads(threads);
  set_default_device(device);
  if constexpr (requires { B::gpu_count(); }) {
    if (device != Device::cpu())
      B::set_cuda_options(
          {.cudnn_benchmark = gpu.cudnn_benchmark, .deterministic = gpu.deterministic, .tf32 = gpu.tf32});
  }
  if (products == DType::f32) return BackendChoice::of<B>();
  Autocast<B>::set_dtype(products);
  return BackendChoice::of<Autocast<B>>();
}

}  // namespace

extern "C" const Engine* KILN_ENGINE() {
  static constexpr Engine engine{start<KILN_BACKEND>, gpu_count_of<KILN_BACKEND>};
  return &engine;
}

}  // namespace kiln::cli
