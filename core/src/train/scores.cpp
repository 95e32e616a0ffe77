#include <algorithm>

#include "kiln/train/loop.hpp"

namespace kiln {
namespace train {

Metric accuracy() {
  return {"accuracy", [](const TensorData& output, const TensorData& target) {
            const Shape& shape = output.shape();
            detail::require(shape.rank() >= 2 && target.shape() == shape.before(1) + shape.from(2),
                            "accuracy: the output {} and the target {} must be [N, C, ...] and [N, ...]", shape,
                            target.shape());
            const std::vector<double> scores = output.to_vector<double>();
            const std::vector<std::int64_t> classes = target.to_vector<std::int64_t>();
            const std::int64_t plane = shape.from(2).numel();
            double right = 0;
            for (std::int64_t i = 0; i < std::ssize(classes); ++i) {
              const double* first = scores.data() + i / plane * shape[1] * plane + i % plane;
              std::int64_t best = 0;
              for (std::int64_t c = 1; c < shape[1]; ++c) best = first[c * plane] > first[best * plane] ? c : best;
              right += best == classes[i] ? 1 : 0;
            }
            return right / static_cast<double>(plane);
          }};
}

Json EpochReport::to_json(std::string_view split) const {
  Json line = Json::object({{"epoch", epoch}, {"step", step}, {"train_loss", train_loss}});
  for (const auto& [name, score] : validation) line.add(detail::text("{}_{}", split, name), score);
  line.add("lr", lr);
  line.add("seconds", seconds);
  line.add("communication_seconds", communication_seconds);
  line.add("samples_per_second", samples_per_second);
  return line;
}

EpochReport EpochReport::from_json(const Json& line, std::string_view split) {
  EpochReport report{line.at("epoch").integer(),
                     line.at("step").integer(),
                     line.at("train_loss").real(),
                     {},
                     line.at("lr").real(),
                     line.at("seconds").real(),
                     line.at("communication_seconds").real(),
                     line.at("samples_per_second").real()};
  const std::string prefix = std::string(split) + "_";
  for (const std::string& key : line.keys()) {
    if (key.starts_with(prefix)) report.validation[key.substr(prefix.size())] = line.at(key).real();
  }
  return report;
}

}  // namespace train

train::Scores detail::evaluate(const Learner::Scorer& scorer, const AnyLoader& loader,
                               const std::vector<train::Metric>& metrics, train::Communicator& job) {
  require(loader.size() > 0, "there is no batch to evaluate");
  // Sums over all batches. The metrics' totals follow these.
  enum Sum : std::uint8_t {
    samples,
    loss_by_samples,
    weights,
    loss_by_weights,
    uneven_batches,
    unweighed_batches,
    count
  };
  TensorData totals = TensorData::full({Sum::count + std::ssize(metrics)}, 0, DType::f64);
  std::span<double> sums = totals.mutable_values<double>();
  AnyLoader::Stream stream(loader, 0, 0, {job.rank(), job.size()});
  for (AnyLoader::Item item; stream.next(item);) {
    if (item.batch == nullptr) continue;
    const Learner::Outcome outcome = scorer(item.batch.get());
    for (std::size_t i = 0; i < metrics.size(); ++i)
      sums[Sum::count + i] += metrics[i].total(outcome.output, outcome.target);
    const LossWeight weight = outcome.weight.value_or(LossWeight());
    sums[samples] += static_cast<double>(item.indices.size());
    sums[loss_by_samples] += outcome.loss * static_cast<double>(item.indices.size());
    sums[weights] += weight.weight;
    sums[loss_by_weights] += weight.weight == 0 ? 0 : outcome.loss * weight.weight;
    sums[uneven_batches] += weight.is_uneven ? 1 : 0;
    sums[unweighed_batches] += outcome.weight ? 0 : 1;
  }
  job.sum(totals);
  sums = totals.mutable_values<double>();
  const bool goes_by_weight = sums[uneven_batches] > 0 && sums[unweighed_batches] == 0;
  train::Scores scores{
      {"loss", goes_by_weight ? sums[loss_by_weights] / sums[weights] : sums[loss_by_samples] / sums[samples]}};
  for (std::size_t i = 0; i < metrics.size(); ++i) scores[metrics[i].name] = sums[Sum::count + i] / sums[samples];
  return scores;
}

}  // namespace kiln
