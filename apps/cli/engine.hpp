#pragma once

#include "cli/catalogue.hpp"
#include "kiln/graph/graph.hpp"
#include "kiln/train/loop.hpp"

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

/// A demo model with its optimizer.
class Classifier {
 public:
  Classifier() = default;
  Classifier(const Classifier&) = delete;
  Classifier& operator=(const Classifier&) = delete;
  virtual ~Classifier() = default;

  virtual void load(const StateDict& weights, const nn::LoadOptions& options) = 0;
  virtual void freeze(const std::string& pattern) = 0;
  virtual std::int64_t parameter_count() const = 0;
  virtual train::TrainResult fit(const Batches& train, const Batches& validation,
                                 const train::TrainOptions& options) = 0;

  /// Maps inputs to logits with the present weights, in evaluation mode.
  virtual std::function<TensorData(const TensorData&)> predictor() const = 0;

  /// One step of training or of inference on `batch`, which reads its result.
  virtual std::function<void()> bench_step(const data::Example& batch, bool trains) = 0;
};

struct Engine {
  std::string_view name;
  /// Makes `device` the default. Throws if the backend cannot run there.
  void (*set_up)(Device device, int threads);
  std::unique_ptr<Classifier> (*make_classifier)(const ModelSpec& model, const OptimizerSpec& optimizer);
  /// The graph's outputs; with `backward`, also "X.grad" for each float input, seeded by each "Y.grad" in `inputs`.
  StateDict (*run_graph)(const graph::Graph& graph, const StateDict& inputs, bool backward);
};

/// Those that were compiled in.
const std::vector<Engine>& engines();

/// The graph from "input" and the weights to "logits". Throws unless `weights` fit the model.
graph::Graph record_model(const ModelSpec& model, const StateDict& weights);

// The files in per_model/ and per_backend/ define these.
template <ModelKind Kind>
graph::Graph record(const ModelSpec& model, const StateDict& weights);
template <ModelKind Kind, class B>
std::unique_ptr<Classifier> make_classifier(const ModelSpec& model, const OptimizerSpec& optimizer);

template <class B>
StateDict run_graph(const graph::Graph& graph, const StateDict& inputs, bool backward);

}  // namespace kiln::cli
