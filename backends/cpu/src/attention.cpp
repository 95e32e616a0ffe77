// A few queries at a time meet all the keys of their head, so the scores that exist at once grow with S alone.

#include <cmath>
#include <cstring>

#include "deferred.hpp"
#include "dropout.hpp"
#include "matrix.hpp"

namespace kiln {

using namespace detail::cpu;

namespace {

/// Whole tiles of the product, and few enough that their scores stay in the L2 cache.
constexpr Index query_rows = 8 * tile_rows;
/// The backward pass sums over a block's rows, so it takes more of them if the keys are no more than this.
constexpr Index few_keys = 512;
constexpr float hidden_score = -std::numeric_limits<float>::infinity();

Array attention_operand(Handle x) { return with_contiguous_rows(widened(take(std::move(x)))); }

/// [N, H, L, E] that lies as [N, L, H, E], so that merging the heads afterwards copies nothing.
Array allocate_heads(const Shape& shape) { return Array::allocate({shape}, dense_strides(shape, {0, 2, 1, 3})); }

Matrix<float> head_of(const Array& x, Index sample, Index head) {
  return Matrix<float>::last_two_axes(x, sample * x.strides[0] + head * x.strides[1]);
}

struct QueryRows {
  Index sample;
  Index head;
  Index first;
  Index count;

  Matrix<float> of(const Array& x) const { return head_of(x, sample, head).with_rows(first, count); }
};

/// What both passes share: the operands, and the way from them to the attention weights.
struct AttentionCall {
  op::Attention op;
  Array query;
  Array key;
  Array value;
  std::optional<Array> mask = {};
  Arithmetic arithmetic = requested_arithmetic();
  Index heads = query.shape()[1];
  Index key_heads = key.shape()[1];
  Index queries = query.shape()[2];
  Index keys = key.shape()[2];
  float scale = static_cast<float>(op.scale_for(query.shape()[3]));
  /// A stride of whole cache lines that is no power of two.
  Index score_stride = round_up(keys, 32) + 16;

  static AttentionCall of(const op::Attention& op, Handle query, Handle key, Handle value, std::optional<Handle> mask) {
    AttentionCall call{op, attention_operand(std::move(query)), attention_operand(std::move(key)),
                       attention_operand(std::move(value))};
    if (mask) {
      const Array given = take(std::move(*mask));
      call.mask = (is_float(given.dtype()) ? widened(given) : given).expanded(call.query.shape().with(3, call.keys));
    }
    return call;
  }

  /// One head's cost, in simple elementwise operations.
  Index work() const { return queries * keys * (query.shape()[3] / 4 + 8); }

  /// The rows of a block, if the queries are cut into even ones of at most `most`.
  Index block_rows(Index most) const { return round_up(ceil_div(queries, ceil_div(queries, most)), tile_rows); }

  /// A head's keys or values as the right matrix of each block. A single block packs them as it goes.
  SharedMatrix for_all_blocks(const Matrix<float>& x) const {
    return {x, queries > query_rows ? queries : 0, arithmetic};
  }

  Index keys_seen_by(Index row) const {
    if (!op.options.is_causal) return keys;
    return std::clamp<Index>(row + 1 + (op.options.from_end ? keys - queries : 0), 0, keys);
  }

  /// A matrix in `memory` for the scores of `rows`. It leaves out the keys that none of them sees.
  Matrix<float> scores_in(const Buffer<float>& memory, const QueryRows& rows) const {
    return {memory.get(), rows.count, keys_seen_by(rows.first + rows.count - 1), score_stride, 1};
  }

  void add_mask(const QueryRows& rows, Index i, Index count, float* scores) const {
    const Dims& strides = mask->strides;
    const Index start = rows.sample * strides[0] + rows.head * strides[1] + (rows.first + i) * strides[2];
    const Index step = strides[3];
    if (mask->dtype() == DType::boolean) {
      const std::uint8_t* sees = mask->as<std::uint8_t>() + start;
      // Most masks only hide the padding at the end, and a row of those is found at the speed of memchr.
      const auto* hidden = step == 1 ? static_cast<const std::uint8_t*>(std::memchr(sees, 0, count)) : sees;
      const Index shown = hidden != nullptr ? hidden - sees : count;
      const float factor = scale;
      for (Index j = 0; j < shown; ++j) scores[j] *= factor;
      for (Index j = shown; j < count; ++j) scores[j] = sees[j * step] != 0 ? scores[j] * factor : hidden_score;
    } else {
      const float* bias = mask->as<float>() + start;
      for (Index j = 0; j < count; ++j) scores[j] = scores[j] * scale + bias[j * step];
    }
  }

