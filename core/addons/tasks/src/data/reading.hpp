#pragma once

#include "kiln/base/text.hpp"
#include "kiln/tasks/evaluate.hpp"
#include "kiln/text/labelled_texts.hpp"

/// How a model's data is read, for training, scoring and predicting alike.
namespace kiln::tasks {

inline constexpr std::int64_t usual_context = 128;
inline constexpr std::int64_t usual_instruction_context = 2048;

bool reads_text(const ModelCard& card);
/// Throws a `UsageError` for the first option that is set, since it does not apply to `what`.
void require_absent(std::initializer_list<std::pair<std::string_view, bool>> are_set, std::string_view what);

// Pictures, rows and arrays.

/// What a model with this card was trained with, and what `input` changes about that.
data::OpenOptions open_options(const ModelCard& card, const InputOptions& input);
/// The same for a model that is only used.
data::OpenOptions options_of_trained(const ModelCard& card, const InputOptions& input);
void require_fits(const ModelCard& card, const std::string& name, const Shape& sample);
/// Also throws if they are pictures, and nothing says how to prepare those.
void require_readable(const AnyModel& model, const data::Samples& samples, const InputOptions& input);
/// `AnyModel::open`. If the model's sizes follow from a shape that its card lacks, `find_sample` is asked.
AnyModel open_for_samples(BackendChoice backend, pretrained::StoredModel stored, const nn::LoadOptions& options,
                          const std::function<Shape(const ModelCard&)>& find_sample);
Split split_of(const data::LabelledSet& set, bool is_table);

// Text.

/// Whether `path` is a .txt file of running text, and not a table with that suffix.
bool is_running_text(const std::string& path);
/// The context that is `given`, or as much of the `usual` one as the model takes.
std::int64_t checked_context(std::optional<std::int64_t> given, std::int64_t usual, std::int64_t longest);
/// The tokens of `path`, or without one of the embedded novel.
text::Corpus open_corpus(const std::string& path, const text::Tokenizer& tokenizer, const InputOptions& input,
                         bool shows_progress);
/// Throws if `corpus`, which is this `part` of the file at `path`, is too short.
Split split_of(const text::Corpus& corpus, std::int64_t context, const std::string& path, std::string_view part);
Split split_of(text::LabelledTexts texts, const text::Tokenizer& tokenizer, std::int64_t context,
               const std::string& path);

// Chats, and prompts with their completions.

struct InstructionSplits {
  text::Instructions train;
  std::optional<text::Instructions> validation = {};
  std::optional<text::Instructions> test = {};
  std::vector<std::string> notes = {};
};

/// Whether `path` is a .jsonl file, or a folder with a train.jsonl.
bool holds_instructions(const std::string& path);
/// A lone file is all in `train`. Without a test.jsonl, a folder's val.jsonl is the test split.
InstructionSplits read_instruction_splits(const std::string& source);
Split split_of(text::Instructions instructions, text::AnsweredTokens tokens);

/// As in "test accuracy 0.9100, test loss 0.2500".
std::string summary_of(const Task& task, const train::Scores& scores);

}  // namespace kiln::tasks
