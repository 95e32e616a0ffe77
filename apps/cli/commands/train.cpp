#include <algorithm>
#include <filesystem>

#include "cli/text_data.hpp"
#include "cli/training/run.hpp"
#include "kiln/base/machine.hpp"

#ifdef KILN_HAS_MPI
#include "kiln/train/mpi.hpp"
#endif

namespace kiln::cli {
namespace {

bool trains_on_text(const Training& training) {
  const TrainFlags& flags = training.flags;
  if (training.first) return training.first->card && facts_of(training.first->card->model).reads_text();
  if (!flags.model) return !flags.label_column && !flags.task && is_running_text(flags.data);
  const auto model = parse_enum<ModelKind>(*flags.model);
  if (facts_of(model).has_config && !flags.gpt.config_for(model, usual_context))
    throw UsageError(detail::text("a {} starts from published weights, which --init names", model));
  return facts_of(model).reads_text();
}

/// Only rank 0 may be able to see the run's folder.
std::optional<Json> settings_to_resume(const TrainFlags& flags, train::Communicator& job) {
  const std::string checkpoint = flags.out.value_or("") + "/checkpoint.safetensors";
  std::string settings;
  if (job.rank() == 0 && flags.resume && std::filesystem::exists(checkpoint))
    settings = detail::checkpoint_settings(checkpoint).dump();
  settings = detail::broadcast_text(job, settings);
  if (settings.empty()) return std::nullopt;
  return Json::parse(settings);
}

int train_in(train::Communicator& job, const TrainFlags& flags) {
  Training training{flags, job, flags.compute.start(/*needs_gradients=*/true), {}, settings_to_resume(flags, job)};
  if (flags.init) {
    training.first.emplace(*flags.init, flags.model, flags.gpt, flags.text.context.value_or(usual_context));
    training.first->give_logits();
  }
  seed(flags.seed);
  return trains_on_text(training) ? train_on_text(training) : train_on_samples(training);
}

}  // namespace

int run_command(const TrainFlags& flags) {
  if (flags.momentum != 0 && flags.optimizer != "sgd") throw UsageError("--momentum needs --optimizer sgd");
  if (flags.weight_average >= 1) throw UsageError("--weight-average must be below 1");
  if (flags.clip == 0) throw UsageError("--clip must be above 0");
  if (flags.init && flags.out) require_not_an_input(*flags.out, {*flags.init});
#ifdef KILN_HAS_MPI
  train::MpiJob job;
  if (job.size() == 1) return train_in(job, flags);
  TrainFlags own = flags;
  own.compute.threads = flags.compute.threads.value_or(std::min(job.fair_threads(), default_thread_count()));
  own.compute.local_rank = job.local_rank();
  const std::optional<std::string> warning = job.core_warning(*own.compute.threads);
  if (warning && job.rank() == 0) warn(*warning);
  return train_in(job, own);
#else
  detail::require_all_joined(1, "this Kiln was built without MPI");
  return train_in(train::Communicator::alone(), flags);
#endif
}

}  // namespace kiln::cli
