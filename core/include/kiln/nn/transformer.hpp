#pragma once

#include "kiln/nn/activation.hpp"
#include "kiln/nn/attention.hpp"
#include "kiln/nn/norm.hpp"

namespace kiln {
namespace nn {

/// The options of `TransformerEncoderLayer` and `TransformerDecoderLayer`, under PyTorch's names.
struct TransformerLayerOptions {
  static constexpr std::string_view type_name = "TransformerLayerOptions";
  std::int64_t d_model = 0;                          ///< The width of the input and of the output.
  std::int64_t nhead = 0;                            ///< The number of attention heads.
  std::int64_t dim_feedforward = 2048;               ///< The width between the two linear layers.
  double dropout = 0.1;                              ///< For attention weights and activations, in training.
  ActivationKind activation = ActivationKind::relu;  ///< Between the two linear layers.
  double layer_norm_eps = 1e-5;                      ///< The `eps` of the norms.
  bool batch_first = false;  ///< Whether sequences are [N, T, d_model]. Otherwise they are [T, N, d_model].
  bool norm_first = false;   ///< Whether a norm comes before each part, and not after its sum with the input.

  /// Those of its attention layers.
  MultiheadAttentionOptions attention() const {
    return {.embed_dim = d_model, .num_heads = nhead, .dropout = dropout, .batch_first = batch_first};
  }
};

}  // namespace nn

namespace detail {

/// Adds `part(x)` to `x`, with `norm` before or after.
template <class Layer, class B>
Tensor<B, 3> with_residual(const Layer& layer, const nn::LayerNorm<B>& norm, const Tensor<B, 3>& x, const auto& part) {
  if (layer.options.norm_first) return x + layer.dropout.forward(part(norm.forward(x)));
  return norm.forward(x + layer.dropout.forward(part(x)));
}

template <class Layer, class B>
Tensor<B, 3> with_feed_forward(const Layer& layer, const nn::LayerNorm<B>& norm, const Tensor<B, 3>& x) {
  return with_residual(layer, norm, x, [&](const Tensor<B, 3>& in) {
    const op::Activation activation{layer.options.activation};
    return layer.linear2.forward(layer.dropout.forward(same_rank(activation, layer.linear1.forward(in))));
  });
}

template <class B>
struct TransformerEncoderLayerFields {
  nn::TransformerLayerOptions options;
  nn::MultiheadAttention<B> self_attn{options.attention()};
  nn::Linear<B> linear1{{options.d_model, options.dim_feedforward}};
  nn::Linear<B> linear2{{options.dim_feedforward, options.d_model}};
  nn::LayerNorm<B> norm1{{options.d_model, options.layer_norm_eps}};
  nn::LayerNorm<B> norm2{{options.d_model, options.layer_norm_eps}};
  nn::Dropout<B> dropout{{options.dropout}};

  Tensor<B, 3> forward(const Tensor<B, 3>& x, const nn::AttentionMasks<B>& masks = {},
                       nn::KeyValueCache<B>* cache = nullptr) const {
    const auto attend = [&](const Tensor<B, 3>& in) { return self_attn.forward(in, in, in, masks, cache); };
    return with_feed_forward(*this, norm2, with_residual(*this, norm1, x, attend));
  }
};

template <class B>
struct TransformerDecoderLayerFields {
  nn::TransformerLayerOptions options;
  nn::MultiheadAttention<B> self_attn{options.attention()};
  nn::MultiheadAttention<B> multihead_attn{options.attention()};
  nn::Linear<B> linear1{{options.d_model, options.dim_feedforward}};
  nn::Linear<B> linear2{{options.dim_feedforward, options.d_model}};
  nn::LayerNorm<B> norm1{{options.d_model, options.layer_norm_eps}};
  nn::LayerNorm<B> norm2{{options.d_model, options.layer_norm_eps}};
  nn::LayerNorm<B> norm3{{options.d_model, options.layer_norm_eps}};
  nn::Dropout<B> dropout{{options.dropout}};

  Tensor<B, 3> forward(const Tensor<B, 3>& target, const Tensor<B, 3>& memory,
                       const nn::AttentionMasks<B>& target_masks = {}, const nn::AttentionMasks<B>& memory_masks = {},
                       nn::KeyValueCache<B>* cache = nullptr) const {
    const auto attend = [&](const Tensor<B, 3>& in) { return self_attn.forward(in, in, in, target_masks, cache); };
    const auto consult = [&](const Tensor<B, 3>& in) {
      return multihead_attn.forward(in, memory, memory, memory_masks);
    };
    return with_feed_forward(*this, norm3,
                             with_residual(*this, norm2, with_residual(*this, norm1, target, attend), consult));
  }
};

}  // namespace detail

namespace nn {

/// `torch.nn.TransformerEncoderLayer`, made from `TransformerLayerOptions`, with PyTorch's parameters.
/// `forward(x, masks, cache)` keeps the shape of `x`. With `{.is_causal = true}` it is a block of a GPT.
template <class B>
using TransformerEncoderLayer = detail::Constructed<detail::TransformerEncoderLayerFields<B>>;

/// `torch.nn.TransformerDecoderLayer`, made from `TransformerLayerOptions`, with PyTorch's parameters.
/// `forward(target, memory, target_masks, memory_masks, cache)` keeps the shape of `target`. The cache serves its
/// self-attention.
template <class B>
using TransformerDecoderLayer = detail::Constructed<detail::TransformerDecoderLayerFields<B>>;

}  // namespace nn
}  // namespace kiln
