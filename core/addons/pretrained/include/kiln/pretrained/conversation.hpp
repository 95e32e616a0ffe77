#pragma once

#include "kiln/pretrained/text_model.hpp"

namespace kiln::pretrained {

/// A chat that goes on. It keeps the model's cache, so each turn costs only its new tokens, and its answers are those
/// of `TextModel::chat`, but for a default `max_tokens` of 2,048. It is for one thread at a time; several may share a
/// model.
class Conversation {
 public:
  /// `first` may have a system message, or earlier turns. The model's weights are shared, not copied.
  explicit Conversation(TextModel model, std::vector<Message> first = {});

  /// Adds the user's message and the assistant's answer to `messages`. If it throws, it adds neither.
  text::Generation say(std::string content, text::GenerateOptions options = {});
  /// Adds only an answer, as after a tool's message.
  text::Generation reply(text::GenerateOptions options = {});

  /// All turns so far. They may be changed: the next answer reads again from the first token that differs.
  std::vector<Message> messages;
  /// What else the chat template may read, such as "tools".
  Json variables = Json::object();

 private:
  text::Generation answer(std::vector<Message> chat, text::GenerateOptions options);

  TextModel model_;
  std::unique_ptr<detail::Decoding> decoding_;
};

}  // namespace kiln::pretrained
