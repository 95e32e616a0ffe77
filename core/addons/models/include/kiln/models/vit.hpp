#pragma once

#include "kiln/models/encoder.hpp"

namespace kiln::models {

/// transformers' `ViTConfig`. The defaults are those of ViT base.
struct VitConfig {
  static constexpr std::string_view type_name = "VitConfig";
  std::int64_t hidden_size = 768;            ///< The width.
  std::int64_t num_hidden_layers = 12;       ///< The number of blocks.
  std::int64_t num_attention_heads = 12;     ///< The number of attention heads.
  std::int64_t intermediate_size = 3072;     ///< The feed-forward width.
  Activation hidden_act = Activation::gelu;  ///< Of the feed-forward layers.
  double hidden_dropout_prob = 0;            ///< The dropout of activations.
  double attention_probs_dropout_prob = 0;   ///< The dropout of attention weights.
  double initializer_range = 0.02;           ///< The deviation of new weights.
  double layer_norm_eps = 1e-12;             ///< The `eps` of the norms.
  std::int64_t image_size = 224;             ///< The side of a picture.
  std::int64_t patch_size = 16;              ///< The side of the patch that becomes one token.
  std::int64_t num_channels = 3;             ///< Of a picture.
  bool qkv_bias = true;                      ///< Whether queries, keys and values have biases.
  Head head = Head::classifier;              ///< That or `none`.
  std::int64_t num_labels = 2;               ///< A classifier's classes.
};

/// The conv that turns patches into tokens.
template <Backend B>
struct VitPatches {
  nn::Conv2d<B> projection;  ///< Its stride is its size.
};

/// From a picture to tokens.
template <Backend B>
struct VitEmbeddings {
  nn::Parameter<B, 3> cls_token;            ///< [1, 1, width]: a first token, which a classifier reads.
  nn::Parameter<B, 3> position_embeddings;  ///< [1, 1 + patches, width].
  VitPatches<B> patch_embeddings;           ///< The other tokens.

  /// New ones for a `VitConfig` or a `Dinov2Config`.
  static VitEmbeddings make(const auto& c) {
    const std::int64_t side = c.image_size / c.patch_size;
    return {.cls_token = Tensor<B, 3>::zeros({1, 1, c.hidden_size}),
            .position_embeddings = Tensor<B, 3>::zeros({1, 1 + Shape{side, side}.numel(), c.hidden_size}),
            .patch_embeddings{{{c.num_channels, c.hidden_size, c.patch_size, c.patch_size}}}};
  }

  /// Maps images [N, C, H, W] to [N, 1 + patches, width], still without their positions.
  Tensor<B, 3> tokens_of(const Tensor<B, 4>& images) const {
    const Tensor<B, 3> patches = transpose(flatten<2>(patch_embeddings.projection.forward(images)), 1, 2);
    return concat({expand(cls_token.get(), {images.size(0), -1, -1}), patches}, 1);
  }
};

/// Self-attention with its output layer.
template <Backend B>
struct VitAttention {
  EncoderAttention<B> attention;  ///< Up to the merged heads.
  Dense<B> output;                ///< From those.

  /// A new layer for a `VitConfig` or a `Dinov2Config`.
  static VitAttention make(const auto& c) {
    return {EncoderAttention<B>::make(c, c.qkv_bias), {{{c.hidden_size, c.hidden_size}}}};
  }

  /// Maps [N, T, width] to the same for the `wanted` tokens.
  Tensor<B, 3> forward(const Tensor<B, 3>& x, const TokenLayout<B>& layout, WantedTokens wanted) const {
    return output.dense.forward(attention.forward(layout.only(wanted, x), x, layout));
  }
};

/// Attention and feed-forward layers, each after a norm and with a shortcut around it.
template <Backend B>
struct VitBlock {
  VitAttention<B> attention;          ///< Mixes the patches.
  Dense<B> intermediate;              ///< Widens.
  Dense<B> output;                    ///< Narrows again.
  nn::LayerNorm<B> layernorm_before;  ///< Before `attention`.
  nn::LayerNorm<B> layernorm_after;   ///< Before `intermediate`.
  Activation activation;              ///< After `intermediate`.
  nn::Dropout<B> dropout;             ///< Of what each part adds.

