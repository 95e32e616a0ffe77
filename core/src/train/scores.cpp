#include <algorithm>

#include "kiln/train/loop.hpp"

namespace kiln {
namespace train {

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
  EpochReport report{.epoch = line.at("epoch").integer(),
                     .step = line.at("step").integer(),
                     .train_loss = line.at("train_loss").real(),
                     .lr = line.at("lr").real(),
                     .seconds = line.at("seconds").real(),
                     .communication_seconds = line.at("communication_seconds").real(),
                     .samples_per_second = line.at("samples_per_second").real()};
  const std::string prefix = std::string(split) + "_";
  for (const std::string& key : line.keys()) {
    if (key.starts_with(prefix)) report.validation[key.substr(prefix.size())] = line.at(key).real();
  }
  return report;
}

}  // namespace train

namespace detail {
namespace {

/// Every process's array, by rank. One that has none gives an empty one.
std::vector<TensorData> gather_all(train::Communicator& job, const TensorData& own) {
  if (job.size() == 1) return {own};
  // A communicator only sums, so each fills its own part of an array of zeros.
  constexpr std::int64_t header = max_rank + 2;
  TensorData layouts = TensorData::full({job.size(), header}, 0, DType::f64);
  const std::span<double> layout = layouts.mutable_values<double>().subspan(job.rank() * header);
  layout[0] = static_cast<double>(own.dtype());
  layout[1] = static_cast<double>(own.shape().rank());
  std::ranges::copy(own.shape(), layout.begin() + 2);
  job.sum(layouts);

  std::vector<TensorMeta> metas;
  std::vector<std::int64_t> starts{0};
  for (int rank = 0; rank < job.size(); ++rank) {
    const std::vector<std::int64_t> entry = layouts.row(rank).to_vector<std::int64_t>();
    metas.push_back({Dims(std::span(entry).subspan(2, entry[1])), static_cast<DType>(entry[0])});
    starts.push_back(starts.back() + metas.back().shape.numel());
  }
  TensorData values = TensorData::full({starts.back()}, 0, DType::f64);
  std::ranges::copy(own.to_vector<double>(), values.mutable_values<double>().begin() + starts[job.rank()]);
  job.sum(values);
  std::vector<TensorData> all;
  all.reserve(metas.size());
  for (const TensorMeta& meta : metas)
    all.push_back(values.rows(starts[all.size()], meta.shape.numel()).reshape(meta.shape).cast(meta.dtype));
  return all;
}

/// The sums over all batches from which the loss and the metrics that are means follow.
class ScoreSums {
 public:
  explicit ScoreSums(const std::vector<train::Metric>& metrics)
      : metrics_(metrics), sums_(first_metric + 2 * metrics.size()) {}

  void add(const Learner::Outcome& outcome, double batch_size) {
    const LossWeight weight = outcome.weight.value_or(LossWeight());
    sums_[samples] += batch_size;
    sums_[loss_by_samples] += outcome.loss * batch_size;
    sums_[weights] += weight.weight;
    sums_[loss_by_weights] += weight.weight == 0 ? 0 : outcome.loss * weight.weight;
    sums_[uneven_batches] += weight.is_uneven ? 1 : 0;
    sums_[unweighted_batches] += outcome.weight ? 0 : 1;
    for (std::size_t i = 0; i < metrics_.size(); ++i) {
      if (metrics_[i].start) continue;
      sums_[first_metric + 2 * i] += metrics_[i].total(outcome.output, outcome.target);
      sums_[first_metric + 2 * i + 1] += metrics_[i].count ? metrics_[i].count(outcome.target) : batch_size;
    }
  }

  train::Scores means(train::Communicator& job) const {
    TensorData totals = TensorData::from(sums_, {std::ssize(sums_)});
    job.sum(totals);
    const std::span<const double> all = totals.values<double>();
    const bool goes_by_weight = all[uneven_batches] > 0 && all[unweighted_batches] == 0;
    train::Scores scores{
        {"loss", goes_by_weight ? all[loss_by_weights] / all[weights] : all[loss_by_samples] / all[samples]}};
    for (std::size_t i = 0; i < metrics_.size(); ++i)
      scores[metrics_[i].name] = all[first_metric + 2 * i] / all[first_metric + 2 * i + 1];
    return scores;
  }

 private:
  /// Each metric's total and divisor follow these.
  enum Sum : std::uint8_t {
    samples,
    loss_by_samples,
    weights,
    loss_by_weights,
    uneven_batches,
    unweighted_batches,
    first_metric
  };

  const std::vector<train::Metric>& metrics_;
  std::vector<double> sums_;
};

}  // namespace

train::Scores evaluate(const Learner::Scorer& scorer, const AnyLoader& loader,
                       const std::vector<train::Metric>& metrics, train::Communicator& job,
                       const std::function<void(const TensorData&, const TensorData&)>& on_batch) {
  require(loader.size() > 0, "there is no batch to evaluate");
  ScoreSums sums(metrics);
  std::map<std::string, std::unique_ptr<AnyAccumulator>> accumulators;
  for (const train::Metric& metric : metrics) {
    require(metric.start || metric.total, "the metric '{}' has neither a total nor an accumulator", metric.name);
    if (metric.start) accumulators[metric.name] = metric.start();
  }
  AnyLoader::Stream stream(loader, 0, 0, {job.rank(), job.size()});
  for (AnyLoader::Item item; stream.next(item);) {
    const Learner::Outcome outcome = item.batch != nullptr ? scorer(item.batch.get()) : Learner::Outcome();
    if (item.batch != nullptr) sums.add(outcome, static_cast<double>(item.indices.size()));
    if (accumulators.empty() && !on_batch) continue;
    const std::vector<TensorData> outputs = gather_all(job, outcome.output);
    const std::vector<TensorData> targets = gather_all(job, outcome.target);
    for (std::size_t rank = 0; rank < outputs.size(); ++rank) {
      if (outputs[rank].shape().numel() == 0) continue;
      for (const auto& [name, accumulator] : accumulators) accumulator->add(outputs[rank], targets[rank]);
      if (on_batch) on_batch(outputs[rank], targets[rank]);
    }
  }
  train::Scores scores = sums.means(job);
  for (const auto& [name, accumulator] : accumulators) scores[name] = accumulator->result();
  return scores;
}

}  // namespace detail
}  // namespace kiln
