#include "cli/engine.hpp"
#include "cli/per_backend/backend.hpp"
#include "cli/with_kind.hpp"

namespace kiln::cli {
namespace {

template <class Native>
int gpu_count_of() {
  if constexpr (requires { Native::gpu_count(); }) return Native::gpu_count();
  return 0;
}

template <class Native>
void set_up(Device device, int threads, DType products, const GpuFlags& gpu) {
  Native::require_device(device);
  Native::set_threads(threads);
  Base::set_dtype(products);
  set_default_device(device);
  if constexpr (requires { Native::gpu_count(); }) {
    if (device == Device::cpu()) return;
    Native::set_cuda_options({.cudnn_benchmark = gpu.cudnn_benchmark,
                              .deterministic = gpu.deterministic,
                              .tf32 = gpu.tf32 ? std::optional(gpu.tf32 == "on") : std::nullopt});
  }
}

}  // namespace

extern "C" const Engine* KILN_ENGINE() {
  using Native = KILN_BACKEND;
  const auto make = [](const ModelSpec& model, const OptimizerSpec& optimizer) {
    return with_kind(model, [&](auto kind) { return make_network<kind, Base>(model, optimizer); });
  };
  static const Engine engine{Native::name,    set_up<Native>, gpu_count_of<Native>, make,
                             run_graph<Base>, run_onnx<Base>, onnx_step<Base>};
  return &engine;
}

}  // namespace kiln::cli
