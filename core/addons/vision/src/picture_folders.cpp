#include "picture_folders.hpp"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "kiln/base/text.hpp"
#include "kiln/io/image.hpp"

namespace kiln::detail::vision {
namespace {

using SplitNames = std::span<const std::string_view>;
constexpr auto train_names = names("train", "training");
constexpr auto validation_names = names("val", "valid", "validation");
constexpr auto test_names = names("test", "testing");

/// Finder and Jupyter leave hidden files and folders behind, some with a picture's extension.
bool is_hidden(const fs::path& path) {
  return path.filename().string().starts_with('.') || path.filename() == "__MACOSX";
}

/// A file with a picture's extension counts whatever it holds, so that a damaged one is reported.
bool is_picture_file(const fs::directory_entry& file, const ReadOptions& options) {
  const std::string extension = lower_case(file.path().extension());
  if (std::ranges::count(names(".png", ".jpg", ".jpeg", ".jpe", ".jfif"), extension) > 0) return true;
  if (options.is_first_release) return false;
  return std::ranges::count(names(".bmp", ".webp", ".tif", ".tiff"), extension) > 0 ||
         (file.is_regular_file() && io::is_image(file.path()));
}

std::vector<fs::path> subfolders(const fs::path& folder) {
  std::vector<fs::path> found;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (entry.is_directory() && !is_hidden(entry)) found.push_back(entry);
  }
  std::ranges::sort(found);
  return found;
}

Listing list_classes(const fs::path& folder, const ReadOptions& options) {
  Listing listing;
  listing.passed_over = std::ranges::count_if(
      fs::directory_iterator(folder), [](const auto& entry) { return !entry.is_directory() && !is_hidden(entry); });
  std::set<std::string> seen;
  for (const fs::path& class_folder : subfolders(folder)) {
    const Listing pictures = pictures_below(class_folder, options);
    // Weights keep the names as JSON, which must be UTF-8.
    const std::string name = valid_utf8(class_folder.filename().string());
    require(seen.insert(name).second, "{}: two folders give the class name '{:.80}'; rename one", folder.string(),
            name);
    listing.files.insert(listing.files.end(), pictures.files.begin(), pictures.files.end());
    listing.classes.resize(listing.files.size(), name);
    listing.passed_over += pictures.passed_over;
  }
  return listing;
}

/// The folder of the only class, if that has all its pictures in folders of its own, and so is no class.
std::optional<fs::path> wrapping_folder(const fs::path& folder, const Listing& listing,
                                        const std::vector<std::string>& classes) {
  if (listing.files.empty() || listing.classes.front() != listing.classes.back() ||
      std::ranges::count(classes, listing.classes[0]) > 0)
    return std::nullopt;
  fs::path only = folder / *fs::path(listing.files[0]).lexically_relative(folder).begin();
  if (std::ranges::any_of(listing.files, [&](const fs::path& file) { return file.parent_path() == only; }))
    return std::nullopt;
  return only;
}

/// As in "seg_train" or "Test Set".
bool has_word(const fs::path& folder, SplitNames words) {
  std::string name = lower_case(folder.filename());
  std::ranges::replace_if(name, [](char c) { return c < 'a' || c > 'z'; }, ' ');
  return std::ranges::any_of(
      words, [&](std::string_view word) { return text(" {} ", name).find(text(" {} ", word)) != std::string::npos; });
}

bool names_a_split(const fs::path& folder) {
  return has_word(folder, train_names) || has_word(folder, validation_names) || has_word(folder, test_names);
}

std::optional<fs::path> find_split(const fs::path& folder, SplitNames names, const ReadOptions& options) {
  for (const std::string_view name : names) {
    std::optional<fs::path> split = find_entry(folder, name);
    if (split && fs::is_directory(*split)) return split;
  }
  if (options.is_first_release) return std::nullopt;
  const std::vector<fs::path> all = subfolders(folder);
  const auto is_named = [&](const fs::path& split) { return has_word(split, names); };
  // A lone "freight_train" among other folders is a class.
  if (std::ranges::count_if(all, is_named) != 1 || std::ranges::count_if(all, names_a_split) < 2) return std::nullopt;
  return *std::ranges::find_if(all, is_named);
}

/// Archives often unpack to seg_train/seg_train/CLASS.
Listing list_split(std::optional<fs::path> folder, const std::vector<std::string>& classes,
                   const ReadOptions& options) {
  Listing listing;
  while (folder) {
    listing = list_classes(*folder, options);
    folder = options.is_first_release ? std::nullopt : wrapping_folder(*folder, listing, classes);
  }
  return listing;
}

void warn_if_classes_lie_deeper(const fs::path& folder, const ReadOptions& options) {
  std::set<std::vector<fs::path>> contents;
  for (const fs::path& class_folder : subfolders(folder)) {
    std::vector<fs::path> inner = subfolders(class_folder);
    for (fs::path& path : inner) path = path.filename();
    contents.insert(std::move(inner));
  }
  if (contents.size() == 1 && contents.begin()->size() > 1) {
    warn(options.on_warning,
         text("{}: its folders are taken as the classes, but each holds the same ones, such as '{:.40}'; if "
              "those are the classes, go one folder down",
              folder.string(), contents.begin()->front().string()));
  }
}

}  // namespace

