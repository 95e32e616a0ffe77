// Training on a table of texts, or on one long text.

#include "kiln/base/table.hpp"
#include "kiln/pretrained/export.hpp"
#include "plan.hpp"
#include "reading.hpp"

namespace kiln::tasks {
namespace {

using detail::grouped_digits;
using detail::option;

pretrained::FileContents text_model_files(const Plan& plan) {
  if (plan.start) return plan.start->files.files_for(plan.card.config);
  return {{"config.json", pretrained::config_file(plan.card.config)}};
}

std::int64_t longest_context(const Plan& plan) {
  return detail::in_context(plan.options.init.value_or(plan.card.model),
                            [&] { return detail::context_length_of(plan.card); });
}

/// The card of the first weights, if their last layer may serve this task.
const ModelCard* trained_head(const Plan& plan) {
  if (!plan.start || plan.options.new_head || plan.start->card.head() != models::Head::classifier) return nullptr;
  const bool predicts_values = !plan.start->card.regression_targets().empty();
  return predicts_values == (plan.task->targets == data::Task::regression) ? &plan.start->card : nullptr;
}

text::TextSplits read_texts(const Plan& plan) {
  const TrainOptions& given = plan.options;
  text::TextSplitOptions options{.text_column = given.input.text_column.value_or("text"),
                                 .label_column = given.input.label_column,
                                 .seed = given.seed,
                                 .needs_validation = plan.needs_validation(),
                                 .header = given.input.header,
                                 .ignored_columns = given.ignored_columns,
                                 .reads_validation_file = !plan.predates_validation_split(),
                                 .task = plan.asked_targets()};
  if (const ModelCard* trained = trained_head(plan)) {
    options.classes = trained->classes;
    if (!trained->regression_targets().empty()) options.trained_target = trained->regression_targets()[0];
  }
  const Json* config = plan.resumed_setting("config");
  if (config != nullptr && options.task != data::Task::regression) options.classes = pretrained::class_names(*config);
  text::TextSplits splits = text::open_text_splits(given.data, options);
  if (plan.predates_validation_split()) splits.train.pairs = splits.test.pairs = {};
  return splits;
}

/// Whether the last layer of the first weights has all of the data's targets. They are then numbered as it has them.
bool adopts_head(const Plan& plan, text::TextSplits& splits) {
  const ModelCard* trained = trained_head(plan);
  if (trained == nullptr) return false;
  if (splits.target) return true;
  if (plan.task->targets == data::Task::multilabel) return splits.classes == trained->classes;
  return splits.adopt_classes(trained->classes);
}

void count_cut_texts(const text::TextSplits& splits, const text::Tokenizer& tokenizer, std::int64_t context,
                     const InputOptions& input) {
  std::int64_t cut = 0;
  std::int64_t all = 0;
  for (const text::LabelledTexts* split : {&splits.train, &splits.validation, &splits.test}) {
    cut += split->count_longer(tokenizer, context);
    all += split->size();
  }
  detail::warn_of_cut_texts(input.on_warning, cut, all, context);
}

}  // namespace

void plan_for_texts(Plan& plan) {
  const TrainOptions& options = plan.options;
  text::TextSplits splits = read_texts(plan);
  if (options.job->rank() == 0) {
    for (const std::string& warning : splits.warnings) detail::warn(options.input.on_warning, warning);
  }
  const bool keeps_head = adopts_head(plan, splits);
  if (!keeps_head && plan.task->targets == data::Task::classification) {
    detail::require(splits.classes.size() > 1,
                    "{}: every text has the class '{:.80}', so there is nothing to learn; {} chooses the classes",
                    options.data, splits.classes.at(0), option("label_column"));
  }
  plan.notes = splits.notes;
  ModelCard& card = plan.card;
  card.classes = splits.classes;
  if (splits.target) card.preprocessing = data::Preprocessing{.targets = {*splits.target}};
  if (splits.text_column != "text") card.text_column = splits.text_column;
  if (options.input.label_column || splits.label_column != "label") card.label_column = splits.label_column;
  if (!splits.has_test_file) card.held_out = {options.seed, splits.test.fingerprint()};
  const bool had_head = plan.start && plan.start->card.head() == models::Head::classifier;
  const std::string misfit = had_head ? "the model lacks some of the data's classes, so its last layer was replaced"
                                      : "the model has no classes yet, so it got a new last layer";
  fit_head(plan, keeps_head ? std::nullopt : std::optional(misfit));

  const text::Tokenizer tokenizer = plan.tokenizer();
  const Json* earlier = plan.resumed_setting("context");
  const std::int64_t usual =
      earlier != nullptr ? earlier->integer() : pretrained::max_length_of(card.config, tokenizer);
  const std::int64_t context = checked_context(options.input.context, usual, longest_context(plan));
  if (options.input.context) card.config = pretrained::with_max_length(card.config, context);
  plan.model_files = text_model_files(plan);
  if (options.job->rank() == 0) count_cut_texts(splits, tokenizer, context, options.input);

  plan.unit = "texts";
  plan.epochs = 3;
  plan.batch_size = options.batch_size.value_or(32);
  plan.notes.push_back(detail::text("{} texts to train on, {} to test on{}", grouped_digits(splits.train.size()),
                                    grouped_digits(splits.test.size()),
                                    splits.target ? "" : detail::text(", of {} classes", splits.classes.size())));
  const std::uint64_t checksum =
      splits.train.fingerprint() + 3 * splits.test.fingerprint() + 5 * splits.validation.fingerprint();
  plan.data_settings = Json::object({{"context", context}, {"data_checksum", detail::text("{:016x}", checksum)}});
  // The batch that holds the first text is padded to at least its length.
  plan.sample = {std::ssize(detail::at_least_one_token(tokenizer, {splits.train.texts.at(0)}, context).ids)};
  plan.train = split_of(std::move(splits.train), tokenizer, context, options.data);
  plan.test = split_of(std::move(splits.test), tokenizer, context, options.data);
  if (splits.validation.size() > 0)
    plan.validation = split_of(std::move(splits.validation), tokenizer, context, options.data);
}

std::int64_t plan_language_model(Plan& plan, std::int64_t usual) {
  const TrainOptions& options = plan.options;
  require_absent({{"label_column", options.input.label_column.has_value()},
                  {"text_column", options.input.text_column.has_value()},
                  {"ignored_columns", !options.ignored_columns.empty()},
                  {"header", options.input.header.has_value()},
                  {"new_head", options.new_head}},
                 "a language model");
  ModelCard& card = plan.card;
  detail::require(!card.architecture().is_encoder(),
                  "a {} is an encoder, which learns the classes of texts, so {} must be a CSV file", card.model,
                  option("data"));
  detail::require(card.head() != models::Head::classifier, "{} is a classifier, so {} must be a CSV file",
                  options.init.value_or(card.model), option("data"));
  if (options.init) detail::require_token_logits(*options.init, card.config);
  card.config = pretrained::with_head(card.config, models::Head::language_model);
  plan.model_files = text_model_files(plan);
  plan.batch_size = options.batch_size.value_or(plan.start ? 8 : 16);
  return checked_context(options.input.context, usual, longest_context(plan));
}

void plan_small_passes(Plan& plan, std::int64_t tokens) {
  // With fewer tokens, reading the weights takes longer than the arithmetic. With more, the activations take gigabytes.
  constexpr std::int64_t tokens_in_a_pass = 512;
  const std::int64_t samples_in_a_pass =
      std::max<std::int64_t>(1, tokens_in_a_pass / tokens) * plan.options.job->size();
  if (default_device() == Device::cpu())
    plan.accumulate = (plan.batch_size + samples_in_a_pass - 1) / samples_in_a_pass;
}

void plan_for_corpus(Plan& plan) {
  const TrainOptions& options = plan.options;
  detail::require(
      !plan.card.architecture().is_encoder_decoder(),
      "a {} has an encoder, so {} must be a CSV file of texts and classes, or a .jsonl file of prompts and completions",
      plan.card.model, option("data"));
  const std::int64_t context = plan_language_model(plan, usual_context);
  const text::Corpus corpus =
      open_corpus(options.data, plan.tokenizer(), options.input, options.prints_progress && options.job->rank() == 0);
  auto [train, test] = corpus.split();
  plan.test = split_of(test, context, options.data, "its last tenth, which is the test split,");
  if (plan.needs_validation()) {
    const auto [rest, validation] = train.split();
    train = rest;
    plan.validation = split_of(validation, context, options.data, "its validation split");
    plan.notes.emplace_back("the last tenth of the training text is held out for validation");
  }
  plan.train = split_of(train, context, options.data, "its training split");
  plan.sample = {context};
  if (options.quantize != nn::Quantization::none) plan_small_passes(plan, context);

  // A new model needs some steps to write words at all.
  constexpr std::int64_t enough_steps = 1000;
  const std::int64_t steps_per_epoch = train.size() / context / plan.batch_size + 1;
  plan.epochs = plan.start ? 1 : std::min<std::int64_t>(enough_steps / steps_per_epoch + 1, 5);
  if (options.data.empty()) plan.data_name = "Jane Austen's Persuasion";
  if (!options.model && !options.init && !options.task)
    plan.notes.push_back(
        detail::text("{} is read as one long text; {} mlp would read it as a table", options.data, option("model")));
  plan.notes.push_back(detail::text("{} tokens to train on, {} to test on; a sample has {}",
                                    grouped_digits(train.size()), grouped_digits(test.size()), context));
  plan.data_settings =
      Json::object({{"context", context}, {"data_checksum", detail::text("{:016x}", corpus.fingerprint())}});
}

}  // namespace kiln::tasks
