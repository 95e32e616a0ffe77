#include "kiln/ops/attention.hpp"

#include <cmath>

#include "check.hpp"
#include "kiln/base/random.hpp"

namespace kiln::op {

Attention Attention::with_next_seed(const AttentionOptions& options) {
  if (options.dropout_p > 0) return {.options = options, .seed = next_generator().state(), .allows_own_dropout = true};
  return {options};
}

std::array<TensorMeta, 2> Attention::infer(const TensorMeta& query, const TensorMeta& key, const TensorMeta& value,
                                           const OptionalMeta& mask) const {
  const detail::Check check(name);
  check.is_float("query", query);
  check.has_rank("query", query, 4);
  check.has_rank("key", key, 4);
  check.has_rank("value", value, 4);
  check.goes_with(query, "key", key);
  check.goes_with(query, "value", value);
  const Shape q = query.shape.example();
  const Shape k = key.shape.example();
  const Shape v = value.shape.example();
  check(k[0] == q[0] && k[3] == q[3], "the query {} and the key {} must agree in their first and last sizes", q, k);
  check(v.before(3) == k.before(3), "the key {} and the value {} may differ only in their last size", k, value.shape);
  check(k.from(1).numel() > 0 && v[3] > 0, "the key {} or the value {} is empty; only the batch may be", k,
        value.shape);
  check(q[1] > 0 && q[1] % k[1] == 0, "the query {} has {} heads, which is no multiple of the {} of the key {}", q,
        q[1], k[1], k);
  check(options.dropout_p >= 0 && options.dropout_p <= 1, "dropout_p is {}, but must be from 0 to 1",
        options.dropout_p);
  check(std::isfinite(scale_for(q[3])), "scale is {}, but must be finite", scale_for(q[3]));
  if (mask) {
    check.goes_with(query, "mask", *mask, mask->dtype == DType::boolean ? DType::boolean : query.dtype);
    const Shape scores = q.with(3, k[2]);
    check(detail::Check("attention's mask").broadcast(mask->shape.example(), scores) == scores,
          "the mask {} does not broadcast to the scores {}", mask->shape, scores);
  }
  return {query.with(query.shape.with(3, value.shape.sym_size(3))),
          query.with(query.shape.before(3)).with(accumulator_of(query.dtype))};
}

double Attention::scale_for(std::int64_t width) const {
  return options.scale.value_or(1 / std::sqrt(static_cast<double>(width)));
}

DropoutMask Attention::dropout_of_block(std::int64_t first) const {
  return {.p = options.dropout_p, .seed = Generator::stream(seed, static_cast<std::uint64_t>(first)).state()};
}

std::array<TensorMeta, 3> AttentionBackward::infer(const TensorMeta& query, const TensorMeta& key,
                                                   const TensorMeta& value, const TensorMeta& output,
                                                   const TensorMeta& log_sums, const TensorMeta& grad,
                                                   const OptionalMeta& mask) const {
  const detail::Check check(name);
  const std::array forward = options.infer(query, key, value, mask);
  check.matches("output", output, forward[0]);
  check.matches("log_sums", log_sums, forward[1]);
  check.matches("gradient", grad, forward[0]);
  return {query, key, value};
}

}  // namespace kiln::op
