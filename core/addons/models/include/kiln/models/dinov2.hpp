#pragma once

#include "kiln/models/vit.hpp"

namespace kiln::models {

/// transformers' `Dinov2Config`, with the defaults of DINOv2 base.
struct Dinov2Config {
  static constexpr std::string_view type_name = "Dinov2Config";
  std::int64_t hidden_size = 768;            ///< The width.
  std::int64_t num_hidden_layers = 12;       ///< The number of blocks.
  std::int64_t num_attention_heads = 12;     ///< The number of attention heads.
  double mlp_ratio = 4;                      ///< The feed-forward width, as a multiple of the width.
  Activation hidden_act = Activation::gelu;  ///< Of the feed-forward layers, unless they are gated.
  bool use_swiglu_ffn = false;               ///< Whether they are, as in the largest model.
  double hidden_dropout_prob = 0;            ///< The dropout of the embeddings and of attention's output.
  double attention_probs_dropout_prob = 0;   ///< The dropout of attention weights.
  double drop_path_rate = 0;                 ///< How often a sample skips a part of a block in training.
  double initializer_range = 0.02;           ///< The deviation of new weights.
  double layer_norm_eps = 1e-6;              ///< The `eps` of the norms.
  double layerscale_value = 1;               ///< What a new model multiplies each part's output by.
  std::int64_t image_size = 224;             ///< The side that the positions are stored for. Any other serves too.
  std::int64_t patch_size = 14;              ///< The side of the patch that becomes one token.
  std::int64_t num_channels = 3;             ///< Of a picture.
  bool qkv_bias = true;                      ///< Whether queries, keys and values have biases.
  bool use_mask_token = true;                ///< Whether it keeps the token that only its pretraining reads.
  Head head = Head::none;                    ///< That or `classifier`.
  std::int64_t num_labels = 2;               ///< A classifier's classes.
};

/// ViT's block with a learnt scale on what each part adds.
template <Backend B>
struct Dinov2Block {
  static constexpr bool visit_only_names = true;  ///< It is still a plain struct.

  nn::LayerNorm<B> norm1;      ///< Before `attention`.
  VitAttention<B> attention;   ///< Mixes the patches.
  nn::Parameter<B, 1> scale1;  ///< Of what that adds.
  nn::LayerNorm<B> norm2;      ///< Before `up`.
  nn::Linear<B> up;            ///< Widens. If `is_gated`, the first half of its output is the gate.
  nn::Linear<B> down;          ///< Narrows again.
  nn::Parameter<B, 1> scale2;  ///< Of what that adds.
  Activation activation;       ///< Between those two.
  bool is_gated;               ///< Whether the feed-forward layers are SwiGLU.
  nn::Dropout<B> dropout;      ///< Of attention's output.
  nn::Dropout<B> drop_path;    ///< Drops all that a part adds to a sample.

  /// Gives the fields transformers' names.
  void visit(const auto& field) {
    field("norm1", norm1);
    field("attention", attention);
    field("layer_scale1.lambda1", scale1);
    field("norm2", norm2);
    field(is_gated ? "mlp.weights_in" : "mlp.fc1", up);
    field(is_gated ? "mlp.weights_out" : "mlp.fc2", down);
    field("layer_scale2.lambda1", scale2);
    field("dropout", dropout);
    field("drop_path", drop_path);
  }

  /// A new block.
  static Dinov2Block make(const Dinov2Config& c) {
    auto wide = static_cast<std::int64_t>(static_cast<double>(c.hidden_size) * c.mlp_ratio);
    // A gate has three matrices in the place of two, so they are narrower, by a multiple of 8.
    if (c.use_swiglu_ffn) wide = (wide * 2 / 3 + 7) / 8 * 8;
    return {.norm1{{c.hidden_size, c.layer_norm_eps}},
            .attention = VitAttention<B>::make(c),
            .scale1 = Tensor<B, 1>::full({c.hidden_size}, c.layerscale_value),
            .norm2{{c.hidden_size, c.layer_norm_eps}},
            .up{{c.hidden_size, c.use_swiglu_ffn ? 2 * wide : wide}},
            .down{{wide, c.hidden_size}},
            .scale2 = Tensor<B, 1>::full({c.hidden_size}, c.layerscale_value),
            .activation = c.use_swiglu_ffn ? Activation::silu : c.hidden_act,
            .is_gated = c.use_swiglu_ffn,
            .dropout{{c.hidden_dropout_prob}},
            .drop_path{{.p = c.drop_path_rate, .by_channel = true}}};
  }

