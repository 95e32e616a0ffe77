#include KILN_BACKEND_HEADER
#include "cli/engine.hpp"
#include "cli/with_kind.hpp"

namespace kiln::cli {

extern "C" const Engine* KILN_ENGINE() {
  using B = KILN_BACKEND;
  const auto set_up = [](Device device, int threads) {
    B::require_device(device);
    B::set_threads(threads);
    set_default_device(device);
  };
  const auto make = [](const ModelSpec& model, const OptimizerSpec& optimizer) {
    return with_kind(model, [&](auto kind) { return make_network<kind, B>(model, optimizer); });
  };
  static const Engine engine{B::name, set_up, make, run_graph<B>, run_onnx<B>, onnx_step<B>};
  return &engine;
}

}  // namespace kiln::cli
