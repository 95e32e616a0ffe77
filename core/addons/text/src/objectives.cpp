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
}

}  // namespace kiln::detail
