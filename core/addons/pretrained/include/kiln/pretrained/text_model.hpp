#pragma once

#include "kiln/models/bert.hpp"
#include "kiln/models/gpt2.hpp"
#include "kiln/models/llama.hpp"
#include "kiln/models/lstm.hpp"
#include "kiln/pretrained/files.hpp"
#include "kiln/pretrained/text_functions.hpp"

namespace kiln::pretrained {

/// One turn of a chat.
struct Message {
  std::string role;     ///< "system", "user" or "assistant".
  std::string content;  ///< What was said.
};

/// A published or trained text model with its tokenizer, like transformers' `pipeline`. Its config decides at run time
/// which model it is. Several threads may use one at once.
class TextModel {
 public:
  /// Loads the model of `source`, which is what `Files` takes, onto backend `B`. `{.quantize = true}` makes it int8.
  template <Backend B>
  static TextModel open(const std::string& source, const nn::LoadOptions& options = {}) {
    const Files files(source);
    const Weights weights = files.weights();
    const auto as = [&]<class Model>(std::type_identity<Model>) {
      return TextModel(files, weights.config, files.tokenizer(),
                       detail::TextFunctions::of(load<Model>(weights, options)));
    };
    switch (detail::in_context(source, [&] { return model_type(weights.config); })) {
      case ModelType::gpt2: return as(std::type_identity<models::Gpt2<B>>());
      case ModelType::llama:
      case ModelType::qwen2: return as(std::type_identity<models::Llama<B>>());
      case ModelType::bert: return as(std::type_identity<models::Bert<B>>());
      case ModelType::kiln_lstm: return as(std::type_identity<models::Lstm<B>>());
      default: detail::fail("{}: it is a {}, which takes no text", source, model_type(weights.config));
    }
  }

  /// \cond
  TextModel(Files files, Json config, text::Tokenizer tokenizer, detail::TextFunctions functions)
      : files_(std::move(files)),
        config_(std::move(config)),
        tokenizer_(std::move(tokenizer)),
        functions_(std::move(functions)) {}
  /// \endcond

  /// Its tokenizer.
  const text::Tokenizer& tokenizer() const { return tokenizer_; }
  /// A classifier's classes.
  std::vector<std::string> classes() const { return class_names(config_); }

  /// Continues `prompt`, and stops after one of the model's end tokens too. An empty prompt is its first token.
  text::Generation generate(std::string_view prompt, text::GenerateOptions options = {}) const;
  /// The assistant's answer to `messages`, for a model that chats in ChatML. Without a system message, it gets the one
  /// that its chat template has.
  text::Generation chat(const std::vector<Message>& messages, text::GenerateOptions options = {}) const;

  /// f32 [N, width]: a vector for each text, cut, pooled and normalised as the model's sentence-transformers files say.
  /// Without those, it is the mean over the tokens.
  TensorData embed(const std::vector<std::string>& texts, std::int64_t batch_size = 32) const;
  /// A classifier's logits, f32 [N, classes]. Each text is cut as in its training, or else to the model's context.
  TensorData classify(const std::vector<std::string>& texts, std::int64_t batch_size = 32) const;

 private:
  text::Generation continued(text::Tokens prompt, text::GenerateOptions options) const;

  Files files_;
  Json config_;
  text::Tokenizer tokenizer_;
  detail::TextFunctions functions_;
};

}  // namespace kiln::pretrained
