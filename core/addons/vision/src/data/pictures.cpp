#include <algorithm>
#include <cmath>
#include <map>
#include <regex>

#include "kiln/base/text.hpp"
#include "kiln/data/transform.hpp"
#include "kiln/io/file.hpp"
#include "kiln/io/image.hpp"
#include "sources.hpp"

namespace kiln::detail::vision {
namespace {

/// Finder and Jupyter leave hidden files and folders behind, some with a picture's extension.
bool is_hidden(const fs::path& path) {
  return path.filename().string().starts_with('.') || path.filename() == "__MACOSX";
}

bool is_picture_file(const fs::path& path) {
  const std::string extension = lower_case(path.extension());
  return extension == ".png" || extension == ".jpg" || extension == ".jpeg" || extension == ".jpe" ||
         extension == ".jfif";
}

struct Listing {
  std::vector<std::string> files;
  /// The class of each file.
  std::vector<std::string> classes;
  std::int64_t passed_over = 0;
};

Listing list_pictures(const fs::path& folder) {
  Listing listing;
  std::vector<std::pair<std::string, std::string>> found;
  for (const fs::directory_entry& class_folder : fs::directory_iterator(folder)) {
    if (is_hidden(class_folder)) continue;
    if (!class_folder.is_directory()) {
      ++listing.passed_over;
      continue;
    }
    for (fs::recursive_directory_iterator entry(class_folder), end; entry != end; ++entry) {
      if (is_hidden(*entry))
        entry.disable_recursion_pending();
      else if (is_picture_file(*entry) && !entry->is_directory())
        found.emplace_back(class_folder.path().filename(), entry->path());
      else
        listing.passed_over += entry->is_directory() ? 0 : 1;
    }
  }
  std::ranges::sort(found);
  std::map<std::string, std::string> folder_of;
  for (auto& [class_name, file] : found) {
    // Weights keep the names as JSON, which must be UTF-8.
    listing.classes.push_back(valid_utf8(class_name));
    require(folder_of.try_emplace(listing.classes.back(), class_name).first->second == class_name,
            "{}: two folders give the class name '{:.80}'; rename one", folder.string(), listing.classes.back());
    listing.files.push_back(std::move(file));
  }
  return listing;
}

/// Reads every header, so that a file which is no picture is found before training. Returns the shape of a sample.
Shape survey(const std::vector<const std::vector<std::string>*>& lists, data::Preprocessing& preprocessing) {
  std::int64_t channels = 1;
  std::optional<std::pair<Shape, std::string>> first;
  for (const std::vector<std::string>* files : lists) {
    for (const std::string& file : *files) {
      const Shape shape = io::image_shape(file);
      channels = std::max(channels, shape[0]);
      if (!first) first.emplace(shape.from(1), file);
      require(preprocessing.size > 0 || shape.from(1) == first->first,
              "{} is {} by {}, but {} is {} by {}; give a size to resize all to (--size, or --preprocess imagenet)",
              file, shape[2], shape[1], first->second, first->first[1], first->first[0]);
    }
  }
  if (preprocessing.channels == 0) preprocessing.channels = channels;
  return Shape{preprocessing.channels} +
         (preprocessing.size > 0 || !first ? Shape{preprocessing.size, preprocessing.size} : first->first);
}

/// A part with 35% to 100% of the area and proportions from 3:4 to 4:3, stretched to a square.
TensorData random_part(const TensorData& picture, std::int64_t side) {
  Generator generator = next_generator();
  const double area = static_cast<double>(picture.shape().from(1).numel()) * std::lerp(0.35, 1.0, generator.uniform());
  const double ratio = std::pow(4.0 / 3, 2 * generator.uniform() - 1);
  const auto length = [&](double square, std::size_t axis) {
    return std::clamp<std::int64_t>(std::llround(std::sqrt(square)), 1, picture.shape()[axis]);
  };
  return data::resize(data::random_crop(picture, {length(area / ratio, 1), length(area * ratio, 2)}, generator), side,
                      side);
}

/// Decodes each picture when it is asked for, so the folder may be larger than memory.
class PictureSamples final : public data::Samples {
 public:
  PictureSamples(std::vector<std::string> files, const Shape& shape, data::Preprocessing preprocessing)
      : files_(std::move(files)), shape_(shape), preprocessing_(std::move(preprocessing)) {}

  std::int64_t size() const override { return std::ssize(files_); }
  Shape shape() const override { return shape_; }
  bool are_picture_files() const override { return true; }
  std::string name(std::int64_t index) const override { return files_.at(static_cast<std::size_t>(index)); }

