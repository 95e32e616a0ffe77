#include "kiln/data/dataset.hpp"

#include <algorithm>
#include <cmath>

namespace kiln::data {

ArrayDataset::ArrayDataset(TensorData inputs, TensorData targets)
    : inputs_(std::move(inputs)), targets_(std::move(targets)) {
  detail::require(
      inputs_.shape().rank() > 0 && targets_.shape().rank() > 0 && inputs_.shape()[0] == targets_.shape()[0],
      "ArrayDataset: the inputs {} and the targets {} must have as many rows", inputs_.shape(), targets_.shape());
}

std::pair<std::vector<std::int64_t>, std::vector<std::int64_t>> split_indices(std::int64_t count, double share,
                                                                              std::uint64_t seed) {
  detail::require(share > 0 && share < 1, "split: the share is {}, but must be between 0 and 1", share);
  detail::require(count >= 2, "split: there are {} samples, but each part needs one", count);
  const std::int64_t held = std::clamp<std::int64_t>(std::llround(share * static_cast<double>(count)), 1, count - 1);
  std::vector<std::int64_t> kept = Generator(seed).permutation(count);
  std::vector<std::int64_t> held_out(kept.end() - held, kept.end());
  kept.resize(kept.size() - held_out.size());
  std::ranges::sort(kept);
  std::ranges::sort(held_out);
  return {std::move(kept), std::move(held_out)};
}

}  // namespace kiln::data
