#include <dlfcn.h>

#include "cli/engine.hpp"
#include "cli/with_kind.hpp"
#include "kiln/onnx/graph.hpp"
#include "kiln/pretrained/text_functions.hpp"

namespace kiln::cli {

extern "C" const Engine* kiln_cpu_engine();

#ifdef KILN_LIBTORCH_MODULE
namespace {

/// Loading LibTorch takes a third of a second and over 100 MiB, so its engine is a module on the program's run path.
const Engine* load_libtorch_engine() {
  void* module = dlopen(KILN_LIBTORCH_MODULE, RTLD_LAZY);
  void* entry = module != nullptr ? dlsym(module, "kiln_libtorch_engine") : nullptr;
  if (entry == nullptr) detail::fail("the libtorch backend cannot be loaded: {}", dlerror());
  return reinterpret_cast<decltype(EngineChoice::load)>(entry)();
}

}  // namespace
#endif

detail::TextFunctions Network::text_functions() const { throw Error("this model takes no text"); }

const std::vector<EngineChoice>& engines() {
  static const std::vector<EngineChoice> all{
#ifdef KILN_LIBTORCH_MODULE
      {"libtorch", load_libtorch_engine},
#endif
#ifdef KILN_HAS_CPU
      {"cpu", kiln_cpu_engine},
#endif
  };
  return all;
}

graph::Graph record_model(const ModelSpec& model, const std::optional<StateDict>& weights) {
  return with_kind(model, [&](auto kind) -> graph::Graph {
    if constexpr (kind == ModelKind::onnx)
      throw Error("an ONNX model cannot be written as a graph file");
    else
      return record<kind>(model, weights);
  });
}

StateDict onnx_feed(const onnx::File& file, const StateDict& tensors) {
  StateDict fed = file.parameters;
  for (const auto& [name, data] : tensors) {
    if (file.graph.takes(name)) fed[name] = data;
  }
  return fed;
}

void export_onnx(const ModelSpec& model, const StateDict& weights, const std::string& path,
                 const io::Metadata& metadata) {
  with_kind(model, [&](auto kind) {
    if constexpr (kind == ModelKind::onnx)
      model.file->graph.write(path, weights, metadata);
    else
      export_as<kind>(model, weights, path, metadata);
  });
}

}  // namespace kiln::cli
