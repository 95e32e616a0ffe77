#pragma once

#include "kiln/pretrained/files.hpp"
#include "kiln/text/instructions.hpp"

namespace kiln::pretrained {

/// `instructions` as the model of `files` reads them, with its own tokenizer and chat template. An answer is what the
/// template adds for the assistant's turn after its generation prompt, or a completion and the end token.
///
/// A sample is cut to `context` tokens at its end. It is an error, with the line, if that leaves no answer.
text::AnsweredTokens answered_tokens(const Files& files, const text::Instructions& instructions, std::int64_t context);

/// `files.files_for(config)` for a model that was tuned on completions, so that its `generate` stops where those end.
FileContents files_for_completions(const Files& files, const Json& config);

}  // namespace kiln::pretrained
