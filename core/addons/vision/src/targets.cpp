// The targets of arrays and pictures, for each task.

#include <algorithm>
#include <cmath>

#include "masks.hpp"

namespace kiln::detail::vision {
namespace {

using data::Task;

bool is_whole_number(double value) { return std::trunc(value) == value; }

std::vector<std::int64_t> class_numbers(const io::ArrayRows& labels) {
  const Shape& shape = labels.shape();
  require(shape.rank() == 1 || (shape.rank() == 2 && shape[1] == 1),
          "the labels are {}, but classes must be [N] or [N, 1]; for others, set {} to {}", shape, option("task"),
          shape.rank() == 2 ? "multilabel or regression" : "segmentation");
  std::vector<std::int64_t> classes;
  for (const double label : labels.rows(0, shape[0]).to_vector<double>()) {
    if (!(label >= 0 && label < data::most_classes && is_whole_number(label))) {
      fail(
          "the label in row {} is {}, but a class must be a whole number from 0 to {}; for amounts, set {} to "
          "regression",
          classes.size(), label, data::most_classes - 1, option("task"));
    }
    classes.push_back(static_cast<std::int64_t>(label));
  }
  return classes;
}

/// f64 [N, K].
TensorData value_rows(const io::ArrayRows& labels, Task task) {
  const Shape& shape = labels.shape();
  require((shape.rank() == 1 || shape.rank() == 2) && shape.numel() > 0,
          "the targets are {}, but {} takes [N] or [N, K]", shape, task);
  const std::int64_t width = shape.from(1).numel();
  TensorData rows = labels.rows(0, shape[0]).cast(DType::f64).reshape({shape[0], width});
  const bool are_marks = task == Task::multilabel;
  const std::span<const double> values = rows.values<double>();
  const auto bad =
      std::ranges::find_if(values, [&](double x) { return are_marks ? x != 0 && x != 1 : !std::isfinite(x); });
  if (bad != values.end()) {
    fail("the target in row {} is {}, but must be {}", (bad - values.begin()) / width, *bad,
         are_marks ? "0 or 1" : "a finite number");
  }
  return rows;
}

/// That of one mask, without any axis for a single channel.
Shape mask_shape(const Shape& all) {
  require(all.rank() >= 3, "the masks are {}, but must be [N, H, W] or [N, D, H, W]", all);
  Shape mask = all.from(1);
  if (mask.rank() > 2 && mask[0] == 1)
    mask = mask.from(1);
  else if (mask.rank() > 2 && mask.size(-1) == 1)
    mask = mask.before(mask.rank() - 1);
  require(mask.rank() <= 3, "the masks are {}, but must have one channel, with the class of each cell", all);
  return mask;
}

data::LabelledSet masked_arrays(NamedArray images, const NamedArray& masks, OpenOptions options) {
  const Shape shape = in_context(masks.file, [&] { return mask_shape(masks.rows.shape()); });
  require(options.preprocessing.size == 0, "{}: masks in arrays are not resized, so {} does not apply", masks.file,
          option("size"));
  constexpr std::int64_t most_channels = 4;
  const bool may_have_channels = shape.rank() == 3 && std::min(shape[0], shape[2]) <= most_channels;
  require(!may_have_channels || images.rows.shape().rank() == 5,
          "{}: the masks are {}, which may be one-hot or in colours; give each cell's class as [N, H, W], or if these "
          "are volumes, give the samples a channel axis",
          masks.file, masks.rows.shape());
  options.spatial_axes = shape.rank();
  const auto samples = array_samples(std::move(images), options);
  require(samples->shape().from(1) == shape && samples->size() == masks.rows.shape()[0],
          "{}: it has {} masks of {}, but there are {} samples of {}", masks.file, masks.rows.shape()[0], shape,
          samples->size(), samples->shape());
  const auto name = [file = masks.file](std::int64_t index) { return text("{}: row {}", file, index); };
  const auto read = [rows = masks.rows, shape, name](std::int64_t index) {
    const TensorData mask = rows.row(index).reshape(shape);
    const auto is_class = [](double value) { return is_whole_number(value) && std::abs(value) <= INT32_MAX; };
    if (is_float(mask.dtype()) && !std::ranges::all_of(mask.to_vector<double>(), is_class))
      fail("{}: a mask must hold whole numbers", name(index));
    return mask.cast(DType::i64);
  };
  return data::LabelledSet::with_masks(samples, std::make_shared<const Masks>(samples->size(), read, name));
}

std::vector<data::ColumnEncoding> scales_of(const TensorData& values) {
  const std::int64_t count = values.shape()[0];
  const std::int64_t width = values.shape().from(1).numel();
  const std::vector<double> all = values.to_vector<double>();
  std::vector<data::ColumnEncoding> targets;
  for (std::int64_t k = 0; k < width; ++k) {
    double mean = 0;
    double squares = 0;
    for (std::int64_t i = 0; i < count; ++i) mean += all[i * width + k];
    mean /= static_cast<double>(count);
    for (std::int64_t i = 0; i < count; ++i) squares += std::pow(all[i * width + k] - mean, 2);
    targets.push_back({.name = width == 1 ? "value" : text("value {}", k),
                       .position = k,
                       .mean = mean,
                       .deviation = squares > 0 ? std::sqrt(squares / static_cast<double>(count)) : 1});
  }
  return targets;
}

std::vector<data::LabelledSet*> present_splits(Splits& splits) {
  std::vector<data::LabelledSet*> all{&splits.train, &splits.test};
  if (splits.validation) all.push_back(&*splits.validation);
  std::erase_if(all, [](const data::LabelledSet* split) { return split->size() == 0; });
  return all;
}

void name_by_numbers(std::vector<std::string>& classes, std::int64_t count) {
  while (std::ssize(classes) < count) classes.push_back(std::to_string(classes.size()));
}

void name_labels(Splits& splits, const OpenOptions& options) {
  const std::vector<data::LabelledSet*> all = present_splits(splits);
  if (splits.classes.empty()) splits.classes = options.classes;
  if (splits.classes.empty()) name_by_numbers(splits.classes, all[0]->values().shape()[1]);
  for (const data::LabelledSet* split : all) {
    require(split->values().shape()[1] == std::ssize(splits.classes),
            "a split has {} labels for each sample, but {} are trained", split->values().shape()[1],
            splits.classes.size());
  }
}

/// A trained model keeps its scales, so they must suit the data that it goes on with.
void require_like_scales(std::span<const data::ColumnEncoding> trained, std::span<const data::ColumnEncoding> found) {
  constexpr double most_deviations = 100;
  require(trained.size() == found.size(),
          "a sample has {} targets, but {} are trained; {} starts the last layer afresh", found.size(), trained.size(),
          option("new_head"));
  for (std::size_t k = 0; k < trained.size(); ++k) {
    require(std::abs(found[k].mean - trained[k].mean) <= most_deviations * trained[k].deviation,
            "its targets are around {:.4g}, but the model's are {:.4g} ± {:.4g}; {} starts the last layer afresh",
            found[k].mean, trained[k].mean, trained[k].deviation, option("new_head"));
  }
}

void standardise(Splits& splits, const ReadOptions& options) {
  const std::vector<data::LabelledSet*> all = present_splits(splits);
  if (!options.is_for_testing) {
    const std::vector<data::ColumnEncoding> found = scales_of(all[0]->values());
    if (splits.preprocessing.regression_targets().empty()) splits.preprocessing.targets = found;
    require_like_scales(splits.preprocessing.regression_targets(), found);
  }
  for (data::LabelledSet* split : all) *split = split->standardised(splits.preprocessing.regression_targets());
}

}  // namespace

Task kind_of_targets(const OpenOptions& options) {
  if (options.task) return *options.task;
  if (options.preprocessing.table && options.preprocessing.table->target) return options.preprocessing.table->task;
  return options.preprocessing.targets.empty() ? Task::classification : Task::regression;
}

data::LabelledSet labelled_arrays(NamedArray images, const NamedArray& labels, const OpenOptions& options) {
  const Task task = kind_of_targets(options);
  if (task == Task::segmentation) return masked_arrays(std::move(images), labels, options);
  std::vector<std::int64_t> classes;
  TensorData values;
  in_context(labels.file, [&] {
    if (task == Task::classification)
      classes = class_numbers(labels.rows);
    else
      values = value_rows(labels.rows, task);
  });
  const std::string images_file = images.file;
  const auto samples = array_samples(std::move(images), options);
  require(samples->size() == labels.rows.shape()[0], "{} has {} samples, but {} has {} labels", images_file,
          samples->size(), labels.file, labels.rows.shape()[0]);
  if (task == Task::classification) return {samples, std::move(classes)};
  return data::LabelledSet::with_values(samples, values);
}

void complete_targets(Splits& splits, const std::string& source, const ReadOptions& options) {
  const std::vector<data::LabelledSet*> all = present_splits(splits);
  if (all.empty()) return;
  switch (kind_of_targets(options)) {
    case Task::classification:
      for (const data::LabelledSet* split : all) name_by_numbers(splits.classes, std::ranges::max(split->labels()) + 1);
      return;
    case Task::multilabel: return in_context(source, [&] { name_labels(splits, options); });
    case Task::regression:
      splits.classes.clear();
      if (!splits.is_table) in_context(source, [&] { standardise(splits, options); });
      return;
    case Task::segmentation:
      splits.classes = options.classes.empty() ? all[0]->masks()->class_names() : options.classes;
      for (data::LabelledSet* split : all) *split = split->with_mask_classes(splits.classes);
  }
}

}  // namespace kiln::detail::vision
