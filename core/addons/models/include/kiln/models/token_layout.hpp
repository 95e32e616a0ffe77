#pragma once

#include <numeric>

#include "kiln/models/transformer.hpp"

namespace kiln::models {

/// The tokens whose result is wanted. A classifier reads only the first, so its last block skips the others.
enum class WantedTokens : std::uint8_t {
  all,    ///< Gives [N, T, width].
  first,  ///< Gives [N, 1, width].
};

/// The number of real tokens in each row of a batch that is padded at the end. It is empty where that is not known.
using TextLengths = std::vector<std::int64_t>;

/// How the tokens of a batch lie in an encoder's tensors. They are either rows [N, T, width], or packed into
/// [1, real tokens, width], so that no layer computes any padding.
template <Backend B>
class TokenLayout {
 public:
  /// Rows, of which attention sees what `mask` shows.
  explicit TokenLayout(AttentionMask<B> mask = {}) : mask_(std::move(mask)) {}

  /// Packed, for a batch of so many `columns`. The texts are sorted, so that those of one length are a batch for
  /// attention.
  TokenLayout(const TextLengths& lengths, std::int64_t columns, Device device) {
    std::vector<std::int64_t> order(lengths.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](std::int64_t text) { return lengths[text]; });
    std::vector<std::int64_t> places;
    std::vector<std::int64_t> starts;
    std::vector<std::int64_t> ranks(lengths.size());
    for (const std::int64_t text : order) {
      detail::require(lengths[text] > 0 && lengths[text] <= columns,
                      "a text has the length {}, in a batch of {} columns", lengths[text], columns);
      if (runs_.empty() || runs_.back().length != lengths[text]) runs_.push_back({0, lengths[text]});
      ++runs_.back().texts;
      ranks[text] = std::ssize(starts);
      starts.push_back(std::ssize(places));
      for (std::int64_t i = 0; i < lengths[text]; ++i) places.push_back(text * columns + i);
    }
    const auto indices = [&](const std::vector<std::int64_t>& all) {
      return Indices::from(all, {all.size()}, {.device = device});
    };
    packing_ = {indices(places), indices(starts), indices(ranks)};
  }

  /// The rows `x` [N, T, width] in this layout.
  Tensor<B, 3> laid_out(const Tensor<B, 3>& x) const {
    if (!packing_) return x;
    return unsqueeze(index_select(reshape(x, {-1, x.size(2)}), 0, packing_->places), 0);
  }

  /// Those tokens of `x`.
  Tensor<B, 3> only(WantedTokens wanted, const Tensor<B, 3>& x) const {
    if (wanted == WantedTokens::all) return x;
    return packing_ ? index_select(x, 1, packing_->starts) : slice(x, 1, 0, 1);
  }

  /// `only` the first tokens, as [N, width] in the order of the rows.
  Tensor<B, 2> in_rows(const Tensor<B, 3>& first) const {
    return packing_ ? index_select(squeeze(first, 0), 0, packing_->ranks) : select(first, 1, 0);
  }

  /// Attention within each text, up to the merged heads. `query` is of all tokens, or `only` of the first.
  Tensor<B, 3> attend(const Tensor<B, 3>& query, const Tensor<B, 3>& key, const Tensor<B, 3>& value, std::int64_t heads,
                      const AttentionOptions& how) const {
    const auto of_rows = [&](const Tensor<B, 3>& q, const Tensor<B, 3>& k, const Tensor<B, 3>& v) {
      return merge_heads(scaled_dot_product_attention(split_heads(q, heads), split_heads(k, heads),
                                                      split_heads(v, heads), mask_, how));
    };
    if (!packing_) return of_rows(query, key, value);
    std::vector<Tensor<B, 3>> parts;
    std::int64_t first_query = 0;
    std::int64_t first_key = 0;
    for (const Run& run : runs_) {
      const auto rows = [&](const Tensor<B, 3>& x, std::int64_t first, std::int64_t length) {
        return reshape(slice(x, 1, first, first + run.texts * length), {run.texts, length, -1});
      };
      const std::int64_t asking = query.size(1) == key.size(1) ? run.length : 1;
      const Tensor<B, 3> mixed = of_rows(rows(query, first_query, asking), rows(key, first_key, run.length),
                                         rows(value, first_key, run.length));
      parts.push_back(reshape(mixed, {1, run.texts * asking, -1}));
      first_query += run.texts * asking;
      first_key += run.texts * run.length;
    }
    return concat(parts, 1);
  }

 private:
  using Indices = Tensor<B, 1, Int>;
  struct Run {
    std::int64_t texts;
    std::int64_t length;
  };
  struct Packing {
    /// Of each packed token, in the flat rows.
    Indices places;
    /// Of each text, in the packed tokens.
    Indices starts;
    /// Of each row, among the sorted texts.
    Indices ranks;
  };

  AttentionMask<B> mask_ = {};
  std::optional<Packing> packing_;
  std::vector<Run> runs_;
};

}  // namespace kiln::models
