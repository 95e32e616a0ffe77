#pragma once

#include "kiln/base/describe.hpp"
#include "kiln/data/dataset.hpp"

/// Data for classification, from the forms that people keep it in. Link `kiln::vision`.
namespace kiln::data {

using kiln::operator==;

inline constexpr std::int64_t most_classes = 100'000;

enum class ChannelAxis : std::uint8_t { automatic, first, last };
constexpr auto names_of(ChannelAxis) { return names("auto", "first", "last"); }

/// What turns a file into a model's input. It is saved with the weights, so that prediction repeats it.
struct Preprocessing {
  static constexpr std::string_view type_name = "Preprocessing";
  /// For pictures: the side of the central square that is kept, or 0 to leave the size alone.
  std::int64_t size = 0;
  /// Pictures are first resized so that the square is this share of the shorter side.
  double crop_share = 1;
  /// For pictures: 1 or 3, or 0 to let the files decide.
  std::int64_t channels = 0;
  /// For each channel; both are empty if there is no normalisation.
  std::vector<double> mean = {};
  std::vector<double> deviation = {};
  /// For CSV: whether features are divided by 255. If it is not set, the numbers decide.
  std::optional<bool> csv_bytes = {};
  /// For CSV: the features' headings, which another table must have in the same order if it has a header.
  std::vector<std::string> csv_headings = {};
  ChannelAxis channel_axis = ChannelAxis::automatic;

  /// That of timm's ImageNet models.
  static Preprocessing imagenet();

  /// u8 [C, H, W] as the model takes it, in f32.
  TensorData apply(const TensorData& picture) const;
};

/// Random changes to training samples.
struct Augmentation {
  static constexpr std::string_view type_name = "Augmentation";
  /// Mirrors the last axis of half the samples.
  bool flip = false;
  /// For pictures with a `size`, takes a random part of 35% to 100% of the area. Else shifts by up to an eighth.
  bool crop = false;
};

struct OpenOptions {
  /// 2 for pictures, 3 for volumes. It tells [N, H, W, 3] from [N, D, H, W].
  std::size_t spatial_axes = 2;
  /// The shape of a sample that is stored flat, with or without channels.
  std::optional<Shape> shape = {};
  Preprocessing preprocessing = {};
  Augmentation augmentation = {};
  /// Chooses the tenth that is held out where there is no labelled test split.
  std::uint64_t seed = 0;
  /// The classes of a trained model. Named classes in the data are numbered as these are.
  std::vector<std::string> classes = {};
};

/// The inputs of one split, each f32 [C, ...].
class Samples {
 public:
  Samples() = default;
  Samples(const Samples&) = delete;
  Samples& operator=(const Samples&) = delete;
  virtual ~Samples() = default;

  virtual std::int64_t size() const = 0;
  virtual Shape shape() const = 0;
  /// As `OpenOptions::shape`, this reads a flat sample the way that these were read.
  virtual Shape stored_shape() const { return shape(); }
  virtual bool are_picture_files() const { return false; }
  virtual TensorData get(std::int64_t index, const Augmentation& augmentation) const = 0;
  /// Many at once, without augmentation.
  virtual TensorData get_batch(std::span<const std::int64_t> indices) const;
  /// Where a sample comes from, for people.
  virtual std::string name(std::int64_t index) const = 0;
  /// Differs if the data does.
  virtual std::uint64_t fingerprint() const = 0;
};

/// A data set of examples with a rank-0 i64 class as the target. Copies share the data.
class LabelledSet {
 public:
  LabelledSet() = default;
  LabelledSet(std::shared_ptr<const Samples> samples, std::vector<std::int64_t> labels);

  std::int64_t size() const { return std::ssize(indices_); }
  Example get(std::int64_t index) const;
  Example get_batch(std::span<const std::int64_t> indices, std::uint64_t seed) const;

  const Samples& samples() const { return *samples_; }
  Shape sample_shape() const { return samples_->shape(); }
  const std::vector<std::int64_t>& labels() const { return labels_; }
  std::string name(std::int64_t index) const { return samples_->name(indices_.at(static_cast<std::size_t>(index))); }
  std::uint64_t fingerprint() const;

  LabelledSet subset(const std::vector<std::int64_t>& indices) const;
  LabelledSet augmented(const Augmentation& augmentation) const;

 private:
  std::shared_ptr<const Samples> samples_;
  std::vector<std::int64_t> indices_;
  std::vector<std::int64_t> labels_;
  Augmentation augmentation_;
};

struct Splits {
  LabelledSet train;
  /// Only where the data has both a validation and a test split.
  std::optional<LabelledSet> validation = {};
  LabelledSet test = {};

  std::vector<std::string> classes = {};
  /// With what the data decided filled in.
  Preprocessing preprocessing = {};
  /// Whether samples are decoded from files, so that worker threads pay.
  bool is_slow = false;
  /// How the data was read, for the user.
  std::vector<std::string> notes = {};
};

/// Opens "fashion-mnist", "mnist", an IDX folder, .npy files, a .npz archive, CSV files or folders of pictures.
/// An empty `source` gives the embedded sample of Fashion-MNIST.
Splits open_splits(const std::string& source, const OpenOptions& options = {});

struct TestSet {
  LabelledSet examples;
  /// Whether the data has no labelled test split, so that these are all its samples.
  bool is_whole = false;
};

/// The same sources for testing alone.
TestSet open_test_set(const std::string& source, const OpenOptions& options);

/// Inputs without labels: pictures, one CSV file or one .npy batch.
std::shared_ptr<const Samples> open_inputs(const std::vector<std::string>& paths, const OpenOptions& options);

}  // namespace kiln::data
