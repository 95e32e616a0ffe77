#pragma once

#include <limits>

#include "kiln/ops/activation.hpp"

namespace kiln {

/// The options of `scaled_dot_product_attention`.
struct AttentionOptions {
  static constexpr std::string_view type_name = "AttentionOptions";
  double dropout_p = 0;              ///< The probability of dropping an attention weight.
  bool is_causal = false;            ///< Whether query `i` sees only the keys up to `i`.
  std::optional<double> scale = {};  ///< Multiplies the scores. By default it is 1 / sqrt(E).
  /// With `is_causal`, the L queries stand at the last of the S keys, as they do with a key-value cache. This is
  /// PyTorch's `causal_lower_right`.
  bool from_end = false;
};

namespace op {

/// `F.scaled_dot_product_attention`: `query` [N, H, L, E], `key` [N, G, S, E] and `value` [N, G, S, V] give
/// [N, H, L, V]. Each of the G key heads serves H / G adjacent query heads. `mask` broadcasts to [N, H, L, S]; it is
/// true where a query may look, or a float that is added to the scores. A query that sees no key gives zeros.
///
/// The second result, [N, H, L], serves only the backward op. It has no gradient, and is f32 for 16-bit inputs. The
/// decomposition gives the logarithm of each softmax's denominator there, or 0 for such a query.
struct Attention {
  static constexpr std::string_view name = "attention";
  static constexpr Gradient gradient = Gradient::rule;
  /// The queries are taken in blocks of this many, so that memory grows with S and not with L times S.
  static constexpr std::int64_t query_block = 256;
  AttentionOptions options;  ///< Dropout, causality and scale.
  std::uint64_t seed = 0;    ///< The same seed drops the same weights on a given device.
  /// Whether a kernel may drop other weights than `dropout_of_block` does. Only its own backward pass can repeat those.
  bool allows_own_dropout = false;
  /// Whether the backward op will follow, so that a kernel had better save what that needs.
  bool is_differentiated = false;

  /// The op for a user's call. It draws a seed only if it has dropout.
  static Attention with_next_seed(const AttentionOptions& options);
  std::array<TensorMeta, 2> infer(const TensorMeta& query, const TensorMeta& key, const TensorMeta& value,
                                  const OptionalMeta& mask) const;
  /// The scale for heads of `width`.
  double scale_for(std::int64_t width) const;
  /// What multiplies the weights [N, H, rows, S] of the block that starts at query `first`.
  DropoutMask dropout_of_block(std::int64_t first) const;

  template <class B>
  Result<B, Attention> decompose(const Value<B>& query, const Value<B>& key, const Value<B>& value,
                                 const std::optional<Value<B>>& mask) const;
};

/// The gradients of an attention's query, key and value. `output` and `log_sums` must be the forward op's results.
struct AttentionBackward {
  static constexpr std::string_view name = "attention_backward";
  static constexpr Gradient gradient = Gradient::decompose;
  Attention options;  ///< The forward op's attributes.

  std::array<TensorMeta, 3> infer(const TensorMeta& query, const TensorMeta& key, const TensorMeta& value,
                                  const TensorMeta& output, const TensorMeta& log_sums, const TensorMeta& grad,
                                  const OptionalMeta& mask) const;

  template <class B>
  Result<B, AttentionBackward> decompose(const Value<B>& query, const Value<B>& key, const Value<B>& value,
                                         const Value<B>& output, const Value<B>& log_sums, const Value<B>& grad,
                                         const std::optional<Value<B>>& mask) const;
};

}  // namespace op

namespace detail {

/// The attention weights of one block of queries, in the dtype for sums.
template <class B>
struct AttentionBlock {
  std::int64_t first;
  SymInt last;
  SymInt key_heads;
  Value<B> scaled_query = {};
  Value<B> weights = {};
  Value<B> log_sums = {};
  std::optional<Value<B>> dropout = {};

  /// Calls `work` with each block in turn; once if there is no query.
  static void for_each(const op::Attention& op, const Value<B>& query, const Value<B>& key,
                       const std::optional<Value<B>>& mask, const auto& work) {
    const SymInt queries = query.size(2);
    // A loop would limit an open length. Dropout needs the blocks, since each has its own seed.
    const bool is_one_block = queries.is_open() && op.options.dropout_p == 0;
    for (std::int64_t first = 0; first == 0 || (!is_one_block && first < queries); first += op.query_block) {
      AttentionBlock block{first, is_one_block ? queries : sym_min(first + op.query_block, queries), key.size(1)};
      block.compute(op, query, key, mask);
      work(block);
    }
  }

  Value<B> rows_of(const Value<B>& x) const { return x.slice(2, first, last).widened(); }
  Value<B> dropped(const Value<B>& x) const { return dropout ? x * *dropout : x; }

