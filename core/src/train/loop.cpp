#include "kiln/train/loop.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "checkpoint.hpp"
#include "progress.hpp"

namespace kiln::detail {
namespace {

using Clock = std::chrono::steady_clock;

/// Returns the seconds since `mark`, and moves it to now.
double lap(Clock::time_point& mark) {
  const Clock::time_point before = std::exchange(mark, Clock::now());
  return std::chrono::duration<double>(mark - before).count();
}

void check_options(const train::TrainOptions& options, const AnyLoader& train, const AnyLoader* validation) {
  require(train.size() > 0, "Trainer: there is no batch to train on");
  for (const auto& [name, value] : {std::pair("epochs", options.epochs), std::pair("steps", options.steps.value_or(1)),
                                    std::pair("patience", options.patience.value_or(1)),
                                    std::pair("checkpoint_every", options.checkpoint_every.value_or(1))}) {
    require(value > 0 && value <= INT32_MAX, "Trainer: {} is {}, but must be from 1 to {}", name, value, INT32_MAX);
  }
  require(validation != nullptr || !options.patience, "Trainer: patience needs validation data");
  require(validation != nullptr || !options.plateau, "Trainer: plateau needs validation data");
  require(options.monitor == "loss" || std::ranges::count(options.metrics, options.monitor, &train::Metric::name) > 0,
          "Trainer: monitor is '{}', which is neither 'loss' nor a metric", options.monitor);
}

std::set<std::string> non_finite_names(const StateDict& weights) {
  std::set<std::string> found;
  for (const auto& [name, data] : weights) {
    const TensorData values = data.cast(data.dtype() == DType::f32 ? DType::f32 : DType::f64);
    const auto is_finite = [](double value) { return std::isfinite(value); };
    const bool are_finite = values.dtype() == DType::f32 ? std::ranges::all_of(values.values<float>(), is_finite)
                                                         : std::ranges::all_of(values.values<double>(), is_finite);
    if (!are_finite) found.insert(name);
  }
  return found;
}

class Loop {
 public:
  Loop(Learner& learner, const AnyLoader& train, const AnyLoader* validation, const train::TrainOptions& options)
      : learner_(learner),
        train_(train),
        validation_(validation),
        options_(options),
        job_(*options.job),
        folder_(job_.rank() == 0 ? options.folder : nullptr),
        steps_(options.steps.value_or(options.epochs * train.size())),
        display_(options.prints_progress && job_.rank() == 0),
        settings_(options.settings),
        plateau_(options.plateau) {
    settings_.add("the number of steps", steps_);
    settings_.add("the number of samples", train.sample_count());
    settings_.add("the batch size", train.options().batch_size);
    settings_.add("the loader's seed", train.options().seed);
    settings_.add("shuffling", train.options().shuffle);
    settings_.add("drop_last", train.options().drop_last);
    if (folder_ != nullptr) never_finite_ = non_finite_names(learner.weights());
    state_ = restore_checkpoint(folder_, learner, settings_, job_);
    for (const train::EpochReport& report : history()) {
      if (plateau_) plateau_->observe(report.validation.at("loss"));
    }
  }

  train::TrainResult run() {
    // A kill may have come between the last checkpoint and the files that follow from it.
    if (!state_.history.empty() && (is_done() || state_.step % train_.size() == 0)) write_results();
    while (!is_done() && signal_ == 0) run_epoch();
    return {history(), state_.step, state_.seconds, state_.best_epoch, state_.stopped_early, is_done() ? 0 : signal_};
  }

 private:
  std::vector<train::EpochReport> history() const {
    std::vector<train::EpochReport> reports;
    reports.reserve(state_.history.size());
    for (const std::string& line : state_.history)
      reports.push_back(train::EpochReport::from_json(Json::parse(line), options_.validation_name));
    return reports;
  }
  bool is_done() const { return state_.step >= steps_ || state_.stopped_early; }
  std::int64_t epochs() const { return (steps_ + train_.size() - 1) / train_.size(); }

  void run_epoch() {
    const std::int64_t epoch = state_.step / train_.size();
    const std::int64_t last_step = std::min(steps_, (epoch + 1) * train_.size());
    Clock::time_point mark = Clock::now();
    AnyLoader::Stream stream(train_, epoch, state_.step % train_.size(), {job_.rank(), job_.size()});
    for (AnyLoader::Item item; state_.step < last_step && stream.next(item);) {
      take_step(item);
      const double seconds = lap(mark);
      state_.epoch_seconds += seconds;
      state_.seconds += seconds;
      report_step(epoch + 1);
      const bool is_due = signal_ != 0 || (options_.checkpoint_every && state_.step % *options_.checkpoint_every == 0);
      if (!is_due || state_.step == last_step) continue;
      save();
      if (signal_ != 0) return;
    }
    end_epoch(epoch + 1, mark);
  }

