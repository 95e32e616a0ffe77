#pragma once

#include <functional>

#include "kiln/data/dataset.hpp"
#include "kiln/data/preprocessing.hpp"
#include "kiln/data/table_splits.hpp"

namespace kiln::detail::vision {
class Masks;
}

/// Labelled pictures, arrays and tables, from the forms that people keep them in. Link `kiln::vision`.
namespace kiln::data {

/// Random changes to training samples.
struct Augmentation {
  static constexpr std::string_view type_name = "Augmentation";
  /// Mirrors the last axis of half the samples.
  bool flip = false;
  /// For pictures with a `size`, takes a random part of 35% to 100% of the area. Else shifts by up to an eighth.
  bool crop = false;
};

/// What the files cannot say themselves. docs/data.md and docs/tables.md have the rules for what is left unset.
struct OpenOptions {
  /// 2 for pictures, 3 for volumes. It tells [N, H, W, 3] from [N, D, H, W]. Masks say it themselves.
  std::size_t spatial_axes = 2;
  /// The shape of a sample that is stored flat, with or without channels.
  std::optional<Shape> shape = {};
  /// For data that a trained model is to read, give the `Splits::preprocessing` that it was trained with.
  Preprocessing preprocessing = {};
  /// For the training split.
  Augmentation augmentation = {};
  /// Chooses the tenth that is held out where there is no labelled test split.
  std::uint64_t seed = 0;
  /// The classes of a trained model. Named classes in the data are numbered as these are.
  std::vector<std::string> classes = {};
  /// The heading of a table's target, or its number from 1.
  std::optional<std::string> label_column = {};
  /// Columns that are no features, named in the same way.
  std::vector<std::string> ignored_columns = {};
  /// What the targets are. By default they are as in the `preprocessing` of a trained model, or else classes; data that
  /// looks otherwise is then an error.
  std::optional<Task> task = {};
  /// Whether a table's first row is a header.
  std::optional<bool> header = {};
  /// Told of what is left out, and of what looks like a mistake. By default that goes to standard error.
  std::function<void(const std::string&)> on_warning = {};
  /// Whether a tenth of the training data becomes the validation split where there is none. Set it if the scores choose
  /// an epoch or a setting, so that the test split stays unseen.
  bool needs_validation = false;
  /// For a model that was not trained on a table of `open_splits`: it takes a table's numbers without standardisation.
  bool takes_raw_features = false;
  /// Columns that are features, although they look like ids.
  std::vector<std::string> kept_columns = {};
  /// For a table in which only numbers such as 2,805 have a mark.
  std::optional<DecimalMark> decimal_mark = {};
  /// For a table in which no day is above 12.
  std::optional<DateOrder> date_order = {};
};

/// The inputs of one split, each f32 [C, ...].
class Samples {
 public:
  Samples() = default;
  Samples(const Samples&) = delete;
  Samples& operator=(const Samples&) = delete;
  virtual ~Samples() = default;

  /// How many there are.
  virtual std::int64_t size() const = 0;
  /// That of each.
  virtual Shape shape() const = 0;
  /// As `OpenOptions::shape`, this reads a flat sample the way that these were read.
  virtual Shape stored_shape() const { return shape(); }
  /// Whether they are decoded from picture files.
  virtual bool are_picture_files() const { return false; }
  /// One sample, changed at random as `augmentation` says.
  virtual TensorData get(std::int64_t index, const Augmentation& augmentation) const = 0;
  /// Many at once, without augmentation.
  virtual TensorData get_batch(std::span<const std::int64_t> indices) const;
  /// Where a sample comes from, for people.
  virtual std::string name(std::int64_t index) const = 0;
  /// Differs if the data does.
  virtual std::uint64_t fingerprint() const = 0;
};

/// A data set of examples. A target is an i64 class; f32 values, which are standardised for regression, or 0 or 1 for
/// each of several labels; or a mask of i64 classes, with -100 where a cell does not count. Copies share the data.
class LabelledSet {
 public:
  LabelledSet() = default;
  /// Samples with a class each.
  LabelledSet(std::shared_ptr<const Samples> samples, std::vector<std::int64_t> labels);
  /// Samples with a row each of `values`, which are [N] or [N, K].
  static LabelledSet with_values(std::shared_ptr<const Samples> samples, const TensorData& values);
  /// \cond
  static LabelledSet with_masks(std::shared_ptr<const Samples> samples,
                                std::shared_ptr<const detail::vision::Masks> masks);
  const detail::vision::Masks* masks() const { return masks_.get(); }
  LabelledSet with_mask_classes(const std::vector<std::string>& classes) const;
  /// \endcond

