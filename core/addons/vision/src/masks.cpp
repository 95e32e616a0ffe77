#include "masks.hpp"

#include <algorithm>

namespace kiln::detail::vision {
namespace {

/// Above any value of a grey picture or an array.
constexpr std::int64_t colour_mark = std::int64_t{1} << 40;
/// More are hardly classes, and their logits would fill memory.
constexpr std::size_t most_mask_values = 256;
constexpr std::int64_t ignore_index = -100;

std::string name_of_value(std::int64_t value) {
  return value >= colour_mark ? text("#{:06x}", value - colour_mark) : std::to_string(value);
}

}  // namespace

std::int64_t Masks::value_of_colour(std::int64_t red, std::int64_t green, std::int64_t blue) {
  return red == green && green == blue ? red : colour_mark + (red * 256 + green) * 256 + blue;
}

Masks::Masks(std::int64_t count, Reader read, Namer name, std::optional<std::uint64_t> fingerprint)
    : read_(std::move(read)), name_(std::move(name)) {
  for (std::int64_t index = 0; index < count; ++index) {
    const TensorData mask = read_(index);
    fingerprint_ = mix_fingerprint(fingerprint_, mask.bytes());
    std::int64_t last = -1;
    for (const std::int64_t value : mask.values<std::int64_t>()) {
      if (value >= 0 && std::exchange(last, value) != value) values_.try_emplace(value, Occurrence{index});
    }
    require(values_.size() <= most_mask_values,
            "{}: the masks have more than {} different values, which are no classes; were they smoothed?", name_(index),
            most_mask_values);
  }
  if (fingerprint) fingerprint_ = *fingerprint;
}

std::vector<std::string> Masks::class_names() const {
  std::vector<std::string> classes;
  classes.reserve(values_.size());
  for (const auto& [value, occurrence] : values_) classes.push_back(name_of_value(value));
  return classes;
}

Masks Masks::numbered(const std::vector<std::string>& classes) const {
  Masks same = *this;
  for (auto& [value, occurrence] : same.values_) {
    const std::string name = name_of_value(value);
    occurrence.class_number = in_context(name_(occurrence.first_mask), [&] { return class_number(classes, name); });
  }
  return same;
}

TensorData Masks::get(std::int64_t index, const data::Augmentation& augmentation, Generator generator) const {
  TensorData mask = read_(index);
  const Shape shape = mask.shape();
  // The zeros that a shift brings in must not count, so the classes are one higher until then.
  for (std::int64_t& cell : mask.mutable_values<std::int64_t>()) {
    const auto found = values_.find(cell);
    require(cell < 0 || found != values_.end(), "a mask has changed since the data was opened");
    cell = cell < 0 ? 0 : found->second.class_number + 1;
  }
  mask = augment(mask.reshape(Shape{1} + shape), augmentation, generator).reshape(shape);
  for (std::int64_t& cell : mask.mutable_values<std::int64_t>()) cell = cell == 0 ? ignore_index : cell - 1;
  return mask;
}

}  // namespace kiln::detail::vision
