#include "reading.hpp"

#include <filesystem>

#include "kiln/base/progress_bar.hpp"

namespace kiln::tasks {

using detail::option;

bool reads_text(const ModelCard& card) { return card.architecture().input == models::Input::text; }

void require_absent(std::initializer_list<std::pair<std::string_view, bool>> are_set, std::string_view what) {
  for (const auto& [field, is_set] : are_set)
    detail::require_usage(!is_set, "{} does not apply to {}", option(field), what);
}

data::OpenOptions open_options(const ModelCard& card, const InputOptions& input) {
  detail::require_not_for_speech(card);
  // The row of an exported model does not say what it reads.
  const bool has_volumes = card.sample_shape && card.sample_shape->rank() == 4;
  data::OpenOptions options{.spatial_axes = has_volumes ? 3 : card.architecture().spatial_axes(),
                            .shape = card.stored_shape ? card.stored_shape : card.sample_shape,
                            .preprocessing = card.preprocessing.value_or(data::Preprocessing{}),
                            .header = input.header,
                            .on_warning = input.on_warning,
                            .decimal_mark = input.decimal_mark,
                            .date_order = input.date_order};
  // Weights that do not say were trained on 8 bits.
  if (card.preprocessing && !card.preprocessing->keeps_depth) options.preprocessing.keeps_depth = false;
  if (input.preprocess) options.preprocessing = *input.preprocess;
  if (input.size) options.preprocessing.size = *input.size;
  if (input.channel_axis) options.preprocessing.channel_axis = *input.channel_axis;
  if (input.shape) options.shape = input.shape;
  return options;
}

data::OpenOptions options_of_trained(const ModelCard& card, const InputOptions& input) {
  data::OpenOptions options = open_options(card, input);
  options.takes_raw_features = true;  // unless its card has a table's encoding
  if (card.has_class_names) options.classes = card.classes;
  if (const std::optional<data::Task> targets = task_of(card).targets; targets != data::Task::classification)
    options.task = targets;
  // `preprocess` replaces what is done to pictures, but not what was learnt from the training data.
  const data::Preprocessing learnt = open_options(card, {}).preprocessing;
  data::Preprocessing& chosen = options.preprocessing;
  std::tie(chosen.keeps_depth, chosen.darkest, chosen.brightest, chosen.targets) =
      std::tie(learnt.keeps_depth, learnt.darkest, learnt.brightest, learnt.targets);
  if (learnt.table) std::tie(chosen.table, chosen.csv_bytes) = std::tie(learnt.table, learnt.csv_bytes);
  if (chosen.channels == 0 && card.sample_shape && card.sample_shape->rank() > 0)
    chosen.channels = (*card.sample_shape)[0];
  return options;
}

void require_fits(const ModelCard& card, const std::string& name, const Shape& sample) {
  const Shape trained = card.sample_shape.value_or(sample);
  const bool differs_only_in_size = sample.rank() == trained.rank() && sample.rank() > 0 && sample[0] == trained[0];
  detail::require(sample == trained || (card.architecture().takes_any_size && differs_only_in_size),
                  "a sample is {}, but {} was trained on {}; {} resizes pictures", sample, name, trained,
                  option("size"));
}

void require_readable(const AnyModel& model, const data::Samples& samples, const InputOptions& input) {
  detail::require_usage(!samples.are_picture_files() || model.card().preprocessing || input.preprocess,
                        "{0}: these weights do not say how to prepare pictures; add {1} imagenet or {1} none",
                        model.name(), option("preprocess"));
  require_fits(model.card(), model.name(), samples.shape());
}

AnyModel open_for_samples(BackendChoice backend, pretrained::StoredModel stored, const nn::LoadOptions& options,
                          const std::function<Shape(const ModelCard&)>& find_sample) {
  stored.name_classes();
  if (stored.card.sample_shape || stored.exported || stored.architecture().has_config)
    return AnyModel::open(backend, std::move(stored), options);
  const Shape sample = find_sample(stored.card);
  stored.card.sample_shape = sample;
  return detail::in_context(detail::text("for samples {}", sample),
                            [&] { return AnyModel::open(backend, stored, options); });
}

Split split_of(const data::LabelledSet& set, bool is_table) {
  Split split{.size = set.size(),
              .batches = [set](const data::LoaderOptions& options) { return Batches(set, options); },
              .name = [set](std::int64_t index) { return set.name(index); }};
  if (!is_table) split.picture = [set](std::int64_t index) { return set.get(index).input; };
  return split;
}

bool is_running_text(const std::string& path) {
  return path.ends_with(".txt") && std::filesystem::is_regular_file(path) && !data::holds_table(path);
}

std::int64_t checked_context(std::optional<std::int64_t> given, std::int64_t usual, std::int64_t longest) {
  detail::require_usage(given <= longest, "{} is {}, but the model's context holds {}", option("context"),
                        given.value_or(0), longest);
  return given.value_or(std::min(usual, longest));
}

text::Corpus open_corpus(const std::string& path, const text::Tokenizer& tokenizer, const InputOptions& input,
                         bool shows_progress) {
  if (path.empty()) return text::Corpus::from_text(text::sample_text(), tokenizer, {.threads = input.threads});
  detail::ProgressBar bar;
  const auto show = [&](double share) {
    if (shows_progress) bar.show("tokenizing", share);
  };
  return text::Corpus::from_file(path, tokenizer, {.threads = input.threads, .on_progress = show});
}

Split split_of(const text::Corpus& corpus, std::int64_t context, const std::string& path, std::string_view part) {
  detail::require(corpus.size() > context, "{}: {} has {} tokens, too few for one sample with {} {}",
                  path.empty() ? "the sample text" : path, part, corpus.size(), option("context"), context);
  return {.size = (corpus.size() - 1) / context,
          .batches = [corpus, context](const data::LoaderOptions& options) { return corpus.loader(context, options); },
          .corpus = corpus};
}

Split split_of(text::LabelledTexts texts, const text::Tokenizer& tokenizer, std::int64_t context,
               const std::string& path) {
  const auto shared = std::make_shared<const text::LabelledTexts>(std::move(texts));
  const auto batches = [=](const data::LoaderOptions& options) {
    return detail::in_context(path, [&] { return shared->loader(tokenizer, context, options); });
  };
  return {.size = shared->size(), .batches = batches, .name = [shared](std::int64_t index) {
            return shared->texts.at(static_cast<std::size_t>(index));
          }};
}

std::string summary_of(const Task& task, const train::Scores& scores) {
  std::string summary;
  for (const report::Figure& figure : task.figures(scores))
    summary += detail::text("{}{} {}", summary.empty() ? "" : ", ", figure.label, figure.value);
  return summary;
}

}  // namespace kiln::tasks
