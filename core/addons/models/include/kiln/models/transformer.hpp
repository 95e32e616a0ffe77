#pragma once

#include "kiln/models/config_fields.hpp"
#include "kiln/nn.hpp"
#include "kiln/tensor.hpp"

/// What the transformers share. Their configs and fields have the names of Hugging Face's transformers, so its weights
/// load as they are, and what Kiln saves opens there.
namespace kiln::models {

/// The activation of a transformer's feed-forward layers. `gelu_new` and `gelu_pytorch_tanh` are both `gelu_tanh`.
enum class Activation : std::uint8_t { gelu, gelu_new, gelu_pytorch_tanh, relu, silu, swish };
constexpr auto names_of(Activation) { return names("gelu", "gelu_new", "gelu_pytorch_tanh", "relu", "silu", "swish"); }

/// Applies `activation` to each element.
template <class B, std::size_t Rank>
Tensor<B, Rank> activate(Activation activation, Tensor<B, Rank> x) {
  if (activation == Activation::gelu) return gelu(std::move(x));
  if (activation == Activation::relu) return relu(std::move(x));
  return activation == Activation::silu || activation == Activation::swish ? silu(std::move(x))
                                                                           : gelu_tanh(std::move(x));
}

/// A decoder's memory of the tokens so far: one cache for each layer. It starts empty.
template <class B>
using DecoderCache = std::vector<nn::KeyValueCache<B>>;

/// [N, T]: true at the real tokens of a padded batch. Without one, all tokens are real.
template <class B>
using TokenMask = std::optional<Tensor<B, 2, Bool>>;

/// What keeps attention from looking at the padding.
template <class B>
AttentionMask<B> hiding_padding(const TokenMask<B>& mask) {
  return mask ? AttentionMask<B>(unsqueeze(unsqueeze(*mask, 1), 1)) : AttentionMask<B>();
}

/// [L, S]: how far each of S keys comes after each of L queries, which stand at the last of the keys.
template <class B>
Tensor<B, 2, Int> key_distances(auto queries, auto keys, Device device) {
  const auto positions = arange<B>(0, keys, 1, {.device = device});
  return unsqueeze(positions, 0) - unsqueeze(arange<B>(keys - queries, keys, 1, {.device = device}), 1);
}

/// Throws if one of `ids` [N, T] is not below `vocabulary`, or if with `seen` earlier tokens they exceed `context`.
template <class B>
void require_tokens(const Tensor<B, 2, Int>& ids, SymInt seen, std::int64_t vocabulary, std::int64_t context) {
  const auto end = seen + ids.size(1);
  detail::require(ids.size(1) > 0, "the input {} has no tokens", ids.shape());
  detail::require(end <= context, "the input has {} tokens, but the model's context holds {}", end, context);
  check_indices<B>({.op = "the input", .noun = "token id", .limit = vocabulary}, ids.to(DType::i64).primitive());
}

/// The positions [T] of `ids` [N, T], which follow `seen` earlier tokens. Throws as `require_tokens` does.
template <class B>
Tensor<B, 1, Int> token_positions(const Tensor<B, 2, Int>& ids, SymInt seen, std::int64_t vocabulary,
                                  std::int64_t context) {
  require_tokens(ids, seen, vocabulary, context);
  return arange<B>(seen, seen + ids.size(1), 1, {.device = ids.device()});
}

/// How many tokens a decoder of that many `layers` has read into `cache`, which may be null. It is set up if it is new.
template <class B>
SizeOf<B> tokens_seen(DecoderCache<B>* cache, std::size_t layers) {
  if (cache == nullptr) return 0;
  cache->resize(layers);
  return cache->at(0).sym_size();
}

/// The part of `cache` for one `layer`, or null without a cache.
template <class B>
nn::KeyValueCache<B>* cache_of_layer(DecoderCache<B>* cache, std::size_t layer) {
  return cache != nullptr ? &cache->at(layer) : nullptr;
}

/// Whether `cache`, which may be null, has several texts of which the shorter ones start with padding.
template <class B>
bool is_padded(const nn::KeyValueCache<B>* cache) {
  return cache != nullptr && cache->padding().has_value();
}

/// [N, T]: the `positions` [T] in such a cache, counted from each text's own start.
template <class B>
Tensor<B, 2, Int> own_positions(const Tensor<B, 1, Int>& positions, const nn::KeyValueCache<B>& cache) {
  return unsqueeze(positions, 0) - unsqueeze(cache.padding().value(), 1);
}

/// [N, S]: true at the keys in `cache` that are no padding, if it has any.
template <class B>
TokenMask<B> real_keys(const nn::KeyValueCache<B>* cache) {
  if (!is_padded(cache)) return std::nullopt;
  return own_positions(arange<B>(0, cache->size(), 1, cache->padding()->options()), *cache) >= 0;
}

/// The hidden state [N, D] at each row's last token that is real and is not `pad_token_id`. A decoder classifies by it.
template <class B>
Tensor<B, 2> at_last_token(const Tensor<B, 3>& hidden, const Tensor<B, 2, Int>& ids, const TokenMask<B>& mask,
                           std::optional<std::int64_t> pad_token_id) {
  Tensor<B, 2, Int> places = where(ids != pad_token_id.value_or(-1), arange<B>(0, ids.size(1), 1, ids.options()), 0);
  if (mask) places = where(*mask, places, 0);
  const Tensor<B, 3, Int> last = unsqueeze(max(places, 1, keepdim), 2);
  return squeeze(gather(hidden, 1, expand(last, {-1, 1, hidden.size(2)})), 1);
}

/// The two layers with which RoBERTa, MPNet, BART and T5 classify a text.
template <Backend B>
struct ClassificationHead {
  nn::Linear<B> dense;     ///< Keeps the width.
  nn::Linear<B> out_proj;  ///< To the logits.
  nn::Dropout<B> dropout;  ///< Before each.

  /// A new head.
  static ClassificationHead make(std::int64_t width, std::int64_t classes, double dropout_p) {
    return {{{width, width}}, {{width, classes}}, {{dropout_p}}};
  }

  /// Maps one token's hidden state [N, width] to [N, classes].
  Tensor<B, 2> forward(const Tensor<B, 2>& x) const {
    return out_proj.forward(dropout.forward(tanh(dense.forward(dropout.forward(x)))));
  }
};

/// `count` blocks, each from `Block::make(settings...)`.
template <class Block>
std::vector<Block> make_blocks(std::int64_t count, const auto&... settings) {
  std::vector<Block> blocks;
  while (std::ssize(blocks) < count) blocks.push_back(Block::make(settings...));
  return blocks;
}

/// The usual start of a transformer: matrices are normal with `deviation`, and biases and padding are zeros.
template <class Model>
Model initialized(Model model, double deviation) {
  nn::walk(model, [&](const std::string& name, nn::AnyParameter auto& parameter) {
    if (parameter.rank > 1) nn::init::normal(parameter, 0, deviation);
    if (name.ends_with("bias")) nn::init::constant(parameter, 0);
  });
  nn::walk(model, []<class B>(const std::string&, nn::Embedding<B>& table) {
    table.weight = detail::with_zero_row(table.weight.get(), table.options.padding_idx);
  });
  return model;
}

/// The layer, or an error that says which `head` the model lacks.
template <class Layer>
const Layer& required_head(const std::optional<Layer>& layer, Head head) {
  detail::require(layer.has_value(), "the model has no {} head", head);
  return *layer;
}

}  // namespace kiln::models
