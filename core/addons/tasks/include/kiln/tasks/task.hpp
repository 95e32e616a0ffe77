#pragma once

#include "kiln/pretrained/any_model.hpp"
#include "kiln/report.hpp"
#include "kiln/text/corpus.hpp"
#include "kiln/text/instructions.hpp"
#include "kiln/train/loop.hpp"

/// What `kiln train`, `eval` and `predict` do, as functions.
namespace kiln::tasks {

using pretrained::AnyModel;
using pretrained::Dynamic;
using pretrained::ModelCard;

/// Inputs with their targets.
using Batches = data::Loader<data::Example>;

/// One part of a data set, whatever files it came from.
struct Split {
  /// The number of its samples.
  std::int64_t size = 0;
  /// Makes a loader of them.
  std::function<Batches(const data::LoaderOptions&)> batches;
  /// What a reader knows a sample by: its file, its row or its text.
  std::function<std::string(std::int64_t index)> name = {};
  /// A sample's input, if those are pictures or volumes.
  std::function<TensorData(std::int64_t index)> picture = {};
  /// The tokens, if it is one long text.
  std::optional<text::Corpus> corpus = {};
  /// What the samples were made of, if it is instructions.
  std::shared_ptr<const text::Instructions> instructions = {};
};

/// What an objective gives for one batch.
struct Outcome {
  Tensor<Dynamic, 0> loss;                    ///< The mean over the batch.
  std::optional<Value<Dynamic>> output = {};  ///< For the metrics and the review, if the task has any.
  std::optional<double> weight = {};          ///< What the mean divides by, if that does not go with the samples.
};

/// What a model says of one input.
struct Prediction {
  std::string input;             ///< Its file, its row or its text.
  std::string short_name;        ///< The same, with a text cut to fit a line.
  TensorData output;             ///< Logits, or a regression's values in their own units.
  std::string text = {};         ///< What that means, such as "Bag 98.1%, Shirt 0.7%". It is empty without a head.
  Json fields = Json::object();  ///< The same for programs.
};

/// Sees the outputs for the test split, and then writes the task's part of the report.
class Review {
 public:
  Review() = default;
  Review(const Review&) = delete;
  Review& operator=(const Review&) = delete;
  virtual ~Review() = default;

  /// Takes in the next batch.
  virtual void add(const TensorData& output, const TensorData& target) = 0;
  /// Returns any text that is worth showing in the terminal too.
  virtual std::string write(report::Page& page, const AnyModel& model, const Split& test) const = 0;
};

/// What a model is trained for. "Add a task" in docs/contributing.md shows one.
struct Task {
  /// What `--task` and the weights call it.
  std::string name;
  /// How the data's targets are read. Without any, the data is one long text, or instructions.
  std::optional<data::Task> targets;
  /// The loss of a batch, whose targets are as `data::LabelledSet` gives them.
  std::function<Outcome(const AnyModel& model, const data::Example& batch)> objective;
  /// The first decides the best epoch by default; without any, the loss does.
  std::function<std::vector<train::Metric>(const ModelCard& card)> metrics;
  /// Those of the test `scores` that a reader should see.
  std::function<std::vector<report::Figure>(const train::Scores& scores)> figures;
  /// Sets the `text` and `fields` of a prediction from its `output`, which it may rescale. It lists `top` classes at
  /// most.
  std::function<void(const ModelCard& card, std::int64_t top, Prediction& prediction)> interpret = {};
  /// Starts a review. Without one, the report has only figures and curves.
  std::function<std::unique_ptr<Review>(const ModelCard& card)> review = {};
  /// Metrics that are computed only when they are monitored.
  std::vector<train::Metric> more_metrics = {};
  /// What transformers' config.json calls it, if that must say.
  std::string problem_type = {};
};

/// Lets `train`, `evaluate` and `predict` find `task` by its name, in the place of any earlier one.
void add_task(Task task);
/// Throws if there is none called `name`.
const Task& task_named(const std::string& name);
/// The one that the model of `card` was trained for.
const Task& task_of(const ModelCard& card);
/// The names of all.
std::vector<std::string> task_names();

}  // namespace kiln::tasks
