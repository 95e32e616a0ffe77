// A class for each cell of a picture or a volume.

#include "built_in.hpp"
#include "kiln/tensor/loss.hpp"

namespace kiln::tasks {
namespace {

Outcome cell_loss(const AnyModel& model, const data::Example& batch) {
  const Value<Dynamic> logits = model.forward(batch.input);
  const Shape& masks = batch.target.shape();
  const Shape wanted = Shape{masks[0], model.card().output_count()} + masks.from(1);
  detail::require(logits.shape() == wanted, "the model's output is {}, but must be {} for these masks", logits.shape(),
                  wanted);
  const Shape rows{masks[0], masks.from(1).numel()};
  const Tensor<Dynamic, 3> cells(logits.reshape({rows[0], logits.size(1), rows[1]}));
  const auto labels = Tensor<Dynamic, 2, Int>::from(batch.target.reshape(rows), {DType::i64, cells.device()});
  // With sparse masks no cell of a batch may count, and their mean would be NaN.
  const auto counted = static_cast<double>(
      std::ranges::count_if(batch.target.to_vector<std::int64_t>(), [](std::int64_t c) { return c >= 0; }));
  return {cross_entropy<Reduction::sum>(cells, labels) / std::max(counted, 1.0), logits, counted};
}

/// The class with the greatest of the `logits` [classes, ...] in each cell.
TensorData likeliest_classes(const TensorData& logits) {
  const TensorData floats = logits.cast(DType::f32);
  const std::span<const float> values = floats.values<float>();
  TensorData mask = TensorData::full(logits.shape().from(1), 0, DType::i64);
  const std::span<std::int64_t> best = mask.mutable_values<std::int64_t>();
  const std::int64_t cells = std::ssize(best);
  for (std::int64_t c = 1; c < logits.shape()[0]; ++c) {
    for (std::int64_t i = 0; i < cells; ++i) {
      if (values[c * cells + i] > values[best[i] * cells + i]) best[i] = c;
    }
  }
  return mask;
}

void interpret_cells(const ModelCard& card, std::int64_t top, Prediction& prediction) {
  const TensorData mask = likeliest_classes(prediction.output);
  std::vector<double> shares(static_cast<std::size_t>(prediction.output.shape()[0]));
  for (const std::int64_t c : mask.values<std::int64_t>()) ++shares[c];
  for (double& share : shares) share /= static_cast<double>(mask.shape().numel());
  list_classes(card, top, shares, shares, "share", prediction);
}

class Overlaps final : public Review {
 public:
  explicit Overlaps(const ModelCard& card) : classes_(card.classes.size()) {}

  void add(const TensorData& output, const TensorData& target) override {
    for (std::int64_t row = 0; row < output.shape()[0]; ++row) {
      Masks masks{samples_++, 0, target.row(row).cast(DType::i64), likeliest_classes(output.row(row))};
      const std::span<const std::int64_t> wanted = masks.target.values<std::int64_t>();
      const std::span<const std::int64_t> got = masks.prediction.values<std::int64_t>();
      std::int64_t wrong = 0;
      for (std::size_t i = 0; i < wanted.size(); ++i) {
        if (wanted[i] < 0) continue;
        ++classes_.at(wanted[i]).targets;
        ++classes_.at(got[i]).predicted;
        if (got[i] == wanted[i])
          ++classes_[got[i]].right;
        else
          ++wrong;
      }
      masks.loss = static_cast<double>(wrong) / static_cast<double>(wanted.size());
      worst_.add(std::move(masks));
    }
  }

  std::string write(report::Page& page, const AnyModel& model, const Split& test) const override {
    add_class_table(page, model.card(), classes_, "Cells");
    std::vector<report::Tile> tiles;
    for (const Masks& masks : worst_.all()) {
      tiles.push_back({{test.picture(masks.sample), report::coloured(masks.target), report::coloured(masks.prediction)},
                       test.name(masks.sample),
                       detail::text("{:.1f}% of the cells are wrong", 100 * masks.loss),
                       ""});
    }
    page.add_tiles("Worst masks", "Each has the sample, its mask and the prediction.", tiles);
    return "";
  }

 private:
  struct Masks {
    std::int64_t sample;
    /// The share of the cells that are wrong.
    double loss;
    TensorData target;
    TensorData prediction;
  };

  std::vector<ClassCounts> classes_;
  std::int64_t samples_ = 0;
  Worst<Masks> worst_{9};
};

}  // namespace

Task segmentation_task() {
  return {.name = "segmentation",
          .targets = data::Task::segmentation,
          .objective = cell_loss,
          .metrics = [](const ModelCard&) { return std::vector{train::mean_iou()}; },
          .figures =
              [](const train::Scores& scores) {
                return std::vector{test_figure("iou", scores), test_figure("loss", scores)};
              },
          .interpret = interpret_cells,
          .review = [](const ModelCard& card) { return std::make_unique<Overlaps>(card); },
          .more_metrics = {train::accuracy(), train::f1_score()}};
}

}  // namespace kiln::tasks
