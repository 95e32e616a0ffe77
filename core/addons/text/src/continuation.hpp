#pragma once

#include "kiln/text/generate.hpp"

namespace kiln::detail {

/// The text of new tokens. They are decoded after the prompt's, since a decoder treats the start of a text differently.
class Continuation {
 public:
  /// It refers to `options`, for their `on_text` and `stop_strings`.
  Continuation(const kiln::text::Tokenizer& tokenizer, const kiln::text::Tokens& prompt,
               const kiln::text::GenerateOptions& options);

  void push(std::int64_t id) { take(decoder_.push(id), false); }
  /// Whether a stop string has come.
  bool has_stopped() const { return has_stopped_; }
  /// All of the text, with what was held back.
  std::string finish();

 private:
  void take(std::string_view decoded, bool is_last);
  /// How many bytes at the end of the text may yet become a stop string.
  std::size_t undecided_bytes() const;

  kiln::text::StreamDecoder decoder_;
  const kiln::text::GenerateOptions* options_;
  bool cleans_up_;
  std::size_t bytes_of_prompt_;
  std::string unclean_;
  std::string text_;
  std::size_t shown_ = 0;
  bool has_stopped_ = false;
};

}  // namespace kiln::detail