  /// The number of examples.
  std::int64_t size() const { return std::ssize(indices_); }
  /// One example.
  Example get(std::int64_t index) const;
  /// Several, stacked. `seed` decides their augmentation.
  Example get_batch(std::span<const std::int64_t> indices, std::uint64_t seed) const;

  /// The inputs of the whole set that this is a part of.
  const Samples& samples() const { return *samples_; }
  /// The shape of an input.
  Shape sample_shape() const { return samples_->shape(); }
  /// The class of each example; empty for any other task.
  const std::vector<std::int64_t>& labels() const { return labels_; }
  /// The values of all examples as they were given, [N] or [N, K], if they have any.
  const TensorData& values() const { return values_; }
  /// Where an example comes from, for people.
  std::string name(std::int64_t index) const { return samples_->name(indices_.at(static_cast<std::size_t>(index))); }
  /// Differs if the examples do.
  std::uint64_t fingerprint() const;

  /// The examples with these indices.
  LabelledSet subset(const std::vector<std::int64_t>& indices) const;
  /// The tenth that `open_splits` holds out with this seed.
  LabelledSet held_out(std::uint64_t seed) const;
  /// The same examples, with each column of their values scaled as one of `targets` says.
  LabelledSet standardised(std::span<const ColumnEncoding> targets) const;
  /// The same examples, changed at random each time. A mask changes with its sample.
  LabelledSet augmented(const Augmentation& augmentation) const;

 private:
  TensorData as_targets(const TensorData& values) const;

  std::shared_ptr<const Samples> samples_;
  std::vector<std::int64_t> indices_;
  std::vector<std::int64_t> labels_;
  TensorData values_;
  std::vector<ColumnEncoding> scales_;
  std::shared_ptr<const detail::vision::Masks> masks_;
  Augmentation augmentation_;
};

/// What `open_splits` found.
struct Splits {
  /// To train on.
  LabelledSet train;
  /// Where the data has both a validation and a test split, or for `OpenOptions::needs_validation`.
  std::optional<LabelledSet> validation = {};
  /// To test on.
  LabelledSet test = {};

  /// The name of each class; empty for regression.
  std::vector<std::string> classes = {};
  /// With what the data decided filled in.
  Preprocessing preprocessing = {};
  /// Whether samples are decoded from files, so that worker threads pay.
  bool is_slow = false;
  /// How the data was read, for the user.
  std::vector<std::string> notes = {};
  /// Whether `test` is a tenth of the data, for want of a labelled test split.
  bool is_test_held_out = false;
  /// Whether the samples are the rows of a table.
  bool is_table = false;

  /// How many outputs a model needs: one for each class, or for each target of a regression.
  std::int64_t outputs() const {
    return classes.empty() ? std::ssize(preprocessing.regression_targets()) : std::ssize(classes);
  }
};

/// Opens "fashion-mnist", "mnist", an IDX folder, .npy files, a .npz archive, CSV files or folders of pictures.
/// An empty `source` gives the embedded sample of Fashion-MNIST.
Splits open_splits(const std::string& source, const OpenOptions& options = {});

/// What `open_test_set` found.
struct TestSet {
  /// To test on.
  LabelledSet examples;
  /// Whether the data has no labelled test split, so that these are all its samples.
  bool is_whole = false;
};

/// The same sources for testing alone. No scale is learnt from them, so give the training data's preprocessing.
TestSet open_test_set(const std::string& source, const OpenOptions& options);

/// The same for inputs without labels: pictures and folders of them, one CSV file or one .npy batch.
std::shared_ptr<const Samples> open_inputs(const std::vector<std::string>& paths, const OpenOptions& options);

}  // namespace kiln::data

namespace kiln::detail {
/// `open_splits` with the files and folders of pictures that Kiln 0.1 knew, so that its stopped runs go on.
data::Splits open_splits_of_first_release(const std::string& source, const data::OpenOptions& options);
}  // namespace kiln::detail
