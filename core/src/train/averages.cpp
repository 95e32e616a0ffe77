#include "kiln/train/averages.hpp"

namespace kiln::detail {

double PassWeights::add(double sample_share, const std::optional<LossWeight>& weight) {
  const bool is_first = sample_share_ == 0;
  sample_share_ += sample_share;
  if (weight && weight_)
    weight_ = {weight_->weight + weight->weight, weight_->is_uneven || weight->is_uneven};
  else
    weight_.reset();
  if (is_first) return 1;
  if (!weight_ || !weight_->is_uneven) return sample_share / sample_share_;
  return weight->weight == 0 ? 0 : weight->weight / weight_->weight;
}

}  // namespace kiln::detail
