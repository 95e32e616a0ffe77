// Picture files as samples.

#include <algorithm>
#include <cmath>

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

}  // namespace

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
              "{} is {} by {}, but {} is {} by {}; give a {} to resize all to", file, shape[2], shape[1], first->second,
              first->first[1], first->first[0], option("size"));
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

std::shared_ptr<const data::Samples> picture_samples(std::vector<std::string> files, const Shape& shape,
                                                     data::Preprocessing preprocessing) {
  return std::make_shared<PictureSamples>(std::move(files), shape, std::move(preprocessing));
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
  return picture_samples(std::move(files), shape, preprocessing);
}

}  // namespace kiln::detail::vision
