#include "cli/engine.hpp"
#include "cli/per_backend/backend.hpp"
#include "cli/with_kind.hpp"

namespace kiln::cli {

extern "C" const Engine* KILN_ENGINE() {
  using Native = KILN_BACKEND;
  const auto set_up = [](Device device, int threads, DType products) {
    Native::require_device(device);
    Native::set_threads(threads);
    Base::set_dtype(products);
    set_default_device(device);
  };
  const auto make = [](const ModelSpec& model, const OptimizerSpec& optimizer) {
    return with_kind(model, [&](auto kind) { return make_network<kind, Base>(model, optimizer); });
  };
  static const Engine engine{Native::name, set_up, make, run_graph<Base>, run_onnx<Base>, onnx_step<Base>};
  return &engine;
}

}  // namespace kiln::cli
