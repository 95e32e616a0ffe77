#include <numeric>

#include "kiln/data/loader.hpp"
#include "masks.hpp"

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

LabelledSet LabelledSet::with_values(std::shared_ptr<const Samples> samples, const TensorData& values) {
  LabelledSet set(std::move(samples), std::vector<std::int64_t>(static_cast<std::size_t>(values.shape().size(0))));
  set.labels_.clear();
  set.values_ = values;
  return set;
}

LabelledSet LabelledSet::with_masks(std::shared_ptr<const Samples> samples,
                                    std::shared_ptr<const detail::vision::Masks> masks) {
  const auto count = static_cast<std::size_t>(samples->size());
  LabelledSet set(std::move(samples), std::vector<std::int64_t>(count));
  set.labels_.clear();
  set.masks_ = std::move(masks);
  return set;
}

LabelledSet LabelledSet::with_mask_classes(const std::vector<std::string>& classes) const {
  LabelledSet changed = *this;
  changed.masks_ = std::make_shared<const detail::vision::Masks>(masks_->numbered(classes));
  return changed;
}

Example LabelledSet::get(std::int64_t index) const {
  detail::require(index >= 0 && index < size(), "the data set has {} samples, and none with index {}", size(), index);
  if (masks_ == nullptr) {
    return {samples_->get(indices_[index], augmentation_),
            labels_.empty() ? as_targets(values_.row(index)) : TensorData::scalar(labels_[index])};
  }
  const Generator for_both = augmentation_ == Augmentation{} ? Generator(0) : next_generator();
  return {detail::vision::augment(samples_->get(indices_[index], {}), augmentation_, for_both),
          masks_->get(indices_[index], augmentation_, for_both)};
}

Example LabelledSet::get_batch(std::span<const std::int64_t> indices, std::uint64_t seed) const {
  const LabelledSet batch = subset({indices.begin(), indices.end()});
  if (augmentation_ == Augmentation{} && masks_ == nullptr)
    return {samples_->get_batch(batch.indices_), labels_.empty() ? as_targets(batch.values_) : Stack{}(batch.labels_)};
  std::vector<TensorData> targets;
  const TensorData inputs = stack_samples(*samples_, indices, [&](std::int64_t index) {
    const LocalSeed own(detail::sample_seed(seed, index));
    Example example = get(index);
    targets.push_back(std::move(example.target));
    return std::move(example.input);
  });
  return {inputs, TensorData::stack(targets)};
}

std::uint64_t LabelledSet::fingerprint() const {
  using detail::vision::mix_fingerprint;
  const std::uint64_t inputs = samples_->fingerprint() + (masks_ != nullptr ? masks_->fingerprint() : 0);
  const auto targets = labels_.empty() ? values_.bytes() : std::as_bytes(std::span(labels_));
  return mix_fingerprint(mix_fingerprint(inputs, targets), std::as_bytes(std::span(indices_)));
}

LabelledSet LabelledSet::subset(const std::vector<std::int64_t>& indices) const {
  LabelledSet part;
  part.samples_ = samples_;
  part.scales_ = scales_;
  part.masks_ = masks_;
  part.augmentation_ = augmentation_;
  std::vector<TensorData> rows;
  for (const std::int64_t index : indices) {
    detail::require(index >= 0 && index < size(), "the data set has {} samples, and none with index {}", size(), index);
    part.indices_.push_back(indices_[index]);
    if (!labels_.empty()) part.labels_.push_back(labels_[index]);
    if (values_.shape().numel() > 0) rows.push_back(values_.row(index));
  }
  if (!rows.empty()) part.values_ = TensorData::stack(rows);
  return part;
}

LabelledSet LabelledSet::standardised(std::span<const ColumnEncoding> targets) const {
  const std::int64_t width = values_.shape().from(1).numel();
  detail::require(width == std::ssize(targets), "a sample has {} targets, but {} are trained", width, targets.size());
  LabelledSet changed = *this;
  changed.scales_ = {targets.begin(), targets.end()};
  return changed;
}

/// In f64 until they are standardised, since values such as times may differ only in their last digits.
TensorData LabelledSet::as_targets(const TensorData& values) const {
  if (scales_.empty()) return values.cast(DType::f32);
  std::vector<double> numbers = values.to_vector<double>();
  for (std::size_t i = 0; double& number : numbers) {
    const ColumnEncoding& scale = scales_[i++ % scales_.size()];
    number = (number - scale.mean) / scale.deviation;
  }
  return TensorData::from(numbers, values.shape()).cast(DType::f32);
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
