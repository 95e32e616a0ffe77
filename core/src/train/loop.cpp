#include "kiln/train/loop.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "checkpoint.hpp"
#include "history_files.hpp"
#include "kiln/nn/lora.hpp"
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
  for (const auto& [name, value] :
       {std::pair("epochs", options.epochs), std::pair("steps", options.steps.value_or(1)),
        std::pair("patience", options.patience.value_or(1)), std::pair("accumulate", options.accumulate),
        std::pair("loss_read_interval", options.loss_read_interval.value_or(1)),
        std::pair("checkpoint_every", options.checkpoint_every.value_or(1))}) {
    require(value > 0 && value <= INT32_MAX, "Trainer: {} is {}, but must be from 1 to {}", name, value, INT32_MAX);
  }
  require(validation != nullptr || !options.patience, "Trainer: patience needs validation data");
  require(options.accumulate <= train.options().batch_size, "Trainer: a batch of {} cannot be split into {} passes",
          train.options().batch_size, options.accumulate);
  require(options.accumulate == 1 || !options.sync_batch_norm,
          "Trainer: sync_batch_norm needs the whole batch at once, so accumulate must be 1");
  require(options.warmup_steps >= 0, "Trainer: warmup_steps is {}, but must not be negative", options.warmup_steps);
  const double decay = options.weight_average.value_or(0);
  require(decay >= 0 && decay < 1, "Trainer: weight_average is {}, but must be at least 0 and below 1", decay);
  require(validation != nullptr || !options.restore_best, "Trainer: restore_best needs validation data");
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

struct UnreadLoss {
  std::int64_t step;
  double samples;
  std::function<StepReading()> read;
  double loss = 0;
};

