#include "cli/engine.hpp"
#include "kiln/onnx/graph.hpp"
#include "kiln/pretrained/text_functions.hpp"

#ifdef KILN_HAS_LIBTORCH
#include "kiln/libtorch.hpp"
#endif
#ifdef KILN_HAS_CPU
#include "kiln/cpu.hpp"
#endif

namespace kiln::cli {
namespace {

/// Calls `work(kind)` with the model's kind as a compile-time constant.
template <std::size_t Row = 0>
auto with_kind(const ModelSpec& model, const auto& work) {
  constexpr ModelFacts facts = catalogue[Row];
  if constexpr (Row + 1 < catalogue.size()) {
    if (model.kind != facts.kind) return with_kind<Row + 1>(model, work);
  }
  detail::require(facts.has_config || model.file != nullptr ||
                      (model.sample.rank() == facts.spatial_axes + 1 && model.sample.numel() > 0),
                  "{} takes samples {}, not {}", model.kind, facts.spatial_axes == 3 ? "[C, D, H, W]" : "[C, H, W]",
                  model.sample);
  return work(std::integral_constant<ModelKind, facts.kind>{});
}

template <class B>
Engine engine_for() {
  const auto set_up = [](Device device, int threads) {
    B::require_device(device);
    B::set_threads(threads);
    set_default_device(device);
  };
  const auto make = [](const ModelSpec& model, const OptimizerSpec& optimizer) {
    return with_kind(model, [&](auto kind) { return make_network<kind, B>(model, optimizer); });
  };
  return {B::name, set_up, make, run_graph<B>, run_onnx<B>, onnx_step<B>};
}

}  // namespace

detail::TextFunctions Network::text_functions() const { throw Error("this model takes no text"); }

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

graph::Graph record_model(const ModelSpec& model, const StateDict& weights) {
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
