#include "kiln/train/communicator.hpp"

#include <algorithm>

namespace kiln {

train::Communicator& train::Communicator::alone() {
  static Communicator only;
  return only;
}

double train::share_of(Communicator& job, double weight) {
  TensorData total = TensorData::from<double>({weight}, {1});
  job.sum(total);
  return weight == 0 ? 0 : weight / total.item<double>();
}

namespace detail {
namespace {

constexpr std::int64_t bucket_elements = 1 << 22;

template <class T>
void sum_bucket(train::Communicator& job, std::span<TensorData> arrays, std::int64_t count, double weight) {
  TensorData bucket = TensorData::allocate({count}, dtype_of<T>);
  T* next = bucket.mutable_values<T>().data();
  for (const TensorData& array : arrays) {
    const TensorData wide = array.cast(dtype_of<T>);
    next = std::ranges::transform(wide.values<T>(), next, [factor = static_cast<T>(weight)](T value) {
             return value * factor;
           }).out;
  }
  job.sum(bucket);
  std::int64_t start = 0;
  for (TensorData& array : arrays) {
    array = bucket.rows(start, array.shape().numel()).reshape(array.shape()).cast(array.dtype());
    start += array.shape().numel();
  }
}

}  // namespace

void weighted_sum(train::Communicator& job, std::vector<TensorData>& arrays, double weight) {
  for (std::span rest(arrays); !rest.empty();) {
    const DType dtype = accumulator_of(rest[0].dtype());
    std::size_t members = 0;
    std::int64_t count = 0;
    while (members < rest.size() && count < bucket_elements && accumulator_of(rest[members].dtype()) == dtype)
      count += rest[members++].shape().numel();
    if (dtype == DType::f64)
      sum_bucket<double>(job, rest.first(members), count, weight);
    else
      sum_bucket<float>(job, rest.first(members), count, weight);
    rest = rest.subspan(members);
  }
}

double loss_share(train::Communicator& job, double sample_share, const std::optional<LossWeight>& weight) {
  const LossWeight own = weight.value_or(LossWeight());
  TensorData sums = TensorData::from<double>({own.weight, own.is_uneven ? 1.0 : 0.0, weight ? 0.0 : 1.0}, {3});
  job.sum(sums);
  const std::span<const double> all = sums.values<double>();
  const bool goes_by_weight = all[0] > 0 && all[1] > 0 && all[2] == 0;
  return goes_by_weight ? own.weight / all[0] : sample_share;
}

void broadcast_state(train::Communicator& job, StateDict& state) {
  for (auto& [name, data] : state) job.broadcast(data.mutable_bytes());
}

}  // namespace detail
}  // namespace kiln