  void take_step(const AnyLoader::Item& item) {
    const double scheduled = options_.schedule ? options_.schedule(state_.step, steps_) : 1;
    if (options_.schedule || plateau_) learner_.set_lr_factor(scheduled * (plateau_ ? plateau_->factor : 1));
    const double communicated = job_.seconds();
    double loss = 0;
    {
      // One draw a step keeps the processes' sequences together, while their dropout masks differ.
      const LocalSeed own(Generator::stream(next_generator().state(), static_cast<std::uint64_t>(job_.rank())).state());
      const auto [own_loss, share] = learner_.learn(item.batch.get(), item.share());
      loss = share == 0 ? 0 : own_loss * share;
    }
    signal_ = train::StopSignals::received();
    if (job_.size() > 1) {
      TensorData news = TensorData::from<double>({loss, static_cast<double>(signal_), signal_ != 0 ? 1.0 : 0.0}, {3});
      job_.sum(news);
      const std::span<const double> all = news.values<double>();
      loss = all[0];
      signal_ = all[2] > 0 ? static_cast<int>(all[1] / all[2]) : 0;
    }
    ++state_.step;
    require(std::isfinite(loss),
            "the loss is {} at step {}; try a lower learning rate, and check the scale of the data",
            std::isnan(loss) ? "NaN" : "infinite", state_.step);
    state_.epoch_loss += loss * static_cast<double>(item.full_size);
    state_.epoch_samples += static_cast<double>(item.full_size);
    state_.epoch_communication_seconds += job_.seconds() - communicated;
  }

  void report_step(std::int64_t epoch) {
    if (job_.rank() != 0) return;
    const double left = state_.seconds / static_cast<double>(state_.step) * static_cast<double>(steps_ - state_.step);
    const train::StepReport report{epoch,
                                   state_.step,
                                   epochs(),
                                   steps_,
                                   state_.epoch_loss / state_.epoch_samples,
                                   state_.epoch_samples / state_.epoch_seconds,
                                   left};
    display_.show(report);
    if (options_.on_step) options_.on_step(report);
  }

  void end_epoch(std::int64_t epoch, Clock::time_point mark) {
    if (job_.size() > 1) share_weights(job_, learner_);  // batch norm's statistics differ between processes
    const double samples = std::exchange(state_.epoch_samples, 0);
    const double seconds = std::exchange(state_.epoch_seconds, 0);
    train::EpochReport report{
        epoch,         state_.step, std::exchange(state_.epoch_loss, 0) / samples,        {},
        learner_.lr(), seconds,     std::exchange(state_.epoch_communication_seconds, 0), samples / seconds};
    if (validation_ != nullptr) {
      report.validation = evaluate(learner_.scorer(), *validation_, options_.metrics, job_);
      require(!std::isnan(report.validation.at("loss")), "the {} loss is NaN after step {}; try a lower learning rate",
              options_.validation_name, state_.step);
      judge(epoch, report.validation.at(options_.monitor));
      if (plateau_) plateau_->observe(report.validation.at("loss"));
    }
    state_.seconds += lap(mark);
    state_.history.push_back(report.to_json(options_.validation_name).dump());
    save();
    write_results();
    display_.show(report, epochs(), options_.validation_name);
    if (options_.on_epoch && job_.rank() == 0) options_.on_epoch(report);
  }

  void judge(std::int64_t epoch, double score) {
    const bool is_better = options_.monitor == "loss" ? score < state_.best_score : score > state_.best_score;
    if (is_better || state_.best_epoch == 0) {
      state_.best_epoch = epoch;
      state_.best_score = score;
    }
    state_.stopped_early = options_.patience && epoch - state_.best_epoch >= *options_.patience && state_.step < steps_;
  }

  void save() {
    state_.random_state = random_state();
    if (folder_ == nullptr) return;
    const StateDict weights = learner_.weights();
    for (const std::string& name : non_finite_names(weights)) {
      require(never_finite_.contains(name), "'{}' holds NaN or infinity after step {}; try a lower learning rate", name,
              state_.step);
    }
    save_checkpoint(*folder_, weights, learner_.optimizer_state(), state_, settings_);
  }

  /// All of these follow from the checkpoint at an epoch's end, so writing them again does no harm.
  void write_results() const {
    if (folder_ == nullptr) return;
    const io::TensorFile weights{learner_.weights(), options_.metadata};
    io::weights_format.write(folder_->weights_file(), weights);
    if (state_.best_epoch == std::ssize(state_.history))
      io::weights_format.write(folder_->best_weights_file(), weights);
    std::string lines;
    for (const std::string& line : state_.history) lines += line + '\n';
    io::write_file(folder_->metrics_file(), lines);
  }

  Learner& learner_;
  const AnyLoader& train_;
  const AnyLoader* validation_;
  const train::TrainOptions& options_;
  train::Communicator& job_;
  const train::RunFolder* folder_;
  std::int64_t steps_;
  ProgressDisplay display_;
  Json settings_;
  std::optional<optim::PlateauSchedule> plateau_;
  /// Tensors such as masks, which held an infinity from the start.
  std::set<std::string> never_finite_;
  RunState state_;
  int signal_ = 0;
};

}  // namespace

train::TrainResult fit(Learner& learner, const AnyLoader& train, const AnyLoader* validation,
                       const train::TrainOptions& options) {
  check_options(options, train, validation);
  return Loop(learner, train, validation, options).run();
}

}  // namespace kiln::detail