  /// Maps [N, T, width] to the same for the `wanted` tokens.
  Tensor<B, 3> forward(Tensor<B, 3> x, const TokenLayout<B>& layout, WantedTokens wanted) const {
    // As one channel, a sample is dropped whole.
    const auto kept = [&](const Tensor<B, 3>& added) { return squeeze(drop_path.forward(unsqueeze(added, 1)), 1); };
    x = kept(dropout.forward(attention.forward(norm1.forward(x), layout, wanted)) * scale1) + layout.only(wanted, x);
    const auto parts = split(up.forward(norm2.forward(x)), down.options.in_features, 2);
    Tensor<B, 3> wide = activate(activation, parts[0]);
    if (is_gated) wide = std::move(wide) * parts[1];
    return kept(down.forward(std::move(wide)) * scale2) + x;
  }
};

/// transformers' `Dinov2Model` and `Dinov2ForImageClassification`.
template <Backend B>
struct Dinov2 {
  using Config = Dinov2Config;                    ///< What `make` takes.
  static constexpr bool visit_only_names = true;  ///< It is still a plain struct.

  Config config;                                    ///< Its sizes and settings.
  VitEmbeddings<B> embeddings;                      ///< From the picture.
  nn::Dropout<B> dropout;                           ///< Of those.
  Encoder<Dinov2Block<B>> encoder;                  ///< The blocks.
  nn::LayerNorm<B> layernorm;                       ///< After the last.
  std::optional<nn::Buffer<B, 2>> mask_token = {};  ///< Is only kept, so that transformers finds it again.
  std::optional<nn::Linear<B>> classifier = {};     ///< Reads the first token beside the mean of the others.

  /// Gives the fields transformers' names.
  void visit(const auto& field) {
    field("dinov2.embeddings", embeddings);
    field("dinov2.embeddings.mask_token", mask_token);
    field("dinov2.embeddings.dropout", dropout);
    field("dinov2.encoder", encoder);
    field("dinov2.layernorm", layernorm);
    field("classifier", classifier);
  }

  /// Its row in the registry.
  static std::vector<Architecture> architectures() {
    const TransformersNames names{
        .classes = {{"Dinov2Model", Head::none}, {"Dinov2ForImageClassification", Head::classifier, {"classifier"}}},
        .body = "dinov2"};
    return {{.name = "dinov2",
             .model_type = "dinov2",
             .last_layer = "classifier",
             .takes_any_size = true,
             .usual_batch = {4, 3, 224, 224},
             .transformers = names}};
  }

  /// Follows a config.json, and refuses what Kiln does not implement.
  static void read_config(const Json& json, Config& c) {
    read_fields(json, c);
    detail::require(c.mlp_ratio > 0 && c.mlp_ratio <= 64, "mlp_ratio is {}, but must be above 0 and at most 64",
                    c.mlp_ratio);
    require_divides("num_attention_heads", c.num_attention_heads, "hidden_size", c.hidden_size);
  }

  /// A new model.
  static Dinov2 make(const Config& c) {
    Dinov2 model{.config = c,
                 .embeddings = VitEmbeddings<B>::make(c),
                 .dropout{{c.hidden_dropout_prob}},
                 .encoder{make_blocks<Dinov2Block<B>>(c.num_hidden_layers, c)},
                 .layernorm{{c.hidden_size, c.layer_norm_eps}}};
    if (c.use_mask_token) model.mask_token = Tensor<B, 2>::zeros({1, c.hidden_size});
    if (c.head == Head::classifier) model.classifier = {{2 * c.hidden_size, c.num_labels}};
    return initialized(std::move(model), c.initializer_range);
  }

  /// The position embeddings [1, 1 + rows * columns, width], resized to that grid of patches.
  Tensor<B, 3> positions_for(std::int64_t rows, std::int64_t columns) const {
    const Tensor<B, 3>& stored = embeddings.position_embeddings;
    const std::int64_t side = config.image_size / config.patch_size;
    if (rows == side && columns == side) return stored;
    const Tensor<B, 4> grid = reshape(transpose(slice(stored, 1, 1), 1, 2), {1, config.hidden_size, side, side});
    const Tensor<B, 4> resized = interpolate(grid, {.size = {rows, columns}, .mode = InterpolateMode::cubic});
    return concat({slice(stored, 1, 0, 1), transpose(flatten<2>(resized), 1, 2)}, 1);
  }

  /// Maps images [N, C, H, W] to [N, 1 + patches, width].
  Tensor<B, 3> hidden_states(const Tensor<B, 4>& images, WantedTokens wanted = WantedTokens::all) const {
    const Tensor<B, 3> tokens = embeddings.tokens_of(images);
    const Shape shape = images.shape();
    Tensor<B, 3> x =
        dropout.forward(tokens + positions_for(shape[2] / config.patch_size, shape[3] / config.patch_size));
    return layernorm.forward(encoder.forward(std::move(x), TokenLayout<B>(), wanted));
  }

  /// Maps such images to the state of the first token, [N, width]: transformers' `pooler_output`.
  Tensor<B, 2> embed(const Tensor<B, 4>& images) const {
    return select(hidden_states(images, WantedTokens::first), 1, 0);
  }

  /// Maps such images to logits [N, num_labels].
  Tensor<B, 2> forward(const Tensor<B, 4>& images) const {
    const nn::Linear<B>& last = required_head(classifier, Head::classifier);
    const Tensor<B, 3> hidden = hidden_states(images);
    return last.forward(concat({select(hidden, 1, 0), mean(slice(hidden, 1, 1), 1)}, 1));
  }
};

}  // namespace kiln::models
