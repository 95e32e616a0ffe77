#pragma once

#include "kiln/text/chat_template.hpp"
#include "kiln/text/labelled_texts.hpp"

namespace kiln::text {

/// What a model is asked, and what it should answer: a chat, or else a prompt with its completion.
struct Instruction {
  /// Each turn of the "assistant" is an answer, unless it has a "weight" of 0.
  std::vector<Message> messages = {};
  std::string prompt = {};          ///< It goes through no template.
  std::string completion = {};      ///< What should follow that.
  Json variables = Json::object();  ///< What else the chat template may read, such as "tools".
  std::int64_t line = 0;            ///< Its number in its file, for messages.

  /// Whether the message of this number is an answer.
  bool is_answer(std::size_t message) const;
};

/// Instructions to tune a model on.
struct Instructions {
  std::vector<Instruction> all;  ///< In their file's order.
  std::string name = {};         ///< That of the file, for messages.

  /// Reads a .jsonl file with `{"messages"}` or `{"prompt", "completion"}` on each line. Errors name the line.
  static Instructions read(const std::string& path);

  /// Their number.
  std::int64_t size() const { return std::ssize(all); }
  /// Those with these indices.
  Instructions subset(const std::vector<std::int64_t>& indices) const;
  /// Differs if what they say does.
  std::uint64_t fingerprint() const;
};

/// Texts of tokens, of which a model is to learn only the answers. `pretrained::answered_tokens` makes them.
struct AnsweredTokens {
  /// One text.
  struct Sample {
    Tokens input;   ///< What the model reads.
    Tokens target;  ///< What it should predict at each place, or `default_ignore_index`.
  };

  std::vector<Sample>
      samples;           ///< One for each instruction, or for each answer where a template rewrites earlier ones.
  std::int64_t cut = 0;  ///< How many instructions lost their end, to fit the context.

  /// The number of samples.
  std::int64_t size() const { return std::ssize(samples); }
  /// One of them.
  const Sample& get(std::int64_t index) const { return samples.at(static_cast<std::size_t>(index)); }
  /// The most tokens in an input.
  std::int64_t longest() const;
  /// The tokens that count in the loss.
  std::int64_t answer_tokens() const;
  /// Makes padded batches for `NextToken`.
  data::Loader<data::Example> loader(const data::LoaderOptions& options = {}) const;
};

}  // namespace kiln::text
