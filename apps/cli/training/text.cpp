// Training a language model on one long text, or a classifier on a table of texts.

#include <filesystem>

#include "cli/text_data.hpp"
#include "cli/training/run.hpp"
#include "kiln/base/table.hpp"

namespace kiln::cli {
namespace {

using detail::grouped_digits;

/// The model's kind and config as the first weights or the flags give them, and the learning rate that suits it.
Plan first_plan(const Training& training) {
  const TrainFlags& flags = training.flags;
  Plan plan;
  if (training.first) {
    plan.card.model = training.first->card->model;
    plan.config = training.first->weights.config;
  } else {
    plan.card.model = parse_enum<ModelKind>(flags.model.value_or("gpt"));
    plan.config = *flags.gpt.config_for(plan.card.model, flags.text.context.value_or(usual_context));
    if (plan.card.model != ModelKind::gpt) flags.gpt.require_unused();
  }
  // A pretrained model forgets what it knew at a high rate, and the sooner the larger it is.
  if (training.first && !flags.lora) {
    std::int64_t parameters = 0;
    for (const auto& [name, tensor] : training.first->weights.file.tensors) parameters += tensor.meta.shape.numel();
    plan.lr = parameters < 50'000'000 ? 2e-4 : 5e-5;
  }
  if (!training.first) plan.lr = 3e-3;
  plan.lr = flags.lr.value_or(plan.lr);
  return plan;
}

text::Tokenizer tokenizer_of(const Training& training) {
  return training.first ? training.first->files.tokenizer() : text::Tokenizer::bytes();
}

pretrained::FileContents model_files_of(const Training& training, const Plan& plan) {
  if (training.first) return training.first->files.files_for(plan.config);
  return {{"config.json", pretrained::config_file(plan.config)}};
}

std::unique_ptr<Network> starting_text_model(const Training& training, const Plan& plan) {
  const OptimizerSpec optimizer = plan.optimizer(training.flags);
  if (training.first) return training.first->load_for_text(training.engine, optimizer);
  return training.engine.make_network({.kind = plan.card.model, .config = plan.config}, optimizer);
}

/// What the model writes after pieces of the test text.
std::vector<train::LanguageModelReport::Sample> samples_of(const detail::TextFunctions& model,
                                                           const text::Tokenizer& tokenizer, const text::Corpus& test,
                                                           std::int64_t context, std::uint64_t seed) {
  constexpr std::int64_t count = 3;
  // A word has several bytes, but is one token.
  const std::int64_t scale = tokenizer.vocabulary_size() == 256 ? 4 : 1;
  const std::int64_t prompt_length = std::min(8 * scale, context);
  detail::TokenReader reader = model.start_reading();
  std::vector<train::LanguageModelReport::Sample> samples;
  for (std::int64_t i = 0; i < count; ++i) {
    const text::Tokens prompt = test.read(i * (test.size() - prompt_length) / count, prompt_length);
    const text::GenerateOptions options{.max_tokens = 75 * scale,
                                        .sampling = {.temperature = 0.8, .seed = seed + static_cast<std::uint64_t>(i)},
                                        .slides = true};
    samples.push_back({tokenizer.decode(prompt), detail::generate(reader, tokenizer, prompt, options).text});
  }
  return samples;
}

int train_language_model(Training& training, Plan plan) {
  const TrainFlags& flags = training.flags;
  require_absent({{"--label-column", flags.label_column.has_value()},
                  {"--text-column", flags.text.text_column.has_value()},
                  {"--ignore-column", !flags.ignored_columns.empty()},
                  {"--header", flags.input.header.has_value()},
                  {"--new-head", flags.new_head}},
                 "a language model");
  detail::require(plan.card.model != ModelKind::bert,
                  "a bert is an encoder, which learns the classes of texts, so --data must be a CSV file");
  detail::require(pretrained::head_of(plan.config) != models::Head::classifier,
                  "{} is a classifier, so --data must be a CSV file", flags.init.value_or(""));
  if (flags.init) detail::require_token_logits(*flags.init, plan.config);
  plan.config = pretrained::with_head(plan.config, models::Head::language_model);
  const std::unique_ptr<Network> network = starting_text_model(training, plan);
  const std::int64_t context = checked_context(flags.text.context, usual_context, network->text_functions());
  const text::Tokenizer tokenizer = tokenizer_of(training);
  const text::Corpus corpus = open_corpus(flags.data, tokenizer, flags.compute, training.job.rank() == 0);
  auto [train, test] = corpus.split();
  corpus_batches(flags.data, "its last tenth, which is the test split,", test, context, {});
  text::Corpus validation = test;
  if (training.needs_validation()) {
    std::tie(train, validation) = train.split();
    corpus_batches(flags.data, "its validation split", validation, context, {});
    plan.validation_name = "val";
    plan.notes.emplace_back("the last tenth of the training text is held out for validation");
  }

  plan.has_metrics = false;
  plan.batch_size = flags.batch_size.value_or(training.first ? 8 : 16);
  // A new model needs some steps to write words at all.
  constexpr std::int64_t enough_steps = 1000;
  const std::int64_t steps_per_epoch = train.size() / context / plan.batch_size + 1;
  plan.epochs =
      flags.epochs.value_or(training.first ? 1 : std::min<std::int64_t>(enough_steps / steps_per_epoch + 1, 5));
  if (!flags.model && !flags.init)
    plan.notes.push_back(flags.data + " is read as one long text; --model mlp would read it as a table");
  plan.notes.push_back(detail::text("{} tokens to train on, {} to test on; a sample has {}",
                                    grouped_digits(train.size()), grouped_digits(test.size()), context));
  plan.data_settings =
      Json::object({{"--context", context}, {"the checksum of --data", detail::text("{:016x}", corpus.fingerprint())}});
  plan.model_files = model_files_of(training, plan);
  require_step_fits(training, {.kind = plan.card.model, .sample = {context}, .config = plan.config},
                    std::min(plan.batch_size, train.size() / context));

  Run run(training, plan, *network);
  if (const std::optional<int> exit_code =
          run.fit(train.loader(context, run.train_batches(0)), validation.loader(context, run.test_batches(0))))
    return *exit_code;
  const train::TrainResult& result = run.result();
  const double loss = run.loss_on(test.loader(context, run.test_batches(0)));
  const auto samples = samples_of(network->text_functions(), tokenizer, test, context, flags.seed);
  stream(detail::text("\n{}{}\n\n", samples[0].prompt, samples[0].continuation));
  const std::string title =
      detail::text("{} on {}", plan.card.model, flags.data.empty() ? "Jane Austen's Persuasion" : flags.data);
  run.finish(train::language_model_report_html(
                 {title, run.notes(), result, plan.validation_name, loss, run.step_losses(), samples}),
             loss_summary(loss), Json::object({{"test_loss", loss}}));
  return 0;
}

/// Keeps a head that has all the data's classes, and numbers those as it does. Otherwise the model gets a new one.
void choose_text_head(Training& training, text::TextSplits& splits, Plan& plan) {
  std::optional<StoredModel>& first = training.first;
  const bool has_head = first && first->head() == models::Head::classifier;
  const std::size_t notes = splits.notes.size();
  if (has_head && !training.flags.new_head && splits.adopt_classes(first->card->classes)) {
    // Whatever it was trained for before, it now has one class for each text.
    plan.config = pretrained::with_head(plan.config, models::Head::classifier, splits.classes);
    if (splits.notes.size() > notes) plan.notes.push_back(splits.notes.back());
    return;
  }
  detail::require(
      splits.classes.size() > 1,
      "{}: every text has the class '{:.80}', so there is nothing to learn; --label-column chooses the classes",
      training.flags.data, splits.classes[0]);
  if (!first) {
    plan.config = pretrained::with_head(plan.config, models::Head::classifier, splits.classes);
    return;
  }
  if (has_head && !training.flags.new_head)
    plan.notes.emplace_back("the model lacks some of the data's classes, so its last layer was replaced");
  first->weights = pretrained::with_new_classifier(first->weights, splits.classes, &plan.new_layers);
  plan.config = first->weights.config;
}

/// The tokens of the first text. The batch that holds it is padded to at least these.
std::int64_t first_length(const text::LabelledTexts& set, const text::Tokenizer& tokenizer, std::int64_t context) {
  return std::ssize(detail::at_least_one_token(tokenizer, {set.texts[0]}, context).ids);
}

text::TextSplits open_texts(const Training& training) {
  const TrainFlags& flags = training.flags;
  text::TextSplitOptions options{.text_column = flags.text.text_column.value_or("text"),
                                 .label_column = flags.label_column,
                                 .seed = flags.seed,
                                 .needs_validation = training.needs_validation(),
                                 .header = flags.input.header,
                                 .ignored_columns = flags.ignored_columns,
                                 .reads_validation_file = !training.is_of_earlier_release()};
  if (const Json* config = training.resumed_setting("the model's config"))
    options.classes = pretrained::class_names(*config);
  else if (training.first && !flags.new_head)
    options.classes = training.first->card->classes;
  text::TextSplits splits = text::open_text_splits(flags.data, options);
  if (training.is_of_earlier_release()) splits.train.pairs = splits.test.pairs = {};
  return splits;
}

/// Whether --data is texts with classes, and not one long text. A .txt file is a table only for a model that needs one.
bool has_classes(const TrainFlags& flags, const Plan& plan) {
  if (!data::has_table_suffix(flags.data)) return std::filesystem::is_directory(flags.data);
  const bool needs_classes = plan.card.model == ModelKind::bert || flags.label_column || flags.text.text_column ||
                             pretrained::head_of(plan.config) == models::Head::classifier;
  return !flags.data.ends_with(".txt") || (needs_classes && data::holds_table(flags.data));
}

int train_text_classifier(Training& training, Plan plan) {
  const TrainFlags& flags = training.flags;
  text::TextSplits splits = open_texts(training);
  for (const std::string& note : splits.notes) plan.notes.push_back(with_flag_names(note));
  if (training.job.rank() == 0) std::ranges::for_each(splits.warnings, warn);
  choose_text_head(training, splits, plan);
  const std::unique_ptr<Network> network = starting_text_model(training, plan);
  const text::Tokenizer tokenizer = tokenizer_of(training);
  const Json* earlier = training.resumed_setting("--context");
  const std::int64_t context = checked_context(
      flags.text.context, earlier != nullptr ? earlier->integer() : pretrained::max_length_of(plan.config, tokenizer),
      network->text_functions());

  if (flags.text.context) plan.config = pretrained::with_max_length(plan.config, context);
  plan.card.classes = splits.classes;
  if (splits.text_column != "text") plan.card.text_column = splits.text_column;
  if (flags.label_column || splits.label_column != "label") plan.card.label_column = splits.label_column;
  if (!splits.has_test_file) plan.card.held_out = {flags.seed, splits.test.fingerprint()};
  plan.unit = "texts";
  plan.batch_size = flags.batch_size.value_or(32);
  plan.epochs = flags.epochs.value_or(3);
  plan.notes.push_back(detail::text("{} texts to train on, {} to test on, of {} classes",
                                    grouped_digits(splits.train.size()), grouped_digits(splits.test.size()),
                                    splits.classes.size()));
  plan.data_settings = Json::object(
      {{"--context", context},
       {"the checksum of --data", detail::text("{:016x}", splits.train.fingerprint() + 3 * splits.test.fingerprint() +
                                                              5 * splits.validation.fingerprint())}});
  if (splits.validation.size() > 0) plan.validation_name = "val";
  plan.model_files = model_files_of(training, plan);
  require_step_fits(
      training,
      {.kind = plan.card.model, .sample = {first_length(splits.train, tokenizer, context)}, .config = plan.config},
      std::min(plan.batch_size, splits.train.size()));

  Run run(training, plan, *network);
  const auto batches = [&](const text::LabelledTexts& split, const data::LoaderOptions& options) {
    return detail::in_context(flags.data, [&] { return split.loader(tokenizer, context, options); });
  };
  const Batches test = batches(splits.test, run.test_batches(0));
  const Batches validation = splits.validation.size() > 0 ? batches(splits.validation, run.test_batches(0)) : test;
  if (const std::optional<int> exit_code = run.fit(batches(splits.train, run.train_batches(0)), validation))
    return *exit_code;
  const Scoreboard scores = run.scores_on(test);
  run.finish(train::report_html({.title = detail::text("{} on {}", flags.init.value_or("gpt"), flags.data),
                                 .notes = run.notes(),
                                 .result = run.result(),
                                 .validation_name = plan.validation_name,
                                 .classes = splits.classes,
                                 .confusion = std::get<train::Confusion>(scores.results),
                                 .test = {},
                                 .shows_pictures = false,
                                 .texts = splits.test.texts}),
             scores.summary(), scores.json());
  return 0;
}

}  // namespace

int train_on_text(Training& training) {
  const TrainFlags& flags = training.flags;
  const InputFlags& input = flags.input;
  require_absent({{"--augment", !flags.augment.empty()},
                  {"--keep-column", !flags.kept_columns.empty()},
                  {"--task regression", flags.task == "regression"},
                  {"--preprocess", input.preprocess.has_value()},
                  {"--size", input.size.has_value()},
                  {"--shape", !input.shape.empty()},
                  {"--channel-axis", input.channel_axis.has_value()}},
                 "text");
  std::string suffix = std::filesystem::path(flags.data).extension();
  std::ranges::transform(suffix, suffix.begin(), [](unsigned char letter) { return std::tolower(letter); });
  detail::require(suffix != ".jsonl" && suffix != ".json",
                  "{}: train reads a CSV file of texts and classes, or one long text, but no JSON", flags.data);
  const Plan plan = first_plan(training);
  return has_classes(flags, plan) ? train_text_classifier(training, plan) : train_language_model(training, plan);
}

}  // namespace kiln::cli