  /// Fills `weights`, and `log_sums` unless it is null.
  void weigh(const QueryRows& rows, const SharedMatrix& transposed_keys, const Matrix<float>& weights,
             float* log_sums) const {
    transposed_keys.multiply(rows.of(query), weights);
    for (Index i = 0; i < rows.count; ++i) {
      const Index seen = keys_seen_by(rows.first + i);
      float* row = weights.row(i);
      if (mask) add_mask(rows, i, seen, row);
      const float log_sum = simd().attention_softmax(seen, mask ? 1 : scale, row);
      std::fill(row + seen, row + weights.columns, 0.0F);
      if (log_sums != nullptr) log_sums[i] = log_sum;
    }
  }

  /// Writes the factors of row `i` that `op.dropout_of_block` would give.
  void draw_dropout(const QueryRows& rows, Index i, Index count, float* factors) const {
    const Index row = rows.first + i;
    const Index block = row / op.query_block * op.query_block;
    const Index height = std::min(op.query_block, queries - block);
    const Index first = ((rows.sample * heads + rows.head) * height + row - block) * keys;
    draw_mask(op.dropout_of_block(block), first, count, factors);
  }

  bool drops() const { return op.options.dropout_p > 0; }
};

void multiply_by(Index count, const float* factors, float* x) { simd().binary(BinaryKind::mul, count, x, factors, x); }

/// Computes tasks of `queue`, each a few rows of one head.
void attend(const AttentionCall& call, TaskQueue& queue, Index part, const Array& output, const Array& log_sums) {
  const Index height = call.block_rows(query_rows);
  const Index pieces = ceil_div(call.queries, height);
  const Buffer<float> scores(std::min(height, call.queries) * call.score_stride);
  const Buffer<float> factors(call.keys);
  std::optional<SharedMatrix> transposed_keys;
  std::optional<SharedMatrix> values;
  Index packed_head = -1;
  queue.drain(part, [&](Index task) {
    const Index head = task / pieces;
    const Index row = task % pieces * height;
    const QueryRows rows{head / call.heads, head % call.heads, row, std::min(height, call.queries - row)};
    const Index key_head = rows.head / (call.heads / call.key_heads);
    if (std::exchange(packed_head, rows.sample * call.key_heads + key_head) !=
        rows.sample * call.key_heads + key_head) {
      transposed_keys.emplace(head_of(call.key, rows.sample, key_head).transposed(), call.queries, call.arithmetic);
      values = call.for_all_blocks(head_of(call.value, rows.sample, key_head));
    }

    const Matrix<float> weights = call.scores_in(scores, rows);
    call.weigh(rows, *transposed_keys, weights, log_sums.as<float>() + head * call.queries + row);
    for (Index i = 0; call.drops() && i < rows.count; ++i) {
      call.draw_dropout(rows, i, weights.columns, factors.get());
      multiply_by(weights.columns, factors.get(), weights.row(i));
    }
    values->multiply(weights, rows.of(output));
  });
}

/// One key head with all its query heads, so that no other thread adds to the same gradients.
void attend_backward(const AttentionCall& call, Index sample, Index key_head, const Array& grad,
                     const std::array<Array, 3>& gradients) {
  const Matrix<float> key = head_of(call.key, sample, key_head);
  const SharedMatrix keys = call.for_all_blocks(key);
  const SharedMatrix transposed_keys(key.transposed(), call.queries, call.arithmetic);
  const SharedMatrix transposed_values(head_of(call.value, sample, key_head).transposed(), call.queries,
                                       call.arithmetic);
  const Matrix<float> of_key = head_of(gradients[1], sample, key_head);
  const Matrix<float> of_value = head_of(gradients[2], sample, key_head);
  for (Index j = 0; j < call.keys; ++j) {
    std::fill_n(of_key.row(j), of_key.columns, 0.0F);
    std::fill_n(of_value.row(j), of_value.columns, 0.0F);
  }
  const Index height =
      call.block_rows(call.keys <= few_keys && !call.op.options.is_causal ? 3 * query_rows : query_rows);
  const Index block_size = std::min(height, call.queries) * call.score_stride;
  const Buffer<float> weight_memory(block_size);
  const Buffer<float> score_memory(block_size);
  const Buffer<float> factors(call.keys);
  const Index group = call.heads / call.key_heads;
  for (Index head = key_head * group; head < (key_head + 1) * group; ++head) {
    for (Index row = 0; row < call.queries; row += height) {
      const QueryRows rows{sample, head, row, std::min(height, call.queries - row)};
      const Matrix<float> weights = call.scores_in(weight_memory, rows);
      const Matrix<float> of_scores = call.scores_in(score_memory, rows);
      const Index seen = weights.columns;
      call.weigh(rows, transposed_keys, weights, nullptr);
      transposed_values.multiply(rows.of(grad), of_scores);
      for (Index i = 0; i < rows.count; ++i) {
        if (call.drops()) {
          call.draw_dropout(rows, i, seen, factors.get());
          multiply_by(seen, factors.get(), of_scores.row(i));
        }
        simd().attention_softmax_backward(seen, call.scale, weights.row(i), of_scores.row(i));
        if (call.drops()) multiply_by(seen, factors.get(), weights.row(i));
      }
      keys.multiply(of_scores, rows.of(gradients[0]));
      multiply_serially(of_scores.transposed(), rows.of(call.query), of_key.with_rows(0, seen), true, call.arithmetic);
      multiply_serially(weights.transposed(), rows.of(grad), of_value.with_rows(0, seen), true, call.arithmetic);
    }
  }
}

}  // namespace

std::array<Handle, 2> Cpu::run(const op::Attention& op, Primitive query, Primitive key, Primitive value,
                               std::optional<Primitive> mask) {
  const DType dtype = meta(query).dtype;
  if (dtype == DType::f64 || meta(query).shape.numel() == 0) return op.decompose<Cpu>(query, key, value, mask);
  const Shape whole = meta(query).shape;
  const Index key_heads = meta(key).shape[1];
  const bool has_mask_for_each_head = mask && meta(*mask).shape.rank() >= 3 && meta(*mask).shape.size(-3) > 1;
  if (whole[2] == 1 && whole[1] > key_heads && !has_mask_for_each_head && op.options.dropout_p == 0 &&
      (!op.options.is_causal || op.options.from_end)) {
    // One query sees all keys. The heads that share those become rows, so that the cache is read once.
    const Shape as_rows{whole[0], key_heads, whole[1] / key_heads, whole[3]};
    const Shape result = whole.with(3, meta(value).shape[3]);
    auto [output, log_sums] =
        run(op::Attention{{.scale = op.options.scale}}, wrap(reshaped(take(std::move(query)), as_rows)), std::move(key),
            std::move(value), std::move(mask));
    return {wrap(reshaped(take(std::move(output)), result)),
            wrap(reshaped(take(std::move(log_sums)), whole.before(3)))};
  }
  const auto call = AttentionCall::of(op, std::move(query), std::move(key), std::move(value), std::move(mask));
  const Shape& shape = call.query.shape();
  Array output = allocate_heads(shape.with(3, call.value.shape()[3]));
  Array log_sums = Array::allocate({shape.before(3)});
  const Index pieces = ceil_div(call.queries, call.block_rows(query_rows));
  const Index tasks = shape[0] * call.heads * pieces;
  const Index parts = parts_for(tasks, call.work() / pieces);
  TaskQueue queue(tasks, parts);
  split(parts, parts, [&](Index part, Index, Index) { attend(call, queue, part, output, log_sums); });
  return {wrap(converted(std::move(output), dtype)), wrap(std::move(log_sums))};
}

std::array<Handle, 3> Cpu::run(const op::AttentionBackward& op, Primitive query, Primitive key, Primitive value,
                               Primitive output, Primitive log_sums, Primitive grad, std::optional<Primitive> mask) {
  const DType dtype = meta(query).dtype;
  if (dtype == DType::f64 || meta(query).shape.numel() == 0)
    return op.decompose<Cpu>(query, key, value, output, log_sums, grad, mask);
  const auto call = AttentionCall::of(op.options, std::move(query), std::move(key), std::move(value), std::move(mask));
  const Array dy = attention_operand(std::move(grad));
  const std::array gradients{allocate_heads(call.query.shape()), allocate_heads(call.key.shape()),
                             allocate_heads(call.value.shape())};
  const Index tasks = call.key.shape()[0] * call.key_heads;
  share_out(tasks, 1, parts_for(tasks, 2 * call.work()), [&](Index first, Index last) {
    for (Index i = first; i < last; ++i) attend_backward(call, i / call.key_heads, i % call.key_heads, dy, gradients);
  });
  return {wrap(converted(gradients[0], dtype)), wrap(converted(gradients[1], dtype)),
          wrap(converted(gradients[2], dtype))};
}

}  // namespace kiln
