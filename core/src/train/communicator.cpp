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

constexpr std::int64_t bucket_elements = 1 << 20;

template <class T>
void write_scaled(const TensorData& values, double factor, std::span<T> out) {
  const TensorData wide = values.cast(dtype_of<T>);
  std::ranges::transform(wide.values<T>(), out.begin(), [by = static_cast<T>(factor)](T value) { return value * by; });
}

}  // namespace

LossShare::LossShare(train::Communicator& job, double sample_share, const std::optional<LossWeight>& weight)
    : job_(job),
      sample_share_(sample_share),
      own_weight_(weight.value_or(LossWeight()).weight),
      sums_(TensorData::from<double>({own_weight_, weight && weight->is_uneven ? 1.0 : 0.0, weight ? 0.0 : 1.0}, {3})) {
  job.start_sum(sums_);
}

double LossShare::get() {
  if (share_) return *share_;
  job_.finish_sums();
  const std::span<const double> all = sums_.values<double>();
  const bool goes_by_weight = all[0] > 0 && all[1] > 0 && all[2] == 0;
  return share_.emplace(goes_by_weight ? own_weight_ / all[0] : sample_share_);
}

// After its arrays, a bucket has a number for each, which tells whether any process gave it.
BucketedSum::BucketedSum(train::Communicator& job, std::vector<TensorMeta> metas, std::function<double()> weight)
    : job_(job), weight_(std::move(weight)) {
  for (const TensorMeta& meta : metas) {
    const DType dtype = accumulator_of(meta.dtype);
    if (buckets_.empty() || buckets_.back().size >= bucket_elements || buckets_.back().dtype != dtype)
      buckets_.push_back({.dtype = dtype, .first = arrays_.size()});
    arrays_.push_back({.meta = meta, .bucket = buckets_.size() - 1, .start = buckets_.back().size});
    buckets_.back().last = arrays_.size();
    buckets_.back().size += meta.shape.numel();
  }
}

bool BucketedSum::is_complete(const Bucket& bucket) const {
  return std::ranges::all_of(std::span(arrays_).subspan(bucket.first, bucket.last - bucket.first), &Member::is_given);
}

void BucketedSum::give(std::size_t array, TensorData values) {
  arrays_[array].values = std::move(values);
  arrays_[array].is_given = true;
  // The last bucket is left to `finish`, since nothing would run beside it.
  while (sent_ + 1 < buckets_.size() && is_complete(buckets_[sent_])) send_next();
  job_.advance_sums();
}

void BucketedSum::send_next() {
  Bucket& bucket = buckets_[sent_++];
  const double weight = weight_();
  bucket.sums =
      TensorData::allocate({bucket.size + static_cast<std::int64_t>(bucket.last - bucket.first)}, bucket.dtype);
  const auto fill = [&]<class T>(std::span<T> out) {
    for (std::size_t i = bucket.first; i < bucket.last; ++i) {
      Member& member = arrays_[i];
      const std::span<T> place = out.subspan(member.start, member.meta.shape.numel());
      const bool counts = member.is_given && weight != 0;
      counts ? write_scaled(std::exchange(member.values, {}), weight, place) : void(std::ranges::fill(place, T{0}));
      out[bucket.size + i - bucket.first] = counts ? 1 : 0;
    }
  };
  bucket.dtype == DType::f64 ? fill(bucket.sums.mutable_values<double>()) : fill(bucket.sums.mutable_values<float>());
  sent_ < buckets_.size() ? job_.start_sum(bucket.sums) : job_.sum(bucket.sums);
}

std::vector<std::optional<TensorData>> BucketedSum::finish() {
  while (sent_ < buckets_.size()) send_next();
  job_.finish_sums();
  std::vector<std::optional<TensorData>> sums(arrays_.size());
  for (std::size_t i = 0; i < arrays_.size(); ++i) {
    const Member& member = arrays_[i];
    const Bucket& bucket = buckets_[member.bucket];
    if (bucket.sums.rows(bucket.size + static_cast<std::int64_t>(i - bucket.first), 1).item<double>() == 0) continue;
    sums[i] =
        bucket.sums.rows(member.start, member.meta.shape.numel()).reshape(member.meta.shape).cast(member.meta.dtype);
  }
  return sums;
}

void broadcast_state(train::Communicator& job, StateDict& state) {
  for (auto& [name, data] : state) job.broadcast(data.mutable_bytes());
}

}  // namespace detail
}  // namespace kiln
