#pragma once

#include "kiln/models/encoder_decoder.hpp"
#include "kiln/pretrained/config.hpp"
#include "kiln/pretrained/module.hpp"
#include "kiln/pretrained/registry.hpp"

namespace kiln {

namespace detail {

template <class Model>
concept ReadsText = requires(const Model& model) { model.context_length(); };
template <class Model>
concept ReadsAudio = requires(const Model& model) { model.config.num_mel_bins; };
template <class Model>
concept Embeds = (ReadsText<Model> && !ReadsAudio<Model>) || requires { &Model::embed; };
template <class Model>
concept Decoder = requires { typename Model::Cache; };
template <class Model>
concept CachesKeys = std::same_as<typename Model::Cache, DynamicCaches>;

template <class Model, class Output, class Input>
std::remove_cvref_t<Input> input_of_forward(Output (Model::*)(Input) const);

/// The head that the model's config gives it, if that has a choice.
models::Head head_of_model(const auto& model, models::Head otherwise) {
  if constexpr (requires { model.config.head; }) return model.config.head;
  return otherwise;
}

/// A model of pictures or volumes, from "input".
template <class Model>
class SampleModule final : public ModuleWith<SampleModule<Model>, Model> {
 public:
  using SampleModule::ModuleWith::ModuleWith;

  DynamicValues forward(DynamicValues inputs) const override {
    const Model& model = this->model();
    decltype(input_of_forward(&Model::forward)) x(std::move(inputs.at("input")));
    if constexpr (requires { model.hidden_states(x); }) {
      if (head_of_model(model, models::Head::classifier) == models::Head::none)
        return {{"last_hidden_state", model.hidden_states(x).primitive()}};
    }
    return {{"logits", model.forward(std::move(x)).primitive()}};
  }

  Value<Dynamic> embed(Value<Dynamic> pictures) const override {
    if constexpr (Embeds<Model>)
      return this->model().embed(decltype(input_of_forward(&Model::forward))(std::move(pictures))).primitive();
    else
      return Module::embed(std::move(pictures));
  }
};

/// A model of text, from "input_ids" and any "attention_mask" and "token_type_ids". The decoder of an encoder-decoder
/// reads "decoder_input_ids", or without those the input itself, shifted by one.
template <class Model>
class TextModule final : public ModuleWith<TextModule<Model>, Model> {
 public:
  using TextModule::ModuleWith::ModuleWith;

  DynamicValues forward(DynamicValues inputs) const override {
    const Model& model = this->model();
    const models::Head head = head_of_model(model, models::Head::language_model);
    if (head == models::Head::none) return {{"last_hidden_state", hidden_states(inputs)}};
    if constexpr (requires { &Model::classify; }) {
      if (head == models::Head::classifier) return {{"logits", tokens_in(inputs).classified_by(model).primitive()}};
    }
    if constexpr (EncoderDecoder<Model>) {
      const TokenBatch<Dynamic> source = tokens_in(inputs);
      const auto ids = inputs.contains("decoder_input_ids")
                           ? Tensor<Dynamic, 2, Int>(inputs.at("decoder_input_ids"))
                           : models::shifted_right(source.ids, model.config.decoder_start_token_id);
      return {{"logits", model.token_logits(model.decode(ids, model.encode(source.ids, source.mask))).primitive()}};
    } else if constexpr (requires { &Model::token_logits; }) {
      return {{"logits", model.token_logits(Tensor<Dynamic, 3>(hidden_states(inputs))).primitive()}};
    }
    fail("the model has no {} head", head);
  }

  std::int64_t context_length() const override { return this->model().context_length(); }

  Value<Dynamic> hidden_states(const DynamicValues& inputs) const override {
    const auto [ids, mask, types, lengths] = tokens_in(inputs);
    // A decoder's tokens do not look ahead, so padding at the end needs no mask.
    if constexpr (Decoder<Model>)
      return this->model().hidden_states(ids).primitive();
    else if constexpr (requires(TokenBatch<Dynamic> all) { this->model().hidden_states(all.ids, all.mask, all.types); })
      return this->model().hidden_states(ids, mask, types).primitive();
    else
      return this->model().hidden_states(ids, mask).primitive();
  }

  Value<Dynamic> classify(const TensorData& batch) const override {
    if constexpr (requires { &Model::classify; })
      return TokenBatch<Dynamic>::from(batch, options_of_model(this->model()).device)
          .classified_by(this->model())
          .primitive();
    return Module::classify(batch);
  }

