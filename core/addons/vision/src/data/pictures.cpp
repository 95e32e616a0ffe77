#include <algorithm>
#include <cmath>
#include <map>
#include <regex>

#include "kiln/data/transform.hpp"
#include "kiln/io/file.hpp"
#include "kiln/io/image.hpp"
#include "picture_folders.hpp"

namespace kiln::detail::vision {
namespace {

void note_range(const TensorData& picture, bool is_first, data::Preprocessing& preprocessing) {
  const auto [darkest, brightest] = std::ranges::minmax(picture.values<float>());
  preprocessing.darkest = is_first ? darkest : std::min<double>(darkest, preprocessing.darkest);
  preprocessing.brightest = is_first ? brightest : std::max<double>(brightest, preprocessing.brightest);
}

/// Reads every header, so that a file which is no picture is found before training. With `learns_range`, the first
/// list decides the scale of deep pictures. Returns the shape of a sample.
Shape survey(const std::vector<const std::vector<std::string>*>& lists, bool learns_range,
             data::Preprocessing& preprocessing) {
  std::int64_t channels = 1;
  std::optional<std::pair<Shape, std::string>> first;
  bool has_range = false;
  for (const std::vector<std::string>* files : lists) {
    for (const std::string& file : *files) {
      const TensorMeta meta = io::image_meta(file);
      const Shape& shape = meta.shape;
      channels = std::max(channels, shape[0]);
      if (!first) first.emplace(shape.from(1), file);
      require(preprocessing.size > 0 || shape.from(1) == first->first,
              "{} is {} by {}, but {} is {} by {}; give a `size` to resize all to", file, shape[2], shape[1],
              first->second, first->first[1], first->first[0]);
      if (learns_range && files == lists[0] && meta.dtype != DType::u8)
        note_range(io::read_image_at_full_depth(file), !std::exchange(has_range, true), preprocessing);
    }
  }
  if (learns_range) preprocessing.keeps_depth = has_range;
  if (preprocessing.brightest == preprocessing.darkest)
    preprocessing.brightest += std::max(1.0, std::abs(preprocessing.darkest));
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
    const TensorData picture =
        (preprocessing_.keeps_depth.value_or(false) ? io::read_image_at_full_depth : io::read_image)(name(index));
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

}  // namespace

std::optional<Splits> open_picture_folder(const fs::path& folder, const ReadOptions& options) {
  PictureFolder found = list_picture_folder(folder, options);
  if (found.train.files.empty()) return std::nullopt;
  require(options.spatial_axes == 2, "{}: it holds pictures, but the model takes volumes", folder.string());

  Splits splits{.train = {}, .classes = found.train.classes, .preprocessing = options.preprocessing, .is_slow = true};
  splits.classes.erase(std::ranges::unique(splits.classes).begin(), splits.classes.end());
  if (!options.classes.empty()) splits.classes = with_lost_bytes_restored(options.classes, splits.classes);
  if (options.is_for_testing && options.preprocessing.channels > 0 &&
      found.validation.files.size() + found.test.files.size() > 0)
    found.train = {};
  const bool learns_range = !options.is_for_testing && !options.is_first_release && !options.preprocessing.keeps_depth;
  const Shape shape =
      survey({&found.train.files, &found.validation.files, &found.test.files}, learns_range, splits.preprocessing);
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

std::shared_ptr<const data::Samples> picture_inputs(const std::vector<std::string>& paths, const OpenOptions& options) {
  std::vector<std::string> files;
  for (const std::string& path : paths) {
    const std::vector<std::string> found =
        fs::is_directory(path) ? pictures_below(path, {options}).files : std::vector{path};
    require(!found.empty(), "{}: it holds no pictures", path);
    files.insert(files.end(), found.begin(), found.end());
  }
  data::Preprocessing preprocessing = options.preprocessing;
  const Shape shape = survey({&files}, false, preprocessing);
  return std::make_shared<PictureSamples>(std::move(files), shape, preprocessing);
}

}  // namespace kiln::detail::vision
