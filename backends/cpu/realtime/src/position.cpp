#include "position.hpp"

#include <numeric>

#include "kiln/graph/capture.hpp"

namespace kiln::detail::realtime {
namespace {

/// Of a cache [N, H, T, E].
constexpr std::size_t position_axis = 2;

/// One query of each head, and a cache with the first `keys` positions filled. The heads that share their keys are rows
/// of one product, so that the cache is read once.
struct CachedAttention {
  Array query;
  Array key;
  Array value;
  Array scores;
  Array output;
  Array log_sums;
  float scale;

  void attend(Index key_head, Index keys) const {
    const Index group = query.shape()[1] / key.shape()[1];
    const auto rows_of = [&](const Array& x, Index width) {
      return cpu::Matrix<float>{x.as<float>() + key_head * group * x.strides[1], group, width, x.strides[1], 1};
    };
    const auto filled = [&](const Array& cache) {
      return cpu::Matrix<float>::last_two_axes(cache, key_head * cache.strides[1]).with_rows(0, keys);
    };
    const cpu::Matrix<float> weights = rows_of(scores, keys);
    cpu::multiply_serially(rows_of(query, query.shape()[3]), filled(key).transposed(), weights, false,
                           cpu::Arithmetic::f32);
    for (Index i = 0; i < group; ++i)
      log_sums.as<float>()[key_head * group + i] = cpu::simd().attention_softmax(keys, scale, weights.row(i));
    cpu::multiply_serially(weights, filled(value), rows_of(output, output.shape()[3]), false, cpu::Arithmetic::f32);
  }
};

}  // namespace

ByPosition by_position(const Formula& formula) {
  ByPosition linear;
  for (const auto& [factors, coefficient] : formula) {
    // The open size is part 0, since all others are made from it.
    if (factors.size() > 1 || (factors.size() == 1 && factors[0] != 0))
      throw Untraceable("a size does not grow evenly with the position");
    (factors.empty() ? linear.offset : linear.slope) = coefficient;
  }
  return linear;
}

std::vector<Place> PositionSteps::operator()(const graph::AnyOp& op, const std::vector<Place>& operands) const {
  const auto is_filled_part = [](const Place& x) { return x.filled.has_value(); };
  const auto filled_parts = std::ranges::count_if(operands, is_filled_part);
  if (filled_parts == 0 && !op.has_open_sizes()) return {};
  std::vector<Place> results;
  if (const auto* attention = op.as<op::Attention>(); attention != nullptr && operands.size() == 3)
    results = attended(*attention, operands[0], operands[1], operands[2]);
  if (filled_parts == 0) {
    if (const auto* range = op.as<op::Arange>()) results = counted(*range);
    if (const auto* write = op.as<op::SliceAssign>()) results = written(write->options, operands[0], operands[1]);
    if (const auto* range = op.as<op::Slice>()) results = filled_part(*range, operands[0]);
  }
  if (results.empty()) throw Untraceable(text("its {} depends on the position", op.name()));
  return results;
}

bool PositionSteps::is_along_a_cache(const op::Slice& range, const Place& x) const {
  const auto is_it = [&](const Array& cache) {
    return cache.data == x.array.data && cache.meta == x.array.meta && cache.strides == x.array.strides;
  };
  return std::ranges::any_of(caches, is_it) && x.shape().axis(range.dim) == position_axis && range.step.is_identical(1);
}

std::vector<Place> PositionSteps::counted(const op::Arange& op) const {
  const ByPosition start = of(op.start);
  const ByPosition stop = of(op.stop);
  if (op.step != 1 || start.slope != stop.slope || stop.offset < start.offset) return {};
  const Index count = stop.offset - start.offset;
  const Place numbers{steps->allocate({{count}, DType::i64}, {1}), steps};
  steps->add(
      [start, count, at = position, out = numbers.array.as<Index>()] { std::iota(out, out + count, start.at(*at)); });
  return {converted(numbers, op.dtype)};
}

std::vector<Place> PositionSteps::written(const op::Slice& range, const Place& cache, const Place& values) const {
  const ByPosition start = of(range.start);
  if (!is_along_a_cache(range, cache) || of(range.stop) != ByPosition{start.slope, start.offset + 1}) return {};
  const Operation operation({cache, values});
  operation.then([start, at = position, all = operation.use(cache), fresh = operation.use(values)] {
    const Index place = start.at(*at);
    require(place >= 0 && place < all.shape()[position_axis], "the cache {} has no position {}", all.shape(), place);
    cpu::copy(fresh, all.view(fresh.shape(), all.strides, place * all.strides[position_axis]), cpu::on_this_thread);
  });
  return {cache};
}

std::vector<Place> PositionSteps::filled_part(const op::Slice& range, Place cache) const {
  if (!is_along_a_cache(range, cache) || !range.start.is_identical(0)) return {};
  cache.filled = of(range.stop);
  return {cache};
}

std::vector<Place> PositionSteps::attended(const op::Attention& op, const Place& query, const Place& key,
                                           const Place& value) const {
  const Shape& shape = query.shape();
  const bool sees_all_keys = !op.options.is_causal || op.options.from_end;
  if (query.filled || !key.filled || key.filled != value.filled || !sees_all_keys || query.dtype() != DType::f32 ||
      shape[0] != 1 || shape[position_axis] != 1)
    return {};
  const Place rows = contiguous(query);
  const Operation operation({rows, key});
  const Index capacity = key.shape()[position_axis];
  const Place scores = operation.result({shape.with(3, capacity)});
  const Place output = operation.result({shape.with(3, value.shape()[3])});
  const Place log_sums = operation.result({shape.before(3)});
  const CachedAttention call{operation.use(rows),
                             operation.use(key),
                             operation.use(value),
                             operation.use(scores),
                             operation.use(output),
                             operation.use(log_sums),
                             static_cast<float>(op.scale_for(shape[3]))};
  operation.then([call, capacity, length = *key.filled, at = position] {
    const Index keys = length.at(*at);
    require(keys > 0 && keys <= capacity, "the cache {} does not have {} positions", call.key.shape(), keys);
    const Index heads = call.key.shape()[1];
    cpu::parallel_for(heads, keys * call.query.numel() / heads, [&](Index first, Index last) {
      for (Index head = first; head < last; ++head) call.attend(head, keys);
    });
  });
  return {output, log_sums};
}

}  // namespace kiln::detail::realtime
