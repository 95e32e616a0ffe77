#include <numeric>

#include "kiln/data/loader.hpp"
#include "sources.hpp"

namespace kiln {

std::uint64_t detail::vision::mix_fingerprint(std::uint64_t sum, std::span<const std::byte> bytes) {
  // Checkpoints store the result, so it cannot be std::hash, which may change between builds.
  for (std::size_t at = 0; at < bytes.size(); at += sizeof sum) {
    std::array<std::byte, sizeof sum> word{};
    std::ranges::copy(bytes.subspan(at, std::min(word.size(), bytes.size() - at)), word.begin());
    sum = std::rotl((sum ^ std::bit_cast<std::uint64_t>(word)) * 0x9E3779B97F4A7C15U, 29);
  }
  return Generator(sum + bytes.size()).bits();
}

namespace data {
namespace {

/// The batch is allocated first, so that one which is too large is refused before its samples are made.
TensorData stack_samples(const Samples& samples, std::span<const std::int64_t> indices, const auto& get_sample) {
  const TensorMeta each{samples.shape(), DType::f32};
  TensorData batch = TensorData::allocate(Shape{std::ssize(indices)} + each.shape, each.dtype);
  std::byte* out = batch.mutable_bytes().data();
  for (const std::int64_t index : indices) {
    const TensorData sample = get_sample(index);
    detail::require(sample.meta() == each, "a sample is {}, but the data set's are {}", sample.meta(), each);
    out = std::ranges::copy(sample.bytes(), out).out;
  }
  return batch;
}

}  // namespace

TensorData Samples::get_batch(std::span<const std::int64_t> indices) const {
  return stack_samples(*this, indices, [&](std::int64_t index) { return get(index, {}); });
}

LabelledSet::LabelledSet(std::shared_ptr<const Samples> samples, std::vector<std::int64_t> labels)
    : samples_(std::move(samples)), indices_(labels.size()), labels_(std::move(labels)) {
  detail::require(samples_->size() == size(), "there are {} samples, but {} labels", samples_->size(), size());
  std::iota(indices_.begin(), indices_.end(), 0);
}

LabelledSet LabelledSet::with_values(std::shared_ptr<const Samples> samples, std::vector<float> values) {
  LabelledSet set(std::move(samples), std::vector<std::int64_t>(values.size()));
  set.labels_.clear();
  set.values_ = std::move(values);
  return set;
}

Example LabelledSet::get(std::int64_t index) const {
  detail::require(index >= 0 && index < size(), "the data set has {} samples, and none with index {}", size(), index);
  return {samples_->get(indices_[index], augmentation_),
          values_.empty() ? TensorData::scalar(labels_[index]) : TensorData::scalar(values_[index])};
}

Example LabelledSet::get_batch(std::span<const std::int64_t> indices, std::uint64_t seed) const {
  const LabelledSet batch = subset({indices.begin(), indices.end()});
  const TensorData targets = values_.empty() ? Stack{}(batch.labels_) : Stack{}(batch.values_);
  if (augmentation_ == Augmentation{}) return {samples_->get_batch(batch.indices_), targets};
  const auto changed_sample = [&](std::int64_t index) {
    const LocalSeed own(detail::sample_seed(seed, index));
    return samples_->get(indices_[index], augmentation_);
  };
  return {stack_samples(*samples_, indices, changed_sample), targets};
}

std::uint64_t LabelledSet::fingerprint() const {
  using detail::vision::mix_fingerprint;
  const auto targets = values_.empty() ? std::as_bytes(std::span(labels_)) : std::as_bytes(std::span(values_));
  return mix_fingerprint(mix_fingerprint(samples_->fingerprint(), targets), std::as_bytes(std::span(indices_)));
}

LabelledSet LabelledSet::subset(const std::vector<std::int64_t>& indices) const {
  LabelledSet part;
  part.samples_ = samples_;
  part.augmentation_ = augmentation_;
  for (const std::int64_t index : indices) {
    detail::require(index >= 0 && index < size(), "the data set has {} samples, and none with index {}", size(), index);
    part.indices_.push_back(indices_[index]);
    if (values_.empty())
      part.labels_.push_back(labels_[index]);
    else
      part.values_.push_back(values_[index]);
  }
  return part;
}

LabelledSet LabelledSet::held_out(std::uint64_t seed) const {
  return subset(hold_out(size(), /*needs_test=*/true, /*needs_validation=*/false, seed).test);
}

LabelledSet LabelledSet::augmented(const Augmentation& augmentation) const {
  LabelledSet changed = *this;
  changed.augmentation_ = augmentation;
  return changed;
}

}  // namespace data
}  // namespace kiln
