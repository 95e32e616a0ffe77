#pragma once

#include <filesystem>

#include "kiln/base/option.hpp"
#include "kiln/base/text.hpp"
#include "kiln/data/vision.hpp"
#include "kiln/io/npy.hpp"

/// The readers of each form. Each fills in the splits that the data has, and `open_splits` completes them.
namespace kiln::detail::vision {

namespace fs = std::filesystem;
using data::OpenOptions;
using data::Splits;

struct ReadOptions : OpenOptions {
  /// Nothing is learnt from the data, and a reader may leave out the training split if there is another.
  bool is_for_testing = false;
  /// Only PNG and JPEG files count, and only folders with the plain names of splits.
  bool is_first_release = false;
};

/// An array, and the file that errors about it name.
struct NamedArray {
  io::ArrayRows rows;
  std::string file;
};

/// Checks for NaN, and finds the channel axis. `lines` gives the rows' names if they are not just their numbers.
std::shared_ptr<const data::Samples> array_samples(NamedArray images, const OpenOptions& options,
                                                   std::vector<std::int64_t> lines = {});
data::LabelledSet labelled_arrays(NamedArray images, const NamedArray& labels, const OpenOptions& options);

data::Task kind_of_targets(const OpenOptions& options);
/// Names the classes, or for a regression standardises the targets, of the splits that a reader has found. What the
/// options do not have from a trained model is learnt from the training split.
void complete_targets(Splits& splits, const std::string& source, const ReadOptions& options);

/// Shifts and mirrors a sample at random. Zeros move in.
TensorData augment(TensorData sample, const data::Augmentation& augmentation, Generator generator);
/// The same with the next generator, which is not drawn without need.
TensorData augment(TensorData sample, const data::Augmentation& augmentation);

std::optional<Splits> open_idx_folder(const fs::path& folder, const ReadOptions& options);
std::optional<Splits> open_npy_folder(const fs::path& folder, const ReadOptions& options);
Splits open_npz(const fs::path& file, const ReadOptions& options);
std::optional<Splits> open_picture_folder(const fs::path& folder, const ReadOptions& options);
std::optional<Splits> open_mask_folder(const fs::path& folder, const ReadOptions& options);
Splits open_embedded(const OpenOptions& options);
/// Nothing unless `name` is that of a published data set.
std::optional<Splits> open_published(const std::string& name, const ReadOptions& options);

Splits open_tables(const std::string& source, const ReadOptions& options);
std::shared_ptr<const data::Samples> table_inputs(const fs::path& file, const OpenOptions& options);
std::shared_ptr<const data::Samples> picture_inputs(const std::vector<std::string>& paths, const OpenOptions& options);

const std::vector<std::string>& fashion_classes();

/// The entry of `folder` called `name`, in any case.
std::optional<fs::path> find_entry(const fs::path& folder, std::string_view name);
/// Assigns the splits that were found: with only one of validation and test, that one is the test split.
void place_splits(Splits& splits, std::optional<data::LabelledSet> validation, std::optional<data::LabelledSet> test);
/// The number of the class called `name`.
std::int64_t class_number(const std::vector<std::string>& classes, const std::string& name);

std::uint64_t mix_fingerprint(std::uint64_t sum, std::span<const std::byte> bytes);

}  // namespace kiln::detail::vision
