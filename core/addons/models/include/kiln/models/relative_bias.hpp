#pragma once

#include <cmath>
#include <limits>

#include "kiln/models/transformer.hpp"

namespace kiln::models {

/// What T5 and MPNet add to attention scores in the place of position embeddings: a learnt number for each head and
/// each bucket of distances. Near keys have a bucket each, and far ones share buckets that widen geometrically.
template <Backend B>
struct RelativeBias {
  static constexpr bool visit_only_names = true;  ///< It is still a plain struct.

  nn::Embedding<B> table;     ///< [buckets, heads].
  std::int64_t max_distance;  ///< All keys beyond it share the last bucket.
  bool looks_ahead;           ///< Whether half of the buckets are for later keys, as in an encoder.

  /// The table has the name of the whole.
  void visit(const auto& field) { field("", table); }

  /// A new table.
  static RelativeBias make(std::int64_t buckets, std::int64_t heads, std::int64_t max_distance, bool looks_ahead) {
    detail::require(buckets >= 4 && max_distance > buckets / 2,
                    "relative attention needs at least 4 buckets and a distance above half their number, not {} and {}",
                    buckets, max_distance);
    return {{{buckets, heads}}, max_distance, looks_ahead};
  }

  /// The bucket of a key that comes `distance` tokens after its query.
  std::int64_t bucket_of(std::int64_t distance) const {
    const std::int64_t count = looks_ahead ? table.options.num_embeddings / 2 : table.options.num_embeddings;
    const std::int64_t first = looks_ahead && distance > 0 ? count : 0;
    const std::int64_t steps = looks_ahead ? std::abs(distance) : std::max<std::int64_t>(-distance, 0);
    const std::int64_t exact = count / 2;
    if (steps < exact) return first + steps;
    // In f32, as the models were trained: some distances lie right on the edge of a bucket.
    const auto whole_range =
        static_cast<float>(std::log(static_cast<double>(max_distance) / static_cast<double>(exact)));
    const float share = std::log(static_cast<float>(steps) / static_cast<float>(exact)) / whole_range;
    return first + std::min(exact + static_cast<std::int64_t>(share * static_cast<float>(count - exact)), count - 1);
  }

  /// [1 or N, heads, L, S], for L `queries` that stand at the last of S `keys`. It also hides any padding.
  Tensor<B, 4> forward(auto queries, auto keys, const TokenMask<B>& mask = {}) const {
    std::vector<std::int64_t> buckets;
    for (std::int64_t distance = -max_distance; distance <= max_distance; ++distance)
      buckets.push_back(bucket_of(distance));
    const Device device = table.weight.device();
    const Tensor<B, 2> by_distance =
        transpose(table.forward(Tensor<B, 1, Int>::from(buckets, {buckets.size()}, {.device = device})), 0, 1);
    const auto distances = clamp(key_distances<B>(queries, keys, device), -max_distance, max_distance);
    Tensor<B, 4> bias = unsqueeze(index_select(by_distance, 1, distances + max_distance), 0);
    if (!mask) return bias;
    return where(unsqueeze(unsqueeze(*mask, 1), 1), bias, -std::numeric_limits<double>::infinity());
  }
};

}  // namespace kiln::models
