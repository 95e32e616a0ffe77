#pragma once

#include "kiln/nn/key_value_cache.hpp"
#include "kiln/nn/linear.hpp"
#include "kiln/tensor/attention.hpp"

namespace kiln {
namespace nn {

/// The options of `MultiheadAttention`, under PyTorch's names.
struct MultiheadAttentionOptions {
  static constexpr std::string_view type_name = "MultiheadAttentionOptions";
  std::int64_t embed_dim = 0;             ///< The width of the queries and of the output.
  std::int64_t num_heads = 0;             ///< Must divide `embed_dim`.
  double dropout = 0;                     ///< The probability of dropping an attention weight in training.
  bool bias = true;                       ///< Whether the projections have biases.
  std::optional<std::int64_t> kdim = {};  ///< The width of the keys, if it is not `embed_dim`.
  std::optional<std::int64_t> vdim = {};  ///< The width of the values, if it is not `embed_dim`.
  bool batch_first = false;               ///< Whether sequences are [N, T, E]. Otherwise they are [T, N, E].
};

/// What an attention layer may not look at. As in PyTorch's layers, and unlike in `scaled_dot_product_attention`, true
/// hides a key. A float mask is added to the scores.
template <class B>
struct AttentionMasks {
  AttentionMask<B> attn_mask = {};         ///< [L, S] or [N * num_heads, L, S].
  AttentionMask<B> key_padding_mask = {};  ///< [N, S].
  bool is_causal = false;                  ///< Hides later positions. It needs no `attn_mask`.
};

}  // namespace nn

namespace detail {

/// The layer's masks as one for `scaled_dot_product_attention`, whose scores are `scores`.
template <class B>
AttentionMask<B> merged_masks(const nn::AttentionMasks<B>& masks, const TensorMeta& scores) {
  const Shape& all = scores.shape;
  const SymInt batch = all.sym_size(0);
  const SymInt keys = all.sym_size(3);
  AttentionMask<B> merged;
  const auto add = [&](const Value<B>& given, const Shape& shape) {
    Value<B> bias = given.reshape(shape);
    if (bias.dtype() == DType::boolean)
      bias = where(bias, -std::numeric_limits<double>::infinity(), Value<B>::full(scores.with(Shape{}), 0));
    merged.primitive = merged.primitive ? apply_checked<B>(op::Binary{BinaryKind::add}, *merged.primitive, bias) : bias;
  };
  if (const auto& mask = masks.attn_mask.primitive) {
    const Shape shape = B::meta(*mask).shape;
    const Shape for_each_head = Shape{batch * all[1]} + all.from(2);
    require(shape == all.from(2) || shape == for_each_head, "attention: attn_mask is {}, but must be {} or {}", shape,
            all.from(2), for_each_head);
    add(*mask, shape.rank() == 2 ? shape : all);
  }
  if (const auto& mask = masks.key_padding_mask.primitive) {
    require(B::meta(*mask).shape == Shape{batch, keys}, "attention: key_padding_mask is {}, but must be [{}, {}]",
            B::meta(*mask).shape, batch, keys);
    add(*mask, {batch, 1, 1, keys});
  }
  return merged;
}

template <class B>
struct MultiheadAttentionFields {
  static constexpr std::string_view layer_name = "MultiheadAttention";
  nn::MultiheadAttentionOptions options;
  std::optional<nn::Parameter<B, 2>> in_proj_weight = projection(is_packed(), 3 * width(), width());
  std::optional<nn::Parameter<B, 2>> q_proj_weight = projection(!is_packed(), width(), width());
  std::optional<nn::Parameter<B, 2>> k_proj_weight = projection(!is_packed(), width(), options.kdim.value_or(width()));
  std::optional<nn::Parameter<B, 2>> v_proj_weight = projection(!is_packed(), width(), options.vdim.value_or(width()));
  std::optional<nn::Parameter<B, 1>> in_proj_bias =
      options.bias ? std::optional<nn::Parameter<B, 1>>(Tensor<B, 1>::zeros({3 * width()})) : std::nullopt;
  nn::Linear<B> out_proj = output_projection();
  nn::Mode<B> mode = {};

  Tensor<B, 3> forward(const Tensor<B, 3>& query, const Tensor<B, 3>& key, const Tensor<B, 3>& value,
                       const nn::AttentionMasks<B>& masks = {}, nn::KeyValueCache<B>* cache = nullptr) const {
    return in_layer(*this, [&] {
      const Tensor<B, 4> q = heads_of(query, 0, q_proj_weight);
      Tensor<B, 4> k = heads_of(key, 1, k_proj_weight);
      Tensor<B, 4> v = heads_of(value, 2, v_proj_weight);
      const auto keys = k.size(2) + (cache != nullptr ? cache->sym_size() : SizeOf<B>(0));
      const AttentionMask<B> mask = merged_masks(masks, q.meta().with(q.shape().with(3, keys)));
      if (cache != nullptr) std::tie(k, v) = cache->append(k, v);
      const AttentionOptions how{
          .dropout_p = mode.training ? options.dropout : 0, .is_causal = masks.is_causal, .from_end = cache != nullptr};
      const Tensor<B, 3> y = merge_heads(scaled_dot_product_attention(q, std::move(k), std::move(v), mask, how));
      return out_proj.forward(options.batch_first ? y : transpose(y, 0, 1));
    });
  }

 private:
  std::int64_t width() const {
    require(layer_size(layer_name, "embed_dim", options.embed_dim) %
                    layer_size(layer_name, "num_heads", options.num_heads) ==
                0,
            "MultiheadAttention: num_heads={} must divide embed_dim={}", options.num_heads, options.embed_dim);
    return options.embed_dim;
  }
  bool is_packed() const {
    return options.kdim.value_or(width()) == width() && options.vdim.value_or(width()) == width();
  }

  static std::optional<nn::Parameter<B, 2>> projection(bool wanted, std::int64_t rows, std::int64_t columns) {
    if (!wanted) return std::nullopt;
    const Shape shape{rows, layer_size(layer_name, "kdim or vdim", columns)};
    const double bound = std::numbers::sqrt3 * xavier_deviation(shape, 1);
    return Tensor<B, 2>::uniform(shape, -bound, bound);
  }

  nn::Linear<B> output_projection() const {
    nn::Linear<B> layer{{width(), width(), options.bias}};
    if (layer.bias) nn::init::constant(*layer.bias, 0);
    return layer;
  }

  /// `part` is 0 for the query, 1 for the key and 2 for the value.
  Tensor<B, 4> heads_of(const Tensor<B, 3>& x, std::int64_t part, const std::optional<nn::Parameter<B, 2>>& own) const {
    const auto third = [&](const auto& packed) {
      return slice(packed.get(), 0, part * options.embed_dim, (part + 1) * options.embed_dim);
    };
    const Tensor<B, 3> y = linear(x, own ? own->get() : third(*in_proj_weight),
                                  in_proj_bias ? std::optional(third(*in_proj_bias)) : std::nullopt);
    return split_heads(options.batch_first ? y : transpose(y, 0, 1), options.num_heads);
  }
};

}  // namespace detail

namespace nn {

/// `torch.nn.MultiheadAttention`, made from `MultiheadAttentionOptions`, with PyTorch's parameters.
/// `forward(query, key, value, masks, cache)` maps L queries and S keys and values to L outputs, and does not return
/// the weights. With a `KeyValueCache`, the keys and values are added to it, and the queries see all that it holds.
template <class B>
using MultiheadAttention = detail::Constructed<detail::MultiheadAttentionFields<B>>;

}  // namespace nn
}  // namespace kiln
