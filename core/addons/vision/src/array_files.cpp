#include <algorithm>

#include "kiln/io/idx.hpp"
#include "kiln/io/npz.hpp"
#include "sources.hpp"

namespace kiln::detail::vision {
namespace {

using FindArray = std::function<std::optional<NamedArray>(const std::string& name)>;

/// The split called `split`, under either of the two customs for naming its arrays.
std::optional<data::LabelledSet> numpy_split(const std::string& split, const FindArray& find, const fs::path& place,
                                             const ReadOptions& options) {
  for (const auto& [images_name, labels_name] :
       {std::pair(split + "_images", split + "_labels"), std::pair("x_" + split, "y_" + split)}) {
    std::optional<NamedArray> images = find(images_name);
    if (!images) continue;
    const std::optional<NamedArray> labels = find(labels_name);
    if (labels) return labelled_arrays(std::move(*images), *labels, options);
    require(split != "train", "{}: it has {}, but no {}", place.string(), images_name, labels_name);
  }
  return std::nullopt;
}

std::optional<Splits> numpy_splits(const FindArray& find, const fs::path& place, const ReadOptions& options) {
  Splits splits{.train = {}};
  place_splits(splits, numpy_split("val", find, place, options), numpy_split("test", find, place, options));
  if (!options.is_for_testing || splits.test.size() == 0)
    splits.train = numpy_split("train", find, place, options).value_or(data::LabelledSet());
  if (splits.train.size() + splits.test.size() == 0) return std::nullopt;
  splits.notes.push_back(text("NumPy arrays in {}", place.string()));
  return splits;
}

std::optional<NamedArray> find_idx(const fs::path& folder, std::string_view split, std::string_view kind, int rank) {
  for (const char joint : {'-', '.'}) {
    for (const std::string_view suffix : {"", ".gz"}) {
      const std::optional<fs::path> file =
          find_entry(folder, text("{}-{}{}idx{}-ubyte{}", split, kind, joint, rank, suffix));
      if (file && !fs::is_directory(*file)) return NamedArray{io::read_idx(*file), *file};
    }
  }
  return std::nullopt;
}

std::optional<data::LabelledSet> idx_split(const fs::path& folder, std::string_view split, const ReadOptions& options) {
  std::optional<NamedArray> images = find_idx(folder, split, "images", 3);
  if (!images) return std::nullopt;
  const std::optional<NamedArray> labels = find_idx(folder, split, "labels", 1);
  if (!labels) fail("{}: it has {} images, but no {}-labels-idx1-ubyte", folder.string(), split, split);
  return labelled_arrays(std::move(*images), *labels, options);
}

}  // namespace

std::optional<Splits> open_idx_folder(const fs::path& folder, const ReadOptions& options) {
  Splits splits{.train = {}};
  if (options.is_for_testing) place_splits(splits, std::nullopt, idx_split(folder, "t10k", options));
  if (splits.test.size() == 0) splits.train = idx_split(folder, "train", options).value_or(data::LabelledSet());
  if (!options.is_for_testing) place_splits(splits, std::nullopt, idx_split(folder, "t10k", options));
  if (splits.train.size() + splits.test.size() == 0) return std::nullopt;
  splits.notes.push_back(text("IDX files in {}", folder.string()));
  return splits;
}

std::optional<Splits> open_npy_folder(const fs::path& folder, const ReadOptions& options) {
  const auto find = [&](const std::string& name) -> std::optional<NamedArray> {
    const std::optional<fs::path> file = find_entry(folder, name + ".npy");
    if (!file) return std::nullopt;
    // A system call for each sample would slow a small model, so a file of modest size is read whole.
    constexpr std::uintmax_t largest_read_whole = 256 << 20;
    std::error_code unreadable;
    return NamedArray{
        fs::file_size(*file, unreadable) <= largest_read_whole ? io::read_npy(*file) : io::ArrayRows::open_npy(*file),
        *file};
  };
  return numpy_splits(find, folder, options);
}

Splits open_npz(const fs::path& file, const ReadOptions& options) {
  const std::vector<std::string> members = io::npz_names(file);
  const auto find = [&](const std::string& name) -> std::optional<NamedArray> {
    const auto member = std::ranges::find(members, name, lower_case);
    if (member == members.end()) return std::nullopt;
    return NamedArray{io::read_npz(file, *member), text("{}: {}", file.string(), *member)};
  };
  std::optional<Splits> splits = numpy_splits(find, file, options);
  if (!splits) fail("{}: it has neither train_images and train_labels nor x_train and y_train", file.string());
  return std::move(*splits);
}

}  // namespace kiln::detail::vision