std::int64_t loss_read_interval_of(const train::TrainOptions& options, Device device) {
  if (options.job->size() > 1) return 1;
  return options.loss_read_interval.value_or(device == Device::cpu() || options.on_step ? 1 : gpu_loss_read_interval);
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
        display_(options.prints_progress && job_.rank() == 0, options.unit),
        plateau_(options.plateau) {
    settings_ = {options.settings, own_settings()};
    if (learner.has_lora()) note_frozen_weights();
    if (folder_ != nullptr) never_finite_ = non_finite_names(learner.weights());
    state_ = restore_checkpoint(folder_, learner, settings_, options.allow_lr_change, job_);
    if (!state_.best_step && state_.best_epoch > 0) state_.best_step = history().at(state_.best_epoch - 1).step;
    if (state_.start_time == 0)
      state_.start_time = std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
    // A kill may have come between the last checkpoint and the files that follow from it.
    if (!state_.history.empty() && history().back().step == state_.step) write_results(published_weights());
    if (state_.step > 0 && state_.planned_steps < steps_) extend();
    state_.planned_steps = steps_;
    for (const train::EpochReport& report : history()) {
      if (plateau_) plateau_->observe(report.validation.at("loss"));
    }
  }

  train::TrainResult run() {
    while (!is_done() && signal_ == 0) run_epoch();
    if (is_done()) finish();
    return {.epochs = history(),
            .steps = state_.step,
            .seconds = state_.seconds,
            .best_epoch = state_.best_epoch,
            .stopped_early = state_.stopped_early,
            .signal = is_done() ? 0 : signal_};
  }

 private:
  Json own_settings() const {
    return Json::object(
        {{"steps", steps_},
         {"samples", train_.sample_count()},
         {"batch_size", train_.options().batch_size},
         {"seed", train_.seed()},
         {"shuffle", train_.options().shuffle},
         {"drop_last", train_.options().drop_last},
         {"lr", to_json(learner_.base_rates())},
         {"warmup_steps", options_.warmup_steps},
         {"weight_average", to_json(options_.weight_average)},
         {"max_grad_norm", to_json(options_.max_grad_norm)},
         {"monitor", text("{}, {} is better", options_.monitor, is_lower_better() ? "lower" : "higher")}});
  }

  /// With LoRA, those are neither in the checkpoint nor sent to other processes, so they must be the same by
  /// themselves.
  void note_frozen_weights() {
    const std::string own = text("{:016x}", learner_.frozen_fingerprint());
    require(broadcast_text(job_, own) == own, "the frozen weights of process {} differ from those of process 0",
            job_.rank());
    settings_.trainer.add("frozen_weights_checksum", own);
  }

  std::vector<train::EpochReport> history() const {
    std::vector<train::EpochReport> reports;
    reports.reserve(state_.history.size());
    for (const std::string& line : state_.history)
      reports.push_back(train::EpochReport::from_json(Json::parse(line), options_.validation_name));
    return reports;
  }
  bool is_done() const { return state_.step >= steps_ || state_.stopped_early; }
  std::int64_t epochs() const { return (steps_ + train_.size() - 1) / train_.size(); }

  bool is_lower_better() const {
    const auto metric = std::ranges::find(options_.metrics, options_.monitor, &train::Metric::name);
    return options_.monitor == "loss" || metric->better == train::Better::lower;
  }

  /// Goes on with a run that was planned to be shorter.
  void extend() {
    if (state_.stopped_early) return display_.note("this run has stopped early, so more steps change nothing");
    const bool has_ended = state_.step == state_.planned_steps;
    // An epoch that the old end cut short is finished, and reported, anew.
    if (has_ended && state_.step % train_.size() != 0) state_.history.pop_back();
    if (!options_.schedule) return;
    const double before = options_.schedule(state_.step - 1, state_.planned_steps);
    const double after = options_.schedule(state_.step, steps_);
    if (before != after) {
      display_.note(
          text("the schedule now spans {} steps, not {}, so its factor for the learning rate goes from {:.3g} to "
               "{:.3g} at step {}",
               steps_, state_.planned_steps, before, after, state_.step + 1));
    }
  }

  void run_epoch() {
    const std::int64_t epoch = state_.step / train_.size();
    const std::int64_t last_step = std::min(steps_, (epoch + 1) * train_.size());
    Clock::time_point mark = Clock::now();
    // Each pass reads its piece of a batch as a process of its own would.
    const auto passes = static_cast<int>(options_.accumulate);
    std::vector<AnyLoader::Stream> streams;
    streams.reserve(passes);
    for (int pass = 0; pass < passes; ++pass)
      streams.emplace_back(train_, epoch, state_.step % train_.size(),
                           data::Shard{job_.rank() * passes + pass, job_.size() * passes}, passes);
    while (state_.step < last_step) {
      std::vector<AnyLoader::Item> pieces(streams.size());
      for (std::size_t i = 0; i < streams.size(); ++i) streams[i].next(pieces[i]);
      take_step(pieces);
      const bool is_due = signal_ != 0 || (options_.checkpoint_every && state_.step % *options_.checkpoint_every == 0);
      if (is_due || state_.step == last_step || std::ssize(unread_) >= loss_read_interval_)
        read_losses(epoch + 1, mark);
      if (!is_due || state_.step == last_step) continue;
      save(folder_ != nullptr ? learner_.weights() : StateDict());
      if (signal_ != 0) return;
    }
    end_epoch(epoch + 1, mark);
  }

  void set_learning_rate() {
    if (!options_.schedule && !plateau_ && options_.warmup_steps == 0) return;
    const double scheduled = options_.schedule ? options_.schedule(state_.step, steps_) : 1;
    const double warm = options_.warmup_steps > 0 ? optim::WarmUpSchedule{options_.warmup_steps}(state_.step) : 1;
    learner_.set_lr_factor(scheduled * warm * (plateau_ ? plateau_->factor : 1));
  }

  void take_step(const std::vector<AnyLoader::Item>& pieces) {
    set_learning_rate();
    std::vector<Learner::Pass> passes;
    for (const AnyLoader::Item& piece : pieces) {
      if (piece.batch != nullptr) passes.push_back({piece.batch.get(), piece.share()});
    }
    const double communicated = job_.seconds();
    Learner::SharedLoss loss;
    {
      // One draw a step keeps the processes' sequences together, while their dropout masks differ.
      const LocalSeed own(Generator::stream(next_generator().state(), static_cast<std::uint64_t>(job_.rank())).state());
      loss = learner_.learn(passes, loss_read_interval_ == 1);
    }
    signal_ = train::StopSignals::received();
    if (job_.size() > 1) {
      StepReading reading = loss.read();
      const double part = loss.share == 0 ? 0 : reading.loss * loss.share;
      TensorData news = TensorData::from<double>({part, static_cast<double>(signal_), signal_ != 0 ? 1.0 : 0.0}, {3});
      job_.sum(news);
      const std::span<const double> all = news.values<double>();
      reading.loss = all[0];
      loss.read = [reading] { return reading; };
      signal_ = all[2] > 0 ? static_cast<int>(all[1] / all[2]) : 0;
    }
    unread_.push_back({++state_.step, static_cast<double>(pieces[0].full_size), std::move(loss.read)});
    if (options_.weight_average) {
      // The decay starts low, so that the first weights are soon forgotten.
      const auto step = static_cast<double>(state_.step);
      learner_.update_average(1 - std::min(*options_.weight_average, step / (step + 9)));
    }
    state_.epoch_communication_seconds += job_.seconds() - communicated;
  }

  void read_losses(std::int64_t epoch, Clock::time_point& mark) {
    for (UnreadLoss& each : unread_) {
      const StepReading reading = each.read();
      each.loss = reading.loss;
      require(std::isfinite(each.loss),
              "the loss is {} at step {}; try a lower learning rate, and check the scale of the data",
              std::isnan(each.loss) ? "NaN" : "infinite", each.step);
      if (reading.complaint)
        fail("{} at step {}, though the loss is finite; debug::DetectAnomaly finds the op", *reading.complaint,
             each.step);
      state_.epoch_loss += each.loss * each.samples;
      state_.epoch_samples += each.samples;
    }
    const double seconds = lap(mark);
    state_.epoch_seconds += seconds;
    state_.seconds += seconds;
    for (const UnreadLoss& each : std::exchange(unread_, {})) report_step(epoch, each.step, each.loss);
  }

  void report_step(std::int64_t epoch, std::int64_t step, double loss) {
    if (job_.rank() != 0) return;
    const double left = state_.seconds / static_cast<double>(state_.step) * static_cast<double>(steps_ - state_.step);
    const train::StepReport report{.epoch = epoch,
                                   .step = step,
                                   .epochs = epochs(),
                                   .steps = steps_,
                                   .loss = state_.epoch_loss / state_.epoch_samples,
                                   .samples_per_second = state_.epoch_samples / state_.epoch_seconds,
                                   .seconds_left = left,
                                   .step_loss = loss};
    display_.show(report);
    if (options_.on_step) options_.on_step(report);
  }

  void end_epoch(std::int64_t epoch, Clock::time_point mark) {
    if (job_.size() > 1) share_weights(job_, learner_);  // batch norm's statistics differ between processes
    const double samples = std::exchange(state_.epoch_samples, 0);
    const double seconds = std::exchange(state_.epoch_seconds, 0);
    train::EpochReport report{.epoch = epoch,
                              .step = state_.step,
                              .train_loss = std::exchange(state_.epoch_loss, 0) / samples,
                              .lr = learner_.lr(),
                              .seconds = seconds,
                              .communication_seconds = std::exchange(state_.epoch_communication_seconds, 0),
                              .samples_per_second = samples / seconds};
    if (validation_ != nullptr) {
      report.validation = validate(epoch);
      require(!std::isnan(report.validation.at("loss")), "the {} loss is NaN after step {}; try a lower learning rate",
              options_.validation_name, state_.step);
      judge(epoch, report.validation.at(options_.monitor));
      if (plateau_) plateau_->observe(report.validation.at("loss"));
    }
    state_.seconds += lap(mark);
    state_.history.push_back(report.to_json(options_.validation_name).dump());
    const bool keeps_best = options_.restore_best && options_.folder == nullptr && state_.best_step == state_.step;
    const StateDict weights = folder_ != nullptr || keeps_best ? learner_.weights() : StateDict();
    if (keeps_best) best_weights_ = averaged(weights);
    save(weights);
    if (folder_ != nullptr) write_results(averaged(weights));
    display_.show(report, epochs(), options_.validation_name);
    if (options_.on_epoch && job_.rank() == 0) options_.on_epoch(report);
  }

  /// `weights` with the average in the place of the parameters, if one is kept.
  StateDict averaged(StateDict weights) const {
    for (const auto& [name, average] : learner_.average()) weights.at(name) = average.cast(weights.at(name).dtype());
    return weights;
  }

  StateDict published_weights() const { return folder_ != nullptr ? averaged(learner_.weights()) : StateDict(); }

  train::Scores validate(std::int64_t epoch) {
    const StateDict trained = options_.weight_average ? learner_.weights() : StateDict();
    if (options_.weight_average) learner_.load_weights(averaged(trained));
    const Learner::Scorer scorer = learner_.scorer();
    if (options_.weight_average) learner_.load_weights(trained);
    if (!options_.on_validation_batch) return evaluate(scorer, *validation_, options_.metrics, job_);
    return evaluate(scorer, *validation_, options_.metrics, job_,
                    [&](const TensorData& output, const TensorData& target) {
                      if (job_.rank() == 0) options_.on_validation_batch(epoch, output, target);
                    });
  }

  /// Leaves the model with the weights that the run has given.
  void finish() {
    if (state_.stopped_early)
      display_.say(text("stopped early: no better {} {} since epoch {}", options_.validation_name, options_.monitor,
                        state_.best_epoch));
    if (options_.restore_best) {
      display_.say(text("restoring the weights of epoch {}", state_.best_epoch));
      if (folder_ != nullptr) {
        best_weights_ = io::weights_format.read(folder_->best_weights_file()).tensors;
        if (learner_.has_lora())
          best_weights_ = with_zero_lora(std::move(best_weights_), learner_.weights());
        else
          io::weights_format.write(folder_->weights_file(), {best_weights_, options_.metadata});
      }
      learner_.load_weights(from_rank_0(job_, std::move(best_weights_)));
    } else if (options_.weight_average) {
      learner_.load_weights(averaged(learner_.weights()));
    }
    if (folder_ != nullptr && learner_.has_lora())
      write_weights(folder_->weights_file(), {learner_.merged_weights().tensors, options_.metadata});
  }

  void judge(std::int64_t epoch, double score) {
    const bool is_better = is_lower_better() ? score < state_.best_score : score > state_.best_score;
    if (is_better || state_.best_epoch == 0 || (std::isnan(state_.best_score) && !std::isnan(score))) {
      state_.best_epoch = epoch;
      state_.best_step = state_.step;
      state_.best_score = score;
    }
    state_.stopped_early = options_.patience && epoch - state_.best_epoch >= *options_.patience && state_.step < steps_;
  }

  void save(const StateDict& weights) {
    state_.random_state = random_state();
    if (folder_ == nullptr) return;
    for (const std::string& name : non_finite_names(weights)) {
      require(never_finite_.contains(name), "'{}' holds NaN or infinity after step {}; try a lower learning rate", name,
              state_.step);
    }
    save_checkpoint(*folder_, weights, learner_, state_, settings_);
  }

  /// All of these follow from the checkpoint at an epoch's end, so writing them again does no harm.
  void write_results(const StateDict& tensors) {
    if (folder_ == nullptr) return;
    const io::TensorFile weights{tensors, options_.metadata};
    if (!learner_.has_lora()) io::weights_format.write(folder_->weights_file(), weights);
    if (state_.best_step == state_.step) io::weights_format.write(folder_->best_weights_file(), weights);
    history_files_.update(*folder_, state_.history, options_.validation_name, state_.start_time);
  }

  Learner& learner_;
  const AnyLoader& train_;
  const AnyLoader* validation_;
  const train::TrainOptions& options_;
  train::Communicator& job_;
  const train::RunFolder* folder_;
  std::int64_t steps_;
  ProgressDisplay display_;
  RunSettings settings_;
  std::optional<optim::PlateauSchedule> plateau_;
  /// Tensors such as masks, which held an infinity from the start.
  std::set<std::string> never_finite_;
  RunState state_;
  HistoryFiles history_files_;
  /// Only for `restore_best`. A run with a folder has them in a file.
  StateDict best_weights_;
  std::int64_t loss_read_interval_ = loss_read_interval_of(options_, learner_.device());
  std::vector<UnreadLoss> unread_;
  int signal_ = 0;
};

}  // namespace

train::TrainResult fit(Learner& learner, const AnyLoader& train, const AnyLoader* validation,
                       const train::TrainOptions& options) {
  check_options(options, train, validation);
  const AnyLoader seeded = train.with_seed(seed_of_run(train, options.folder, *options.job));
  return Loop(learner, seeded, validation, options).run();
}

}  // namespace kiln::detail
