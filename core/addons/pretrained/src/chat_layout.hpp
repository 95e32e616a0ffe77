#pragma once

#include "kiln/pretrained/files.hpp"
#include "kiln/text/chat_template.hpp"

namespace kiln::detail {

/// A model's chat templates, with the special tokens that they read.
class ChatLayout {
 public:
  /// Throws if the model has none.
  ChatLayout(const pretrained::Files& files, const kiln::text::Tokenizer& tokenizer);

  /// As `ChatTemplate::render`. The text has all of its special tokens.
  std::string render(const std::vector<kiln::text::Message>& messages, const Json& variables) const;

 private:
  kiln::text::ChatTemplate usual_;
  /// It is parsed only when there are tools, so that a fault in it stops nothing else.
  std::optional<std::string> for_tools_;
  Json special_tokens_;
};

}  // namespace kiln::detail