  /// A new block.
  static VitBlock make(const VitConfig& c) {
    return {.attention = VitAttention<B>::make(c),
            .intermediate{{{c.hidden_size, c.intermediate_size}}},
            .output{{{c.intermediate_size, c.hidden_size}}},
            .layernorm_before{{c.hidden_size, c.layer_norm_eps}},
            .layernorm_after{{c.hidden_size, c.layer_norm_eps}},
            .activation = c.hidden_act,
            .dropout{{c.hidden_dropout_prob}}};
  }

  /// Maps [N, T, width] to the same for the `wanted` tokens.
  Tensor<B, 3> forward(Tensor<B, 3> x, const TokenLayout<B>& layout, WantedTokens wanted) const {
    x = dropout.forward(attention.forward(layernorm_before.forward(x), layout, wanted)) + layout.only(wanted, x);
    Tensor<B, 3> wide = activate(activation, intermediate.dense.forward(layernorm_after.forward(x)));
    return dropout.forward(output.dense.forward(std::move(wide))) + x;
  }
};

/// ViT without a head.
template <Backend B>
struct VitBody {
  VitEmbeddings<B> embeddings;   ///< From the picture.
  Encoder<VitBlock<B>> encoder;  ///< The blocks.
  nn::LayerNorm<B> layernorm;    ///< After the last.
};

/// transformers' `ViTForImageClassification`, and its `ViTModel` without the pooler.
template <Backend B>
struct Vit {
  using Config = VitConfig;  ///< What `make` takes.

  Config config;                                 ///< Its sizes and settings.
  VitBody<B> vit;                                ///< All but the head.
  nn::Dropout<B> dropout;                        ///< Of the embeddings.
  std::optional<nn::Linear<B>> classifier = {};  ///< To the logits.

  /// Its row in the registry.
  static std::vector<Architecture> architectures() {
    const TransformersNames names{
        .classes = {{"ViTModel", Head::none}, {"ViTForImageClassification", Head::classifier, {"classifier"}}},
        .body = "vit",
        .unused = {"vit.pooler"}};
    return {{.name = "vit",
             .model_type = "vit",
             .last_layer = "classifier",
             .usual_batch = {4, 3, 224, 224},
             .transformers = names}};
  }

  /// Follows a config.json, and refuses what Kiln does not implement.
  static void read_config(const Json& json, Config& c) {
    read_fields(json, c);
    require_divides("num_attention_heads", c.num_attention_heads, "hidden_size", c.hidden_size);
  }

  /// A new model.
  static Vit make(const Config& c) {
    Vit model{.config = c,
              .vit{VitEmbeddings<B>::make(c),
                   {make_blocks<VitBlock<B>>(c.num_hidden_layers, c)},
                   {{c.hidden_size, c.layer_norm_eps}}},
              .dropout{{c.hidden_dropout_prob}}};
    if (c.head == Head::classifier) model.classifier = {{c.hidden_size, c.num_labels}};
    return initialized(std::move(model), c.initializer_range);
  }

  /// Maps images [N, C, image_size, image_size] to [N, 1 + patches, width].
  Tensor<B, 3> hidden_states(const Tensor<B, 4>& images, WantedTokens wanted = WantedTokens::all) const {
    const Shape sample{config.num_channels, config.image_size, config.image_size};
    detail::require(images.shape().from(1) == sample, "the images are {}, but this ViT takes samples {}",
                    images.shape(), sample);
    Tensor<B, 3> x = dropout.forward(vit.embeddings.tokens_of(images) + vit.embeddings.position_embeddings);
    return vit.layernorm.forward(vit.encoder.forward(std::move(x), TokenLayout<B>(), wanted));
  }

  /// Maps such images to the state of the first token, [N, width].
  Tensor<B, 2> embed(const Tensor<B, 4>& images) const {
    return select(hidden_states(images, WantedTokens::first), 1, 0);
  }

  /// Maps such images to logits [N, num_labels].
  Tensor<B, 2> forward(const Tensor<B, 4>& images) const {
    return required_head(classifier, Head::classifier).forward(embed(images));
  }
};

}  // namespace kiln::models
