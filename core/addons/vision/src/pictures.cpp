// Pictures in a folder for each label.

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <regex>
#include <set>

#include "picture_folders.hpp"

namespace kiln::detail::vision {
namespace {

/// Kiln 0.1 saved U+FFFD for the bytes of a folder's name that are not UTF-8. Such `trained` names become those of
/// `folders` that they can stand for, in their order, provided that there are as many.
std::vector<std::string> with_lost_bytes_restored(std::vector<std::string> trained,
                                                  const std::vector<std::string>& folders) {
  constexpr std::string_view replacement = "\uFFFD";
  const auto has_lost_bytes = [&](const std::string& name) { return name.find(replacement) != std::string::npos; };
  if (std::ranges::none_of(trained, has_lost_bytes)) return trained;
  const std::regex lost_bytes(R"((\\x[89a-f][0-9a-f]|)" + std::string(replacement) + ")+");
  std::map<std::string, std::pair<std::vector<std::string*>, std::vector<std::string>>> alike;
  for (std::string& name : trained) {
    if (has_lost_bytes(name) && name.size() <= 1024)
      alike[std::regex_replace(name, lost_bytes, "/")].first.push_back(&name);
  }
  for (const std::string& name : folders) alike[std::regex_replace(name, lost_bytes, "/")].second.push_back(name);
  for (const auto& [outline, names] : alike) {
    const auto& [saved, present] = names;
    for (std::size_t i = 0; saved.size() == present.size() && i < saved.size(); ++i) *saved[i] = present[i];
  }
  return trained;
}

/// The classes that the folders of the training split stand for, or the `trained` ones.
std::vector<std::string> classes_in(const PictureFolder& found, const OpenOptions& options) {
  std::vector<std::string> folders = found.train.classes;
  folders.erase(std::ranges::unique(folders).begin(), folders.end());
  if (!options.classes.empty()) return with_lost_bytes_restored(options.classes, folders);
  if (kind_of_targets(options) != data::Task::multilabel) return folders;
  std::set<std::string> tags;
  for (const std::string& name : folders) {
    for (const std::string& tag : data::tags_in(name)) tags.insert(tag);
  }
  return {tags.begin(), tags.end()};
}

std::vector<float> amount_in(const std::string& name) {
  float amount = 0;
  const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), amount);
  require(error == std::errc() && end == name.data() + name.size() && std::isfinite(amount),
          "for regression, a folder's name is the target of its pictures, but '{:.80}' is no number", name);
  return {amount};
}

data::LabelledSet labelled_pictures(std::shared_ptr<const data::Samples> samples, const Listing& listing,
                                    const std::vector<std::string>& classes, data::Task task) {
  std::vector<std::int64_t> labels;
  std::vector<std::vector<float>> values;
  for (std::size_t i = 0; i < listing.files.size(); ++i) {
    const std::string& name = listing.classes[i];
    const bool is_as_before = i > 0 && name == listing.classes[i - 1];
    in_context(listing.files[i], [&] {
      if (task == data::Task::classification)
        labels.push_back(is_as_before ? labels.back() : class_number(classes, name));
      else
        values.push_back(task == data::Task::regression ? amount_in(name) : data::tag_marks(name, classes));
    });
  }
  if (task == data::Task::classification) return {std::move(samples), std::move(labels)};
  return data::LabelledSet::with_values(std::move(samples), data::Stack()(values));
}

}  // namespace

std::optional<Splits> open_picture_folder(const fs::path& folder, const ReadOptions& options) {
  PictureFolder found = list_picture_folder(folder, options);
  if (found.train.files.empty()) return std::nullopt;
  require(options.spatial_axes == 2, "{}: it holds pictures, but the model takes volumes", folder.string());
  require(options.task != data::Task::segmentation, "{}: segmentation needs the folders images/ and masks/",
          folder.string());

  Splits splits{
      .train = {}, .classes = classes_in(found, options), .preprocessing = options.preprocessing, .is_slow = true};
  if (!options.task && options.classes.empty()) require_no_tags(folder, splits.classes);
  if (options.is_for_testing && options.preprocessing.channels > 0 &&
      found.validation.files.size() + found.test.files.size() > 0)
    found.train = {};
  const bool learns_range = !options.is_for_testing && !options.is_first_release && !options.preprocessing.keeps_depth;
  const Shape shape =
      survey({&found.train.files, &found.validation.files, &found.test.files}, learns_range, splits.preprocessing);
  const auto labelled = [&](const Listing& listing) -> std::optional<data::LabelledSet> {
    if (listing.files.empty()) return std::nullopt;
    return labelled_pictures(picture_samples(listing.files, shape, splits.preprocessing), listing, splits.classes,
                             kind_of_targets(options));
  };
  splits.train = labelled(found.train).value_or(data::LabelledSet());
  place_splits(splits, labelled(found.validation), labelled(found.test));
  splits.notes = std::move(found.notes);
  splits.notes.insert(splits.notes.begin(), text("pictures in {}, one folder to a class, from '{:.40}' to '{:.40}'",
                                                 found.root.string(), splits.classes.front(), splits.classes.back()));
  if (splits.preprocessing.keeps_depth.value_or(false)) {
    splits.notes.push_back(text("in pictures of more than 8 bits, {:g} becomes 0 and {:g} becomes 1",
                                splits.preprocessing.darkest, splits.preprocessing.brightest));
  }
  const std::int64_t passed_over = found.train.passed_over + found.validation.passed_over + found.test.passed_over;
  if (passed_over > 0)
    splits.notes.push_back(
        text("{} files that are no pictures, or not in a class's folder, are passed over", passed_over));
  return splits;
}

}  // namespace kiln::detail::vision
