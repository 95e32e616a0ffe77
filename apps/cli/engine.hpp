#pragma once

#include "cli/catalogue.hpp"
#include "kiln/graph/graph.hpp"
#include "kiln/train/loop.hpp"

namespace kiln::detail {
struct TextFunctions;
}

/// What the commands need of a backend. Each backend is instantiated in files of its own, and the commands in none.
namespace kiln::cli {

enum class OptimizerKind : std::uint8_t { adam, adamw, sgd };
constexpr auto names_of(OptimizerKind) { return names("adam", "adamw", "sgd"); }

struct OptimizerSpec {
  OptimizerKind kind = OptimizerKind::adam;
  double lr = 1e-3;
  double momentum = 0;
  double weight_decay = 0;
};

using Batches = data::Loader<data::Example>;

/// A model with its optimizer.
class Network {
 public:
  Network() = default;
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;
  virtual ~Network() = default;

  virtual void load(const io::StoredTensors& weights, const nn::LoadOptions& options) = 0;
  virtual void save(const std::string& path, const io::Metadata& metadata) const = 0;
  virtual void quantize() = 0;
  virtual void freeze(const std::string& pattern, bool frozen) = 0;
  /// To the linear layers of a transformer's blocks.
  virtual void add_lora(std::int64_t rank) = 0;
  virtual std::int64_t parameter_count(bool trainable_only) const = 0;
  virtual train::TrainResult fit(const Batches& train, const Batches& validation,
                                 const train::TrainOptions& options) = 0;
  virtual double mean_loss(const Batches& batches) = 0;

  /// Maps inputs to logits with the present weights, in evaluation mode. Without a head, to the last hidden state.
  virtual std::function<TensorData(const TensorData&)> predictor() const = 0;
  /// The same, compiled if the model can be. It rounds differently, so scores that must equal training's do not use it.
  virtual std::function<TensorData(const TensorData&)> fast_predictor() const { return predictor(); }
  /// The same for all that a model of text can do.
  virtual detail::TextFunctions text_functions() const;

  /// One step of training or of inference on `batch`, which reads its result.
  virtual std::function<void()> bench_step(const data::Example& batch, bool trains) = 0;
};

struct GpuFlags {
  bool cudnn_benchmark = false;
  bool deterministic = false;
  std::optional<std::string> tf32;
};

struct Engine {
  std::string_view name;
  /// Makes `device` the default, and has `Autocast` multiply in `products`. Throws if the backend cannot run there.
  void (*set_up)(Device device, int threads, DType products, const GpuFlags& gpu);
  int (*gpu_count)();
  std::unique_ptr<Network> (*make_network)(const ModelSpec& model, const OptimizerSpec& optimizer);
  /// The graph's outputs; with `backward`, also "X.grad" for each float input, seeded by each "Y.grad" in `inputs`.
  StateDict (*run_graph)(const graph::Graph& graph, const StateDict& inputs, bool backward);
  /// The same with `backward` for an ONNX model, whose parameters count as inputs.
  StateDict (*run_onnx)(const onnx::File& file, const StateDict& inputs);
  /// Runs an ONNX model on `inputs`, which are on the backend already, and reads its outputs. Counts FLOPs if asked.
  std::function<StateDict(double* flops)> (*onnx_step)(const onnx::File& file, const StateDict& inputs, bool quantizes);
  /// `LoadOptions::quantize` for the weights that this engine loads.
  std::optional<bool> quantizes = {};
};

struct EngineChoice {
  std::string_view name;
  const Engine* (*load)();
};

/// Those that were built.
const std::vector<EngineChoice>& engines();

/// The graph from "input" and the weights to "logits". Throws unless any `weights` fit the model.
graph::Graph record_model(const ModelSpec& model, const std::optional<StateDict>& weights = {});

/// Those of `tensors` that the model takes, and its parameters that are not among them.
StateDict onnx_feed(const onnx::File& file, const StateDict& tensors);

/// Writes the model as ONNX, from "input" to "logits", with an open batch size and for text an open length.
void export_onnx(const ModelSpec& model, const StateDict& weights, const std::string& path,
                 const io::Metadata& metadata);

// The files in per_model/ and per_backend/ define these.
template <ModelKind Kind>
graph::Graph record(const ModelSpec& model, const std::optional<StateDict>& weights);
template <ModelKind Kind>
void export_as(const ModelSpec& model, const StateDict& weights, const std::string& path, const io::Metadata& metadata);
template <ModelKind Kind, class B>
std::unique_ptr<Network> make_network(const ModelSpec& model, const OptimizerSpec& optimizer);

template <class B>
StateDict run_graph(const graph::Graph& graph, const StateDict& inputs, bool backward);
template <class B>
StateDict run_onnx(const onnx::File& file, const StateDict& inputs);
template <class B>
std::function<StateDict(double*)> onnx_step(const onnx::File& file, const StateDict& inputs, bool quantizes);

}  // namespace kiln::cli
