#include "kiln/text/objectives.hpp"

#include <algorithm>

namespace kiln::detail {

std::pair<TensorData, std::optional<TensorData>> without_padding(const TensorData& padded) {
  TensorData tokens = padded.cast(DType::i64);
  if (std::ranges::count(tokens.values<std::int64_t>(), kiln::text::padding_id) == 0) return {tokens, std::nullopt};
  TensorData is_real = TensorData::allocate(padded.shape(), DType::boolean);
  bool* next = is_real.mutable_values<bool>().data();
  for (std::int64_t& id : tokens.mutable_values<std::int64_t>()) {
    *next++ = id != kiln::text::padding_id;
    if (id == kiln::text::padding_id) id = 0;
  }
  return {tokens, is_real};
}

}  // namespace kiln::detail
