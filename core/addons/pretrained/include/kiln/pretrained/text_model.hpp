#pragma once

#include "kiln/pretrained/any_model.hpp"
#include "kiln/text/chat_template.hpp"

namespace kiln::pretrained {

/// One turn of a chat.
using Message = text::Message;

/// A stretch of a text that a model has picked out: an entity, or an answer.
struct Span {
  std::string text = {};   ///< The stretch itself.
  std::size_t begin = 0;   ///< Its first byte in the whole text.
  std::size_t end = 0;     ///< One past its last byte.
  double probability = 0;  ///< For an entity, the mean over its words.
  std::string label = {};  ///< An entity's class, without "B-" or "I-".
};

/// A passage, as `rerank` places it.
struct Ranked {
  std::size_t index;  ///< Its number among those that were given.
  double score;       ///< The logit that it is relevant.
};

/// A token that could stand in the place of a mask.
struct Filling {
  std::string text;    ///< Without any space before it.
  std::int64_t id;     ///< In the vocabulary.
  double probability;  ///< Among all tokens.
};

/// A published or trained text model with its tokenizer, like transformers' `pipeline`. Its config decides at run time
/// which model it is. Its files are read once, when it is opened. Several threads may use one at once.
class TextModel {
 public:
  /// Loads the model of `source`, which is what `Files` takes, onto backend `B`. `{.quantize = nn::Quantization::int8}`
  /// or `int4` rounds its weights.
  template <Backend B>
  static TextModel open(const std::string& source, const nn::LoadOptions& options = {}) {
    return TextModel(AnyModel::open<B>(source, options));
  }

  /// Takes the tokenizer and the settings from the files that `model` was loaded from.
  explicit TextModel(const AnyModel& model);

  /// As `AnyModel::with_adapter`: this one stays as it is, and the two share its weights.
  TextModel with_adapter(const Adapter& adapter) const;

  /// Its tokenizer.
  const text::Tokenizer& tokenizer() const { return tokenizer_; }
  /// The classes of a classifier of texts or of tokens.
  std::vector<std::string> classes() const;

  /// Continues `prompt`, and stops after one of the model's end tokens too. An empty prompt is its first token. The
  /// options that are not set follow the model's generation_config.json. An encoder-decoder, such as a translator,
  /// reads the prompt and writes a new text.
  text::Generation generate(std::string_view prompt, text::GenerateOptions options = {}) const;
  /// The assistant's answer to `messages`, which the model's chat template lays out. It may read `variables` too, such
  /// as "tools" or "enable_thinking".
  text::Generation chat(const std::vector<Message>& messages, text::GenerateOptions options = {},
                        const Json& variables = Json::object()) const;
  /// `generate` for each of `prompts`, of which a decoder writes `batch_size` at once, in little more time than one. A
  /// seed is that of the first, and rises by one for each. `on_text` is refused.
  std::vector<text::Generation> generate_each(const std::vector<std::string>& prompts,
                                              const text::GenerateOptions& options = {},
                                              std::int64_t batch_size = 8) const;
  /// The same for `chat`.
  std::vector<text::Generation> chat_each(const std::vector<std::vector<Message>>& chats,
                                          const text::GenerateOptions& options = {},
                                          const Json& variables = Json::object(), std::int64_t batch_size = 8) const;

  /// f32 [N, width]: a vector for each text, cut, pooled and normalised as the model's sentence-transformers files say.
  /// Without those, it is the mean over the tokens.
  TensorData embed(const std::vector<std::string>& texts, std::int64_t batch_size = 32) const;
  /// A classifier's logits, f32 [N, classes]. Each text is cut as in its training, or else to the tokenizer's limit.
  TensorData classify(const std::vector<std::string>& texts, std::int64_t batch_size = 32) const;
  /// The same for pairs of texts, such as a query with each passage that a reranker is to score.
  TensorData classify_pairs(const std::vector<text::TextPair>& pairs, std::int64_t batch_size = 32) const;
  /// The `passages` from the most relevant to the least, as a reranker scores each with the `query`.
  std::vector<Ranked> rerank(const std::string& query, const std::vector<std::string>& passages,
                             std::int64_t batch_size = 32) const;

  /// The entities in each text, which may have any length. A word has the class of its first token, and neighbours of
  /// one class are joined, as with transformers' `aggregation_strategy="first"`.
  std::vector<std::vector<Span>> find_entities(const std::vector<std::string>& texts,
                                               std::int64_t batch_size = 32) const;
  /// The stretch of `context`, which may have any length, that best answers the `question`.
  Span answer(const std::string& question, const std::string& context) const;
  /// The same for many pairs of a question and its context.
  std::vector<Span> answer_each(const std::vector<text::TextPair>& questions, std::int64_t batch_size = 32) const;
  /// For each mask token in `text`, such as `[MASK]`, the `top` likeliest tokens in its place.
  std::vector<std::vector<Filling>> fill_mask(const std::string& text, std::int64_t top = 5) const;

  /// Is told how many texts of a call were cut to the model's length. By default that goes to standard error.
  std::function<void(const std::string&)> on_warning = {};

 private:
  friend class Conversation;
  struct Settings;

  /// The most tokens in a text that the model classifies.
  std::int64_t longest_input() const;
  std::vector<text::Encoding> encode_all(const std::vector<text::TextPair>& texts, std::int64_t max_length) const;

  detail::Prompt prompt_for(std::string_view prompt, text::GenerateOptions options) const;
  detail::Prompt prompt_for(const std::vector<Message>& messages, text::GenerateOptions options,
                            const Json& variables) const;
  /// `prompt` with the options that the model's files give.
  detail::Prompt completed(detail::Prompt prompt) const;
  /// By an encoder-decoder.
  text::Generation rewritten(detail::Prompt source) const;
  /// A decoder goes on with `decoding`, and starts it if it is null.
  std::vector<text::Generation> written(std::vector<detail::Prompt> prompts,
                                        std::unique_ptr<detail::Decoding>& decoding) const;
  std::vector<text::Generation> written_in_batches(std::size_t count, const text::GenerateOptions& options,
                                                   std::int64_t batch_size,
                                                   const std::function<detail::Prompt(std::size_t)>& prompt_at) const;

  std::shared_ptr<const AnyModel> model_;
  text::Tokenizer tokenizer_;
  std::shared_ptr<const Settings> settings_;
};

}  // namespace kiln::pretrained