  Tensor<Dynamic, 0> next_token_loss(const data::Example& batch) const override {
    if constexpr (Decoder<Model> || EncoderDecoder<Model>) return kiln::text::NextToken()(this->model(), batch);
    return Module::next_token_loss(batch);
  }

  bool has_decoder() const override { return Decoder<Model> || EncoderDecoder<Model>; }

  std::unique_ptr<Decoding> start_decoding(const DynamicValues& source) const override {
    if constexpr (CachesKeys<Model>) {
      return decoding_of(this->model(), planned_tokens(*this));
    } else if constexpr (Decoder<Model>) {
      return decoding_of(this->model());
    } else if constexpr (EncoderDecoder<Model>) {
      const TokenBatch<Dynamic> tokens = tokens_in(source);
      return decoding_of(this->model(), this->model().encode(tokens.ids, tokens.mask));
    } else {
      return Module::start_decoding(source);
    }
  }

  Value<Dynamic> cached_logits(const Tensor<Dynamic, 2, Int>& ids, DynamicCaches& caches) const override {
    if constexpr (CachesKeys<Model>)
      return this->model().token_logits(this->model().hidden_states(ids, &caches)).primitive();
    return Module::cached_logits(ids, caches);
  }

 private:
  static TokenBatch<Dynamic> tokens_in(const DynamicValues& inputs) {
    TokenBatch<Dynamic> batch{Tensor<Dynamic, 2, Int>(inputs.at("input_ids"))};
    if (inputs.contains("attention_mask"))
      batch.mask.emplace(Value<Dynamic>(inputs.at("attention_mask")).cast(DType::boolean));
    if (inputs.contains("token_type_ids")) batch.types.emplace(inputs.at("token_type_ids"));
    return batch;
  }
};

/// An encoder-decoder of speech, from "input_features" and "decoder_input_ids".
template <class Model>
class SpeechModule final : public ModuleWith<SpeechModule<Model>, Model> {
 public:
  using SpeechModule::ModuleWith::ModuleWith;

  DynamicValues forward(DynamicValues inputs) const override {
    const Tensor<Dynamic, 2, Int> ids(inputs.at("decoder_input_ids"));
    return {{"logits", this->model().token_logits(this->model().decode(ids, encoded(inputs))).primitive()}};
  }

  std::int64_t context_length() const override { return this->model().context_length(); }
  bool has_decoder() const override { return true; }
  std::unique_ptr<Decoding> start_decoding(const DynamicValues& source) const override {
    return decoding_of(this->model(), encoded(source));
  }

 private:
  auto encoded(const DynamicValues& inputs) const {
    return this->model().encode(Tensor<Dynamic, 3>(inputs.at("input_features")));
  }
};

/// Throws unless the card has the sample shape and the outputs for a model without a config.
models::ModelOptions options_in(const pretrained::ModelCard& card);

template <class Model>
std::unique_ptr<Module> make_module(const pretrained::ModelCard& card) {
  using OfTextOrSamples = std::conditional_t<ReadsText<Model>, TextModule<Model>, SampleModule<Model>>;
  using Erased = std::conditional_t<ReadsAudio<Model>, SpeechModule<Model>, OfTextOrSamples>;
  if constexpr (HasConfig<Model>)
    return std::make_unique<Erased>(pretrained::make<Model>(card.config));
  else
    return std::make_unique<Erased>(Model::make(options_in(card)));
}

template <template <class> class... Model>
std::vector<pretrained::Registered> rows_of() {
  std::vector<pretrained::Registered> rows;
  const auto add = [&]<class Compiled>(std::type_identity<Compiled>) {
    for (const models::Architecture& row : Compiled::architectures())
      rows.push_back({row, HasConfig<Compiled>, Embeds<Compiled>, make_module<Compiled>});
  };
  (add(std::type_identity<Model<Dynamic>>()), ...);
  return rows;
}

}  // namespace detail

namespace pretrained {

/// Compiles `Model`, and adds the rows of its `architectures()` to the registry. `AnyModel`, `TextModel` and the tasks
/// then open and train it on any backend. "Add a model" in docs/contributing.md says what it must have.
template <template <class> class Model>
void add_architecture() {
  detail::add_rows(detail::rows_of<Model>());
}

}  // namespace pretrained
}  // namespace kiln