  /// The query heads that share a key head become further rows, so that the keys are not repeated.
  Value<B> by_key_head(const Value<B>& x) const {
    return x.reshape({x.size(0), key_heads, x.size(1) / key_heads * x.size(2), x.size(3)});
  }
  /// [N, H, rows, A] times [N, G, A, C].
  Value<B> times(const Value<B>& x, const Value<B>& shared) const {
    return matmul(by_key_head(x), shared).reshape(x.shape().with(3, shared.size(3)));
  }
  /// The gradient of `shared` in `times(x, shared)`.
  Value<B> shared_gradient(const Value<B>& x, const Value<B>& grad) const {
    return matmul(by_key_head(x).transpose(2, 3), by_key_head(grad));
  }

  Value<B> score_gradient(const Value<B>& value, const Value<B>& grad) const {
    const Value<B> of_weights = dropped(times(rows_of(grad), value.widened().transpose(2, 3)));
    return apply<B>(op::SoftmaxBackward{}, weights, of_weights);
  }

 private:
  void compute(const op::Attention& op, const Value<B>& query, const Value<B>& key,
               const std::optional<Value<B>>& mask) {
    constexpr double hidden = -std::numeric_limits<double>::infinity();
    const SymInt keys = key.size(2);
    scaled_query = rows_of(query) * op.scale_for(query.size(3));
    Value<B> scores = times(scaled_query, key.widened().transpose(2, 3));
    if (mask) {
      const Value<B> part = mask->expand(query.shape().with(3, keys)).slice(2, first, last);
      scores = part.dtype() == DType::boolean ? where(part, scores, hidden) : std::move(scores) + part.widened();
    }
    if (op.options.is_causal) {
      const auto numbers = [&](SymInt from, SymInt to) { return Value<B>::arange(from, to, query.device()); };
      const SymInt shift = op.options.from_end ? keys - query.size(2) : SymInt(0);
      scores = where(numbers(first + shift, last + shift).unsqueeze(1) < numbers(0, keys), hidden, scores);
    }
    const Value<B> greatest = scores.detach().max({3}, true);
    const Value<B> shift = where(greatest == hidden, 0, greatest);
    Value<B> powers = exp(std::move(scores) - shift);
    const Value<B> sums = where(greatest == hidden, 1, powers.sum({3}, true));
    weights = std::move(powers) / sums;
    log_sums = (shift + log(sums)).reshape(weights.shape().before(3));
    if (op.options.dropout_p > 0) dropout = apply<B>(op.dropout_of_block(first), weights);
  }
};

/// Joins the results of the blocks of queries.
template <class B>
Value<B> join_blocks(std::vector<Primitive<B>> blocks) {
  return blocks.size() == 1 ? std::move(blocks[0]) : apply<B>(op::Concat{2}, std::move(blocks));
}

}  // namespace detail

/// Takes the queries in blocks.
template <class B>
Result<B, op::Attention> op::Attention::decompose(const Value<B>& query, const Value<B>& key, const Value<B>& value,
                                                  const std::optional<Value<B>>& mask) const {
  std::vector<Primitive<B>> outputs;
  std::vector<Primitive<B>> log_sums;
  detail::AttentionBlock<B>::for_each(*this, query, key, mask, [&](const detail::AttentionBlock<B>& block) {
    outputs.push_back(block.times(block.dropped(block.weights), value.widened()).cast(query.dtype()));
    log_sums.push_back(block.log_sums);
  });
  return {detail::join_blocks<B>(std::move(outputs)), detail::join_blocks<B>(std::move(log_sums))};
}

/// The weights are computed again from the inputs, since a second derivative must see that they depend on those.
template <class B>
Result<B, op::AttentionBackward> op::AttentionBackward::decompose(const Value<B>& query, const Value<B>& key,
                                                                  const Value<B>& value, const Value<B>& /*output*/,
                                                                  const Value<B>& /*log_sums*/, const Value<B>& grad,
                                                                  const std::optional<Value<B>>& mask) const {
  const DType dtype = query.dtype();
  std::vector<Primitive<B>> of_query;
  Value<B> of_key = Value<B>::full(key.meta().with(accumulator_of(dtype)), 0);
  Value<B> of_value = Value<B>::full(value.meta().with(accumulator_of(dtype)), 0);
  detail::AttentionBlock<B>::for_each(options, query, key, mask, [&](const detail::AttentionBlock<B>& block) {
    const Value<B> of_scores = block.score_gradient(value, grad);
    of_query.push_back((block.times(of_scores, key.widened()) * options.scale_for(query.size(3))).cast(dtype));
    of_key = std::move(of_key) + block.shared_gradient(of_scores, block.scaled_query);
    of_value = std::move(of_value) + block.shared_gradient(block.dropped(block.weights), block.rows_of(grad));
  });
  return {detail::join_blocks<B>(std::move(of_query)), of_key.cast(dtype), of_value.cast(dtype)};
}

}  // namespace kiln
