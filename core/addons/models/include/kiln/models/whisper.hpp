#pragma once

#include "kiln/models/encoder_decoder.hpp"

namespace kiln::models {

/// transformers' `WhisperConfig`, with the defaults of Whisper tiny.
struct WhisperConfig {
  static constexpr std::string_view type_name = "WhisperConfig";
  std::int64_t vocab_size = 51865;                    ///< The number of tokens.
  std::int64_t num_mel_bins = 80;                     ///< The bands of the spectrogram.
  std::int64_t max_source_positions = 1500;           ///< Half of its frames.
  std::int64_t max_target_positions = 448;            ///< The longest output, with its prompt.
  std::int64_t d_model = 384;                         ///< The width.
  std::int64_t encoder_layers = 4;                    ///< The number of the encoder's blocks.
  std::int64_t encoder_attention_heads = 6;           ///< Their attention heads.
  std::int64_t encoder_ffn_dim = 1536;                ///< Their feed-forward width.
  double encoder_layerdrop = 0;                       ///< How often a training step skips one.
  std::int64_t decoder_layers = 4;                    ///< The number of the decoder's blocks.
  std::int64_t decoder_attention_heads = 6;           ///< Their attention heads.
  std::int64_t decoder_ffn_dim = 1536;                ///< Their feed-forward width.
  double decoder_layerdrop = 0;                       ///< How often a training step skips one.
  Activation activation_function = Activation::gelu;  ///< Of the feed-forward layers.
  double dropout = 0;                                 ///< Of the embeddings, and of what a block adds.
  double attention_dropout = 0;                       ///< Of attention weights.
  double activation_dropout = 0;                      ///< Inside the feed-forward layers.
  double init_std = 0.02;                             ///< The deviation of new weights.
  std::optional<std::int64_t> pad_token_id = 50256;   ///< A token whose embedding is not trained.
};

/// transformers' `WhisperForConditionalGeneration`. `pretrained::SpeechModel` transcribes files with it.
template <Backend B>
struct Whisper {
  using Config = WhisperConfig;                   ///< What `make` takes.
  static constexpr bool visit_only_names = true;  ///< It is still a plain struct.

  Config config;                       ///< Its sizes and settings.
  nn::Conv1d<B> conv1;                 ///< From the bands to the width.
  nn::Conv1d<B> conv2;                 ///< Halves the frames.
  nn::Buffer<B, 2> encoder_positions;  ///< Sinusoids, which the weights bring along.
  nn::LayerNorm<B> encoder_norm;       ///< After the encoder's last block.
  nn::Embedding<B> embed_tokens;       ///< Of tokens. It also gives the logits.
  nn::Embedding<B> decoder_positions;  ///< Are learnt.
  nn::LayerNorm<B> decoder_norm;       ///< After the decoder's last block.
  nn::Dropout<B> dropout;              ///< Of what the first block of either reads.
  BartLayers<B> layers;                ///< The blocks.

  /// Gives the fields transformers' names.
  void visit(const auto& field) {
    field("model.encoder.conv1", conv1);
    field("model.encoder.conv2", conv2);
    field("model.encoder.embed_positions.weight", encoder_positions);
    field("model.encoder.layers", layers.encoder);
    field("model.encoder.layer_norm", encoder_norm);
    field("model.decoder.embed_tokens", embed_tokens);
    field("model.decoder.embed_positions", decoder_positions);
    field("model.decoder.layers", layers.decoder);
    field("model.decoder.layer_norm", decoder_norm);
    field("model.dropout", dropout);
  }

  /// Its row in the registry.
  static std::vector<Architecture> architectures() {
    const TransformersNames names{.classes = {{"WhisperForConditionalGeneration", Head::language_model, {"proj_out"}},
                                              {"WhisperModel", Head::language_model}},
                                  .body = "model",
                                  .tied = {{"model.decoder.embed_tokens.weight", "proj_out.weight"}},
                                  .is_encoder_decoder = true,
                                  .ties_embedding = true,
                                  .tokenizer_class = "WhisperTokenizer"};
    return {{.name = "whisper", .model_type = "whisper", .input = Input::audio, .transformers = names}};
  }

  /// Follows a config.json, and refuses what Kiln does not implement.
  static void read_config(const Json& json, Config& c) {
    require_setting(json, "tie_word_embeddings", true);
    read_fields(with_aliases(json, {{"d_model", "hidden_size"}, {"encoder_attention_heads", "num_attention_heads"}}),
                c);
    read_pad_token(json, c.pad_token_id);
    BartLayers<B>::require_valid(c);
  }

  /// A new model.
  static Whisper make(const Config& c) {
    return initialized(
        Whisper{
            .config = c,
            .conv1{{.in_channels = c.num_mel_bins, .out_channels = c.d_model, .kernel_size = 3, .padding = 1}},
            .conv2{{.in_channels = c.d_model, .out_channels = c.d_model, .kernel_size = 3, .stride = 2, .padding = 1}},
            .encoder_positions = sinusoids(c.max_source_positions, c.d_model),
            .encoder_norm{{c.d_model}},
            .embed_tokens{{c.vocab_size, c.d_model, c.pad_token_id}},
            .decoder_positions{{c.max_target_positions, c.d_model}},
            .decoder_norm{{c.d_model}},
            .dropout{{c.dropout}},
            .layers = BartLayers<B>::make(c, /*norms_first=*/true, /*key_bias=*/false)},
        c.init_std);
  }

  /// The longest output, with its prompt.
  std::int64_t context_length() const { return config.max_target_positions; }

  /// Runs the encoder on log-mel spectrograms [N, num_mel_bins, 2 * max_source_positions].
  Memory<B> encode(const Tensor<B, 3>& features) const {
    const Shape expected{config.num_mel_bins, 2 * config.max_source_positions};
    detail::require(features.shape().from(1) == expected, "the spectrograms are {}, but this Whisper takes samples {}",
                    features.shape(), expected);
    const Tensor<B, 3> frames = transpose(gelu(conv2.forward(gelu(conv1.forward(features)))), 1, 2);
    return layers.memory_of(encoder_norm.forward(layers.encode(dropout.forward(frames + encoder_positions.get()))));
  }

  /// Maps the decoder's token ids [N, T] to [N, T, width]. With a `cache`, they follow the tokens of earlier calls.
  Tensor<B, 3> decode(const Tensor<B, 2, Int>& ids, const Memory<B>& memory, DecoderCache<B>* cache = nullptr) const {
    const auto positions =
        token_positions(ids, tokens_seen(cache, layers.decoder.size()), config.vocab_size, context_length());
    const Tensor<B, 3> x = dropout.forward(embed_tokens.forward(ids) + decoder_positions.forward(positions));
    return decoder_norm.forward(layers.decode(x, memory, cache));
  }

  /// Maps the decoder's states [N, T, width] to the next tokens' logits [N, T, vocab_size].
  Tensor<B, 3> token_logits(const Tensor<B, 3>& hidden) const { return linear(hidden, embed_tokens.weight); }

 private:
  static Tensor<B, 2> sinusoids(std::int64_t length, std::int64_t width) {
    if (detail::Placeholders::are_on()) return Tensor<B, 2>::zeros({length, width});
    const std::int64_t half = width / 2;
    const double step = -std::log(10'000.0) / static_cast<double>(half - 1);
    const Tensor<B, 2> angles = unsqueeze(arange<B, Float>(0, length), 1) * exp(arange<B, Float>(0, half) * step);
    return concat({sin(angles), cos(angles)}, 1);
  }
};

}  // namespace kiln::models