  TensorData get(std::int64_t index, const data::Augmentation& augmentation) const override {
    const TensorData picture = io::read_image(name(index));
    return in_context(name(index), [&] {
      if (!augmentation.crop || preprocessing_.size == 0) return augment(preprocessing_.apply(picture), augmentation);
      data::Preprocessing unsized = preprocessing_;
      unsized.size = 0;
      return augment(unsized.apply(random_part(picture, preprocessing_.size)), {.flip = augmentation.flip});
    });
  }

  /// From names and sizes: the folder may move, and reading it all again would take long.
  std::uint64_t fingerprint() const override {
    std::uint64_t sum = 0;
    for (const fs::path file : files_)
      sum = mix_fingerprint(sum + fs::file_size(file), bytes_of(file.filename().string()));
    return sum;
  }

 private:
  std::vector<std::string> files_;
  Shape shape_;
  data::Preprocessing preprocessing_;
};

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

constexpr auto train_names = names("train", "training");
constexpr auto validation_names = names("val", "valid", "validation");
constexpr auto test_names = names("test", "testing");

bool names_a_split(const std::string& folder) {
  const auto is_among = [&](const auto& choices) { return std::ranges::count(choices, lower_case(folder)) > 0; };
  return is_among(train_names) || is_among(validation_names) || is_among(test_names);
}

void note_other_folders(const fs::path& folder, std::vector<std::string>& notes) {
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (entry.is_directory() && !is_hidden(entry) && !names_a_split(entry.path().filename()))
      notes.push_back(
          text("{} lies beside the training split and is no split, so it is not used", entry.path().string()));
  }
}

Listing list_split(const fs::path& folder, std::span<const std::string_view> names) {
  for (const std::string_view name : names) {
    const std::optional<fs::path> split = find_entry(folder, name);
    if (split && fs::is_directory(*split)) return list_pictures(*split);
  }
  return {};
}

}  // namespace

std::optional<Splits> open_picture_folder(const fs::path& folder, const OpenOptions& options) {
  Listing train = list_split(folder, train_names);
  const bool has_splits = !train.files.empty();
  if (!has_splits) train = list_pictures(folder);
  if (train.files.empty()) return std::nullopt;
  require(options.spatial_axes == 2, "{}: it holds pictures, but the model takes volumes", folder.string());
  const Listing validation = has_splits ? list_split(folder, validation_names) : Listing();
  const Listing test = has_splits ? list_split(folder, test_names) : Listing();

  Splits splits{.train = {}, .classes = train.classes, .preprocessing = options.preprocessing, .is_slow = true};
  splits.classes.erase(std::ranges::unique(splits.classes).begin(), splits.classes.end());
  require(has_splits || !std::ranges::all_of(splits.classes, names_a_split),
          "{}: '{}' looks like a split, not a class; expected train/CLASS/*.png or CLASS/*.png", folder.string(),
          splits.classes[0]);
  if (!options.classes.empty()) splits.classes = with_lost_bytes_restored(options.classes, splits.classes);
  const Shape shape = survey({&train.files, &validation.files, &test.files}, splits.preprocessing);
  const auto labelled = [&](const Listing& listing) -> std::optional<data::LabelledSet> {
    if (listing.files.empty()) return std::nullopt;
    std::vector<std::int64_t> labels;
    for (std::size_t i = 0; i < listing.files.size(); ++i) {
      const bool is_as_before = i > 0 && listing.classes[i] == listing.classes[i - 1];
      labels.push_back(is_as_before ? labels.back() : in_context(listing.files[i], [&] {
        return class_number(splits.classes, listing.classes[i]);
      }));
    }
    return data::LabelledSet(std::make_shared<PictureSamples>(listing.files, shape, splits.preprocessing),
                             std::move(labels));
  };
  splits.train = labelled(train).value_or(data::LabelledSet());
  place_splits(splits, labelled(validation), labelled(test));
  splits.notes.push_back(text("pictures in {}, one folder to a class, from '{:.40}' to '{:.40}'", folder.string(),
                              splits.classes.front(), splits.classes.back()));
  if (has_splits) note_other_folders(folder, splits.notes);
  const std::int64_t passed_over = train.passed_over + validation.passed_over + test.passed_over;
  if (passed_over > 0)
    splits.notes.push_back(
        text("{} files that are not PNG or JPEG, or not in a class's folder, are passed over", passed_over));
  return splits;
}

std::shared_ptr<const data::Samples> picture_inputs(const std::vector<std::string>& files, const OpenOptions& options) {
  data::Preprocessing preprocessing = options.preprocessing;
  const Shape shape = survey({&files}, preprocessing);
  return std::make_shared<PictureSamples>(files, shape, preprocessing);
}

}  // namespace kiln::detail::vision
