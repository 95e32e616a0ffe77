#include "kiln/text/objectives.hpp"

#include <algorithm>

namespace kiln::detail {
namespace {

/// The ids or the types of a batch [N, 2, T].
TensorData plane_of(const TensorData& pairs, std::int64_t plane) {
  const Shape& shape = pairs.shape();
  return pairs.crop({0, plane, 0}, shape.with(1, 1)).reshape({shape[0], shape[2]});
}

TensorData with_zeros_for_padding(TensorData tokens) {
  std::ranges::replace(tokens.mutable_values<std::int64_t>(), kiln::text::padding_id, 0);
  return tokens;
}

}  // namespace

Unpadded::Unpadded(const TensorData& padded) : ids(padded.cast(DType::i64)) {
  if (padded.shape().rank() == 3) {
    types = with_zeros_for_padding(plane_of(ids, 1));
    ids = plane_of(ids, 0);
  }
  if (std::ranges::count(ids.values<std::int64_t>(), kiln::text::padding_id) == 0) return;
  mask = TensorData::allocate(ids.shape(), DType::boolean);
  std::ranges::transform(ids.values<std::int64_t>(), mask->mutable_values<bool>().begin(),
                         [](std::int64_t id) { return id != kiln::text::padding_id; });
  ids = with_zeros_for_padding(std::move(ids));
  for (std::int64_t row = 0; row < ids.shape()[0]; ++row) {
    const auto is_real = mask->values<bool>().subspan(row * ids.shape()[1], ids.shape()[1]);
    if (!is_real[0] || !std::ranges::is_sorted(is_real, std::greater())) {
      lengths.clear();
      return;
    }
    lengths.push_back(std::ranges::count(is_real, true));
  }
}

CountedTargets::CountedTargets(const TensorData& targets)
    : labels(targets.cast(DType::i64).reshape({targets.shape().numel()})) {
  kiln::text::Tokens counted;
  std::vector<std::int64_t> indices;
  for (std::int64_t index = 0; const std::int64_t label : labels.values<std::int64_t>()) {
    if (label != default_ignore_index) {
      counted.push_back(label);
      indices.push_back(index);
    }
    ++index;
  }
  if (std::ssize(counted) == targets.shape().numel() || counted.empty()) return;
  labels = TensorData::from(counted, {std::ssize(counted)});
  places = TensorData::from(indices, {std::ssize(indices)});
}

TensorData decoder_input_for(const TensorData& targets, std::int64_t start) {
  kiln::text::Tokens ids = targets.to_vector<std::int64_t>();
  std::ranges::replace(ids, default_ignore_index, 0);
  std::shift_right(ids.begin(), ids.end(), 1);
  for (std::int64_t first = 0; first < std::ssize(ids); first += targets.shape()[1]) ids[first] = start;
  return TensorData::from(ids, targets.shape());
}

}  // namespace kiln::detail
