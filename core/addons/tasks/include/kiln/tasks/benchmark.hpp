#pragma once

#include "kiln/tasks/task.hpp"

namespace kiln::tasks {

/// The flags of `kiln bench`.
struct BenchOptions {
  std::optional<std::string> model = {};          ///< By default that of `weights`, or else "cnn".
  std::optional<std::string> weights = {};        ///< As `StoredModel` takes them. By default they are random.
  models::ModelSizes sizes = {};                  ///< Of a new language model.
  std::optional<Shape> shape = {};                ///< Of a batch of random inputs. By default it suits the model.
  std::optional<StateDict> inputs = {};           ///< In their place, for an exported model.
  bool trains = true;                             ///< Whether a step is one of Adam, or one of inference.
  std::optional<nn::Quantization> quantize = {};  ///< As in `nn::LoadOptions`.
  double seconds = 2;                             ///< How long to go on, after two steps to warm up.
};

/// What `benchmark` measured.
struct Timing {
  std::string model;      ///< The name of its architecture.
  Shape shape;            ///< Of the batch.
  std::int64_t steps;     ///< Those that were timed.
  double median_ms;       ///< Of one step.
  double fastest_ms;      ///< Of one step.
  std::string unit;       ///< "images" or "tokens".
  double units_a_second;  ///< At the median.
};

/// Times single steps on one batch. Each reads its result, and so waits for the device.
Timing benchmark(BackendChoice backend, const BenchOptions& options);

}  // namespace kiln::tasks
