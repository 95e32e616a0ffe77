#pragma once

#include "cli/commands.hpp"
#include "kiln/pretrained/text_functions.hpp"
#include "kiln/text/corpus.hpp"

/// What `train` and `eval` share for text.
namespace kiln::cli {

/// Whether --data is a .txt file of running text, and not a table with that suffix.
bool is_running_text(const std::string& path);

/// The tokens of --data, or without it of the embedded novel.
text::Corpus open_corpus(const std::string& path, const text::Tokenizer& tokenizer, const ComputeFlags& compute,
                         bool shows_progress);
/// `corpus.loader`, with an error that names the file and the `part` of it that `corpus` is.
Batches corpus_batches(const std::string& path, std::string_view part, const text::Corpus& corpus, std::int64_t context,
                       const data::LoaderOptions& options);

/// The --context that is `given`, or as much of the `usual` one as the model takes.
std::int64_t checked_context(std::optional<std::int64_t> given, std::int64_t usual, const detail::TextFunctions& model);

/// As in "test loss 1.9000, perplexity 6.686".
std::string loss_summary(double loss);

}  // namespace kiln::cli
