#pragma once

#include "kiln/text/labelled_texts.hpp"
#include "kiln/train/trainer.hpp"

/// What a `Trainer` needs to train on text.
namespace kiln {
namespace detail {

/// A batch of `text::pad` or `text::pad_pairs` as a model takes it. Each part is [N, T].
struct Unpadded {
  explicit Unpadded(const TensorData& padded);

  /// With 0 for the padding.
  TensorData ids;
  /// True at the real tokens, if there is any padding.
  std::optional<TensorData> mask;
  std::optional<TensorData> types;
  /// The real tokens of each row, if there is padding and all of it is at the ends.
  std::vector<std::int64_t> lengths;
};

/// The places of a batch of targets [N, T] that count in the loss.
struct CountedTargets {
  explicit CountedTargets(const TensorData& targets);

  /// [M]: the targets themselves.
  TensorData labels;
  /// [M]: their flat indices, unless all count.
  std::optional<TensorData> places;
};

/// What a decoder reads to predict `targets` [N, T]: `start`, and then each but the last.
TensorData decoder_input_for(const TensorData& targets, std::int64_t start);

template <class Model>
concept EncoderDecoder = requires { &Model::decode; };

template <class B>
struct TokenBatch {
  Tensor<B, 2, Int> ids;
  std::optional<Tensor<B, 2, Bool>> mask = {};
  std::optional<Tensor<B, 2, Int>> types = {};
  /// They let a model leave the padding out. On a GPU, the further calls would cost more than that saves.
  std::vector<std::int64_t> lengths = {};

  static TokenBatch from(const TensorData& padded, Device device) {
    const Unpadded parts(padded);
    TokenBatch batch{Tensor<B, 2, Int>::from(parts.ids, {DType::i64, device})};
    if (parts.mask) batch.mask = Tensor<B, 2, Bool>::from(*parts.mask, {.device = device});
    if (parts.types) batch.types = Tensor<B, 2, Int>::from(*parts.types, {DType::i64, device});
    if (device == Device::cpu()) batch.lengths = parts.lengths;
    return batch;
  }

  /// A model without token types tells the two texts of a pair apart by their special tokens.
  template <class Model>
  Tensor<B, 2> classified_by(const Model& model) const {
    if constexpr (requires { model.classify(ids, mask, types, lengths); })
      return model.classify(ids, mask, types, lengths);
    else if constexpr (requires { model.classify(ids, mask, lengths); })
      return model.classify(ids, mask, lengths);
    else if constexpr (requires { model.classify(ids, mask, types); })
      return model.classify(ids, mask, types);
    else
      return model.classify(ids, mask);
  }
};

}  // namespace detail

namespace text {

/// The objective of a language model, on the batches of `Corpus::loader` or `AnsweredTokens::loader`: the cross-entropy
/// of each next token whose target is not `default_ignore_index`, in nats. The model's `forward` maps ids [N, T] to
/// logits [N, T, V]. If it has `hidden_states` and `output_weight`, as Kiln's decoders do, the logits are never held
/// whole. An encoder-decoder reads the input, and writes the target.
struct NextToken {
  /// The mean loss.
  template <class Model>
  auto operator()(const Model& model, const data::Example& batch) const {
    using B = nn::BackendOf<Model>;
    const TensorOptions options{DType::i64, detail::options_of_model(model).device};
    const auto tokens = detail::TokenBatch<B>::from(batch.input, options.device);
    const detail::CountedTargets targets(batch.target);
    const auto next = Tensor<B, 1, Int>::from(targets.labels, options);
    detail::LossWatcher::note_uneven_samples();
    const auto counted = [&](const Tensor<B, 3>& all) {
      const Tensor<B, 2> rows = reshape(all, {batch.target.shape().numel(), -1});
      return targets.places ? index_select(rows, 0, Tensor<B, 1, Int>::from(*targets.places, options)) : rows;
    };
    if constexpr (detail::EncoderDecoder<Model>) {
      const TensorData read = detail::decoder_input_for(batch.target, model.config.decoder_start_token_id);
      const Tensor<B, 3> hidden =
          model.decode(Tensor<B, 2, Int>::from(read, options), model.encode(tokens.ids, tokens.mask));
      return cross_entropy(squeeze(model.token_logits(unsqueeze(counted(hidden), 0)), 0), next);
    } else if constexpr (requires { model.output_weight(), model.hidden_states(tokens.ids); }) {
      return linear_cross_entropy(counted(model.hidden_states(tokens.ids)), model.output_weight(), next);
    } else {
      return cross_entropy(counted(model.forward(tokens.ids)), next);
    }
  }
};

/// The objective of a text classifier, on the batches of `LabelledTexts::loader`. The model's `classify(ids, mask)`
/// maps ids [N, T], and an optional mask that is true at real tokens, to logits [N, classes]. If it takes a third
/// argument, that gets the token types of pairs.
struct TextClassification {
  /// The mean cross-entropy, with the logits for metrics.
  template <class Model>
  auto operator()(const Model& model, const data::Example& batch) const {
    using B = nn::BackendOf<Model>;
    const Device device = detail::options_of_model(model).device;
    const Tensor<B, 2> logits = detail::TokenBatch<B>::from(batch.input, device).classified_by(model);
    return train::Scored{cross_entropy(logits, Tensor<B, 1, Int>::from(batch.target, {DType::i64, device})), logits,
                         batch.target};
  }
};

}  // namespace text
}  // namespace kiln
