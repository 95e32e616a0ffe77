// Tuning a language model on chats, or on prompts with their completions.

#include <filesystem>

#include "kiln/base/table.hpp"
#include "kiln/data/table_splits.hpp"
#include "kiln/pretrained/answered_tokens.hpp"
#include "kiln/text/texts.hpp"
#include "plan.hpp"
#include "reading.hpp"

namespace kiln::tasks {
namespace {

std::optional<text::Instructions> read_any_of(const std::string& folder, std::initializer_list<const char*> names) {
  std::optional<text::Instructions> found;
  for (const char* name : names) {
    const std::string path = std::filesystem::path(folder) / name;
    if (!std::filesystem::exists(path)) continue;
    if (found) detail::fail("{} and {} are both a validation split; keep one", found->name, path);
    found = text::Instructions::read(path);
  }
  return found;
}

void hold_out_missing(InstructionSplits& splits, const Plan& plan) {
  text::Instructions* test = splits.test ? nullptr : &splits.test.emplace();
  text::Instructions* validation =
      splits.validation || !plan.needs_validation() ? nullptr : &splits.validation.emplace();
  detail::in_context(plan.options.data, [&] { detail::hold_out_tenths(splits, test, validation, plan.options.seed); });
}

}  // namespace

bool holds_instructions(const std::string& path) {
  const auto has = [&](const char* name) { return std::filesystem::exists(std::filesystem::path(path) / name); };
  return text::has_json_lines_suffix(path) ||
         (!path.empty() && has("train.jsonl") && !has("train.csv") && !has("train.tsv"));
}

InstructionSplits read_instruction_splits(const std::string& source) {
  if (!std::filesystem::is_directory(source)) return {.train = text::Instructions::read(source)};
  InstructionSplits splits{
      .train = read_any_of(source, {"train.jsonl"}).value_or(text::Instructions()),
      .validation = read_any_of(source, {"val.jsonl", "valid.jsonl", "validation.jsonl", "dev.jsonl", "eval.jsonl"}),
      .test = read_any_of(source, {"test.jsonl"})};
  if (!splits.test) splits.test.swap(splits.validation);
  return splits;
}

Split split_of(text::Instructions instructions, text::AnsweredTokens tokens) {
  const auto shared = std::make_shared<const text::AnsweredTokens>(std::move(tokens));
  return {.size = shared->size(),
          .batches = [shared](const data::LoaderOptions& options) { return shared->loader(options); },
          .instructions = std::make_shared<const text::Instructions>(std::move(instructions))};
}

void plan_for_instructions(Plan& plan) {
  const TrainOptions& options = plan.options;
  detail::require_usage(plan.start.has_value(), "{}: chats and prompts tune a published language model, which {} names",
                        options.data, detail::option("init"));
  const std::int64_t context = plan_language_model(plan, usual_instruction_context);
  InstructionSplits splits = read_instruction_splits(options.data);
  detail::require(splits.train.size() > 0, "{}: the folder has no train.jsonl", options.data);
  const bool has_test_file = splits.test.has_value();
  hold_out_missing(splits, plan);
  if (!has_test_file) plan.card.held_out = {options.seed, splits.test->fingerprint()};

  std::int64_t count = 0;
  std::int64_t cut = 0;
  std::int64_t longest = 1;
  std::uint64_t checksum = 0;
  bool has_completions = false;
  const auto encode = [&](text::Instructions& part) {
    text::AnsweredTokens tokens = pretrained::answered_tokens(plan.start->files, part, context);
    count += part.size();
    cut += tokens.cut;
    longest = std::max(longest, tokens.longest());
    checksum = 3 * checksum + part.fingerprint();
    has_completions = has_completions || std::ranges::any_of(part.all, [](const text::Instruction& each) {
                        return each.messages.empty();
                      });
    return split_of(std::move(part), std::move(tokens));
  };
  plan.train = encode(splits.train);
  plan.test = encode(splits.test.value());
  if (splits.validation) plan.validation = encode(*splits.validation);
  if (options.job->rank() == 0) detail::warn_of_cut_texts(options.input.on_warning, cut, count, context);
  if (has_completions && !plan.card.architecture().is_encoder_decoder())
    plan.model_files = pretrained::files_for_completions(plan.start->files, plan.card.config);

  plan.sample = {longest};
  plan.epochs = 3;
  plan_small_passes(plan, longest);
  plan.notes = splits.notes;
  plan.notes.push_back(detail::text(
      "samples: {} to train on, {} to test on; the longest has {} tokens, and only answers count in the loss",
      detail::grouped_digits(plan.train.size), detail::grouped_digits(plan.test.size),
      detail::grouped_digits(longest)));
  plan.data_settings = Json::object({{"context", context}, {"data_checksum", detail::text("{:016x}", checksum)}});
}

}  // namespace kiln::tasks