Listing pictures_below(const fs::path& folder, const ReadOptions& options) {
  Listing listing;
  for (fs::recursive_directory_iterator entry(folder), end; entry != end; ++entry) {
    if (is_hidden(*entry))
      entry.disable_recursion_pending();
    else if (entry->is_directory())
      continue;
    else if (is_picture_file(*entry, options))
      listing.files.push_back(entry->path());
    else
      ++listing.passed_over;
  }
  std::ranges::sort(listing.files);
  return listing;
}

std::array<std::optional<fs::path>, 3> find_splits(const fs::path& folder, const ReadOptions& options) {
  return {find_split(folder, train_names, options), find_split(folder, validation_names, options),
          find_split(folder, test_names, options)};
}

PictureFolder list_picture_folder(const fs::path& folder, const ReadOptions& options) {
  PictureFolder found{folder};
  const std::array splits = find_splits(folder, options);
  found.train = list_split(splits[0], options.classes, options);
  if (!found.train.files.empty()) {
    found.validation = list_split(splits[1], found.train.classes, options);
    found.test = list_split(splits[2], found.train.classes, options);
    for (const fs::path& other : subfolders(folder)) {
      if (std::ranges::count(splits, std::optional(other)) == 0)
        found.notes.push_back(
            text("{} lies beside the training split and is no split, so it is not used", other.string()));
    }
    return found;
  }
  found.train = list_classes(folder, options);
  if (options.is_first_release || found.train.files.empty()) return found;
  if (const std::optional<fs::path> inner = wrapping_folder(folder, found.train, options.classes)) {
    warn(options.on_warning, text("{}: all its pictures lie in folders under '{:.80}', so that is read in its place",
                                  folder.string(), inner->filename().string()));
    return list_picture_folder(*inner, options);
  }
  const auto is_split = [&](const std::string& name) {
    return names_a_split(name) && std::ranges::count(options.classes, name) == 0;
  };
  const auto is_training = [](const std::string& name) { return has_word(name, train_names); };
  // "freight_train" and "steam_train" are two classes.
  const bool are_trains = found.train.classes.front() != found.train.classes.back() &&
                          std::ranges::all_of(found.train.classes, is_training);
  require(are_trains || !std::ranges::all_of(found.train.classes, is_split),
          "{}: '{}' looks like a split, not a class; expected train/CLASS/*.png or CLASS/*.png", folder.string(),
          found.train.classes[0]);
  warn_if_classes_lie_deeper(folder, options);
  return found;
}

}  // namespace kiln::detail::vision
