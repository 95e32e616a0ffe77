#include "kiln/tasks/evaluate.hpp"

#include <cmath>
#include <filesystem>

#include "data/reading.hpp"
#include "kiln/pretrained/answered_tokens.hpp"
#include "kiln/pretrained/config.hpp"
#include "kiln/tasks/trainer.hpp"

namespace kiln::tasks {
namespace {

using detail::option;

/// What is to be scored.
struct TestData {
  Split split;
  Evaluation facts = {};
  std::int64_t batch_size = 64;
};

/// Of the data `all`, its test split, or else the tenth that `tenth_for` a seed gives, or else all of it.
template <class Set>
Set part_to_score(const AnyModel& model, const EvalOptions& options, const Set& all,
                  const std::function<Set(std::uint64_t)>& tenth_for, Evaluation& facts) {
  detail::require_usage(!facts.has_test_split || options.split == Part::automatic,
                        "this data has a test split, so {} does not apply", option("split"));
  if (facts.has_test_split || options.split == Part::all) return all;
  facts.is_held_out = true;
  if (options.seed) return tenth_for(*options.seed);
  if (const std::optional<pretrained::HeldOut>& recorded = model.card().held_out; recorded && all.size() > 1) {
    Set part = tenth_for(recorded->seed);
    if (part.fingerprint() == recorded->fingerprint) return part;
  }
  detail::require(options.split == Part::automatic,
                  "{} records no tenth that was held out of this data; {} gives that of the run", model.name(),
                  option("seed"));
  facts.is_held_out = false;
  return all;
}

TestData test_samples(const AnyModel& model, const std::string& source, const EvalOptions& options) {
  const InputOptions& input = options.input;
  detail::require_usage(!input.context && !input.text_column && !input.label_column,
                        "{}, {} and {} are for models of text, and {} is none", option("context"),
                        option("text_column"), option("label_column"), model.card().model);
  detail::require(model.card().output_count() > 0,
                  "{}: its output is not [N, classes] with a fixed number of classes, so it cannot be scored",
                  model.name());
  const data::TestSet found = data::open_test_set(source, options_of_trained(model.card(), input));
  Evaluation facts{.scores = {}, .summary = {}, .has_test_split = !found.is_whole};
  const auto tenth_for = [&](std::uint64_t seed) { return found.examples.held_out(seed); };
  const auto part = part_to_score<data::LabelledSet>(model, options, found.examples, tenth_for, facts);
  require_readable(model, part.samples(), input);
  return {split_of(part, /*is_table=*/false), facts};
}

text::TextSplits read_test_texts(const AnyModel& model, const std::string& source, const InputOptions& input,
                                 std::optional<std::uint64_t> seed_of_tenth) {
  const ModelCard& card = model.card();
  text::TextSplitOptions options{.text_column = input.text_column.value_or(card.text_column.value_or("text")),
                                 .label_column = input.label_column ? input.label_column : card.label_column,
                                 .seed = seed_of_tenth.value_or(0),
                                 .holds_out = seed_of_tenth.has_value(),
                                 .header = input.header,
                                 .classes = card.classes};
  if (task_of(card).targets != data::Task::classification) options.task = task_of(card).targets;
  if (!card.regression_targets().empty()) options.trained_target = card.regression_targets()[0];
  text::TextSplits splits = text::open_text_splits(source, options);
  if (splits.classes == card.classes || (!options.task && splits.adopt_classes(card.classes))) return splits;
  const auto is_known = [&](const std::string& name) { return std::ranges::count(card.classes, name) > 0; };
  const auto unknown = std::ranges::find_if_not(splits.classes, is_known);
  detail::fail("{}: the class '{:.80}' is not among the {} of {}", source,
               unknown != splits.classes.end() ? *unknown : "", card.classes.size(), model.name());
}

const pretrained::Files& files_of(const AnyModel& model) {
  detail::require(model.files() != nullptr, "a model of text must be loaded from files, for their tokenizer");
  return *model.files();
}

TestData test_texts(const AnyModel& model, const std::string& source, const EvalOptions& options) {
  detail::require_usage(!source.empty(), "a text classifier needs {}", option("data"));
  const text::TextSplits all = read_test_texts(model, source, options.input, std::nullopt);
  Evaluation facts{.scores = {}, .summary = {}, .has_test_split = all.has_test_file};
  const auto tenth_for = [&](std::uint64_t seed) { return read_test_texts(model, source, options.input, seed).test; };
  auto part = part_to_score<text::LabelledTexts>(model, options, all.test, tenth_for, facts);
  const text::Tokenizer tokenizer = files_of(model).tokenizer();
  const std::int64_t context =
      checked_context(options.input.context, pretrained::max_length_of(model.card().config, tokenizer),
                      model.module().context_length());
  detail::warn_of_cut_texts(options.input.on_warning, part.count_longer(tokenizer, context), part.size(), context);
  return {split_of(std::move(part), tokenizer, context, source), facts};
}

TestData test_corpus(const AnyModel& model, const std::string& source, const EvalOptions& options) {
  detail::require(!model.card().architecture().is_encoder_decoder(),
                  "{}: a {} is scored on a .jsonl file of prompts and completions", model.name(), model.card().model);
  detail::require_token_logits(model.name(), model.card().config);
  const std::int64_t context = checked_context(options.input.context, usual_context, model.module().context_length());
  const text::Corpus whole = open_corpus(source, files_of(model).tokenizer(), options.input, /*shows_progress=*/true);
  const bool is_all = options.split == Part::all;
  const Split split = is_all ? split_of(whole, context, source, "it")
                             : split_of(whole.split().second, context, source, "its last tenth");
  const Evaluation facts{
      .scores = {}, .summary = {}, .tokens = split.size * context, .has_test_split = false, .is_held_out = !is_all};
  return {split, facts, 16};
}

TestData test_instructions(const AnyModel& model, const std::string& source, const EvalOptions& options) {
  detail::require_token_logits(model.name(), model.card().config);
  const InstructionSplits splits = read_instruction_splits(source);
  Evaluation facts{.scores = {}, .summary = {}, .has_test_split = splits.test.has_value()};
  const auto tenth_for = [&](std::uint64_t seed) {
    return splits.train.subset(data::hold_out(splits.train.size(), true, false, seed).test);
  };
  auto part = part_to_score<text::Instructions>(model, options, splits.test.value_or(splits.train), tenth_for, facts);
  const std::int64_t context =
      checked_context(options.input.context, usual_instruction_context, model.module().context_length());
  text::AnsweredTokens tokens = pretrained::answered_tokens(files_of(model), part, context);
  detail::warn_of_cut_texts(options.input.on_warning, tokens.cut, part.size(), context);
  return {split_of(std::move(part), std::move(tokens)), facts, 4};
}

TestData test_data(const AnyModel& model, const Task& task, const std::string& source, const EvalOptions& options) {
  if (!task.targets && (holds_instructions(source) || std::filesystem::exists(source + "/test.jsonl")))
    return test_instructions(model, source, options);
  if (!task.targets) return test_corpus(model, source, options);
  if (reads_text(model.card())) return test_texts(model, source, options);
  return test_samples(model, source, options);
}

const Task& task_to_score(const AnyModel& model) {
  const ModelCard& card = model.card();
  detail::require_not_for_speech(card);
  if (card.head() == models::Head::classifier) return task_of(card);
  const models::Architecture& row = card.architecture();
  detail::require(!row.transformers || row.transformers->is_decoder || row.is_encoder_decoder(),
                  "{}: this {} has no classifier to score; training with {} gives it one", model.name(), card.model,
                  option("init"));
  return task_named(card.task.empty() ? "language_model" : card.task);
}

}  // namespace

Evaluation evaluate(const AnyModel& model, const std::string& data, const EvalOptions& options) {
  const Task& task = task_to_score(model);
  detail::require(model.exported() == nullptr || model.card().outputs == pretrained::Outputs::logits,
                  "{}: its outputs are no logits; open it with open_to_evaluate", model.name());
  const TestData test = test_data(model, task, data, options);
  AnyModel scored = inner(model);
  Evaluation result = test.facts;
  result.samples = test.split.size;
  result.scores = Trainer(scored, task)
                      .evaluate(test.split.batches({.batch_size = options.batch_size.value_or(test.batch_size)}),
                                task.metrics(model.card()));
  detail::require(!std::isnan(result.scores.at("loss")), "{}: the model's output is NaN", model.name());
  result.summary = summary_of(task, result.scores);
  return result;
}

AnyModel open_to_evaluate(BackendChoice backend, pretrained::StoredModel stored, const std::string& data,
                          const InputOptions& input, const nn::LoadOptions& options) {
  stored.give_logits();
  return open_for_samples(backend, std::move(stored), options, [&](const ModelCard& card) {
    data::OpenOptions quiet = options_of_trained(card, input);
    quiet.on_warning = [](const std::string&) {};
    return data::open_test_set(data, quiet).examples.sample_shape();
  });
}

}  // namespace kiln::tasks
