#pragma once

#include "kiln/ops/attention.hpp"
#include "kiln/ops/rope.hpp"
#include "kiln/tensor/view.hpp"

namespace kiln {

/// An attention mask of any rank, or none. A `Bool` or a `Float` tensor converts to it.
template <class B>
struct AttentionMask {
  AttentionMask() = default;
  /// No mask.
  AttentionMask(std::nullopt_t) {}
  /// Takes the tensor.
  template <std::size_t Rank, class Kind>
  AttentionMask(Tensor<B, Rank, Kind> mask) : primitive(std::move(mask).primitive()) {
    static_assert(!std::same_as<Kind, Int>, "an attention mask is Bool or Float; write mask != 0");
  }

  std::optional<Primitive<B>> primitive;  ///< The backend's own tensor.
};

/// `F.scaled_dot_product_attention`: `query` [N, H, L, E], `key` [N, G, S, E] and `value` [N, G, S, V] give
/// [N, H, L, V]. G may be a divisor of H, as with `enable_gqa`. `mask` broadcasts to [N, H, L, S]; it is true where a
/// query may look, or is added to the scores. A query that sees no key gives zeros.
template <class B>
Tensor<B, 4> scaled_dot_product_attention(Tensor<B, 4> query, Tensor<B, 4> key, Tensor<B, 4> value,
                                          std::type_identity_t<AttentionMask<B>> mask,
                                          const AttentionOptions& options = {}) {
  const op::Attention attention = op::Attention::with_next_seed(options);
  return Tensor<B, 4>(std::get<0>(apply_checked<B>(attention, std::move(query).primitive(), std::move(key).primitive(),
                                                   std::move(value).primitive(), std::move(mask.primitive))));
}

/// The same without a mask: `scaled_dot_product_attention(q, k, v, {.is_causal = true})`.
template <class B>
Tensor<B, 4> scaled_dot_product_attention(Tensor<B, 4> query, Tensor<B, 4> key, Tensor<B, 4> value,
                                          const AttentionOptions& options = {}) {
  return scaled_dot_product_attention(std::move(query), std::move(key), std::move(value), std::nullopt, options);
}

/// `x.unflatten(2, (heads, -1)).transpose(1, 2)`: [N, T, heads * E] as [N, heads, T, E], without a copy.
template <class B>
Tensor<B, 4> split_heads(Tensor<B, 3> x, std::int64_t heads) {
  const Shape shape = x.shape();
  detail::require(heads > 0 && shape[2] % heads == 0, "split_heads: the last axis of {} does not split into {} heads",
                  shape, heads);
  return transpose(reshape(std::move(x), {shape.sym_size(0), shape.sym_size(1), heads, shape[2] / heads}), 1, 2);
}

/// `x.transpose(1, 2).flatten(2)`: [N, heads, T, E] as [N, T, heads * E].
template <class B>
Tensor<B, 3> merge_heads(Tensor<B, 4> x) {
  return flatten<2>(transpose(std::move(x), 1, 2));
}

/// Rotary position embedding of `x` [..., T, E]. `positions` is [T], or anything else that broadcasts to [..., T].
template <class B, std::size_t Rank, std::size_t PositionRank>
Tensor<B, Rank> rope(Tensor<B, Rank> x, Tensor<B, PositionRank, Int> positions, const RopeOptions& options = {}) {
  return call<Tensor<B, Rank>>(op::Rope{options}, std::move(x), std::move(positions));
}

}  // namespace kiln
