#include "cli/engine.hpp"

#ifdef KILN_HAS_LIBTORCH
#include "kiln/libtorch.hpp"
#endif
#ifdef KILN_HAS_CPU
#include "kiln/cpu.hpp"
#endif

namespace kiln::cli {
namespace {

template <class B>
Engine engine_for() {
  const auto set_up = [](Device device, int threads) {
    B::require_device(device);
    B::set_threads(threads);
    set_default_device(device);
  };
  return {B::name, set_up, make_classifier<B>, run_graph<B>};
}

}  // namespace

const std::vector<Engine>& engines() {
  static const std::vector<Engine> all{
#ifdef KILN_HAS_LIBTORCH
      engine_for<LibTorch>(),
#endif
#ifdef KILN_HAS_CPU
      engine_for<Cpu>(),
#endif
  };
  return all;
}

}  // namespace kiln::cli
