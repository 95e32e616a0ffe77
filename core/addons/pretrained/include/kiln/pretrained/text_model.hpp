#pragma once

#include "kiln/pretrained/any_model.hpp"
#include "kiln/text/chat_template.hpp"

namespace kiln::pretrained {

/// One turn of a chat.
using Message = text::Message;

/// A published or trained text model with its tokenizer, like transformers' `pipeline`. Its config decides at run time
/// which model it is. Its files are read once, when it is opened. Several threads may use one at once.
class TextModel {
 public:
  /// Loads the model of `source`, which is what `Files` takes, onto backend `B`. `{.quantize = true}` makes it int8.
  template <Backend B>
  static TextModel open(const std::string& source, const nn::LoadOptions& options = {}) {
    return TextModel(AnyModel::open<B>(source, options));
  }

  /// Takes the tokenizer and the settings from the files that `model` was loaded from.
  explicit TextModel(const AnyModel& model);

  /// Its tokenizer.
  const text::Tokenizer& tokenizer() const { return tokenizer_; }
  /// A classifier's classes.
  std::vector<std::string> classes() const { return model_->card().classes; }

  /// Continues `prompt`, and stops after one of the model's end tokens too. An empty prompt is its first token. The
  /// options that are not set follow the model's generation_config.json.
  text::Generation generate(std::string_view prompt, text::GenerateOptions options = {}) const;
  /// The assistant's answer to `messages`, which the model's chat template lays out. It may read `variables` too, such
  /// as "tools" or "enable_thinking".
  text::Generation chat(const std::vector<Message>& messages, text::GenerateOptions options = {},
                        const Json& variables = Json::object()) const;

  /// f32 [N, width]: a vector for each text, cut, pooled and normalised as the model's sentence-transformers files say.
  /// Without those, it is the mean over the tokens.
  TensorData embed(const std::vector<std::string>& texts, std::int64_t batch_size = 32) const;
  /// A classifier's logits, f32 [N, classes]. Each text is cut as in its training, or else to the tokenizer's limit.
  TensorData classify(const std::vector<std::string>& texts, std::int64_t batch_size = 32) const;
  /// The same for pairs of texts, such as a query with each passage that a reranker is to score.
  TensorData classify_pairs(const std::vector<text::TextPair>& pairs, std::int64_t batch_size = 32) const;

 private:
  struct Settings;

  text::Generation continued(text::Tokens prompt, text::GenerateOptions options) const;

  std::shared_ptr<const AnyModel> model_;
  text::Tokenizer tokenizer_;
  std::shared_ptr<const Settings> settings_;
};

}  // namespace kiln::pretrained
