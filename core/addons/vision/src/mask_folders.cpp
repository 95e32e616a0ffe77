// Pictures in images/, each with a mask of its name in masks/.

#include "kiln/io/image.hpp"
#include "masks.hpp"
#include "picture_folders.hpp"

namespace kiln::detail::vision {
namespace {

struct MaskedPictures {
  std::vector<std::string> pictures;
  std::vector<std::string> masks;
};

bool has_images_and_masks(const std::optional<fs::path>& folder) {
  return folder && find_entry(*folder, "images") && find_entry(*folder, "masks");
}

/// What a picture and its mask have in common.
std::string pair_name(const fs::path& file, const fs::path& folder) {
  return file.lexically_relative(folder).replace_extension();
}

void require_fitting_mask(const std::string& mask, const std::string& picture) {
  const std::string suffix = lower_case(fs::path(mask).extension());
  require(suffix != ".jpg" && suffix != ".jpeg", "{}: JPEG blurs the classes of a mask; save the masks as PNG", mask);
  const Shape own = io::image_meta(mask).shape;
  const Shape wanted = io::image_meta(picture).shape;
  require(own.from(1) == wanted.from(1), "{} is {} by {}, but its picture is {} by {}", mask, own[2], own[1], wanted[2],
          wanted[1]);
}

MaskedPictures list_pairs(const std::optional<fs::path>& folder, const ReadOptions& options) {
  if (!has_images_and_masks(folder)) return {};
  const fs::path images = *find_entry(*folder, "images");
  const fs::path masks = *find_entry(*folder, "masks");
  std::map<std::string, std::string> unpaired;
  for (const std::string& mask : pictures_below(masks, options).files)
    require(unpaired.emplace(pair_name(mask, masks), mask).second, "{}: another mask has this name too", mask);
  MaskedPictures found{pictures_below(images, options).files, {}};
  for (const std::string& picture : found.pictures) {
    const std::string name = pair_name(picture, images);
    auto mask = unpaired.extract(unpaired.contains(name) ? name : name + "_mask");
    require(!mask.empty(), "{}: there is no mask of its name in {}", picture, masks.string());
    require_fitting_mask(found.masks.emplace_back(mask.mapped()), picture);
  }
  if (!unpaired.empty()) fail("{}: there is no picture of its name in {}", unpaired.begin()->second, images.string());
  return found;
}

/// Each cell of `shape` takes the nearest pixel, since a mixture of classes is none.
TensorData read_mask(const std::string& file, const Shape& shape) {
  const TensorData stored = io::read_image_at_full_depth(file);
  const TensorData pixels = stored.cast(DType::i64);
  if (is_float(stored.dtype()))
    require(pixels.cast(stored.dtype()) == stored, "{}: a mask must hold whole numbers", file);
  const std::span<const std::int64_t> in = pixels.values<std::int64_t>();
  const std::int64_t height = stored.shape()[1];
  const std::int64_t width = stored.shape()[2];
  const std::int64_t plane = height * width;
  TensorData mask = TensorData::allocate(shape, DType::i64);
  std::int64_t* out = mask.mutable_values<std::int64_t>().data();
  for (std::int64_t y = 0; y < shape[0]; ++y) {
    for (std::int64_t x = 0; x < shape[1]; ++x) {
      const std::int64_t at = (2 * y + 1) * height / (2 * shape[0]) * width + (2 * x + 1) * width / (2 * shape[1]);
      *out++ = stored.shape()[0] == 3 ? Masks::value_of_colour(in[at], in[plane + at], in[2 * plane + at]) : in[at];
    }
  }
  return mask;
}

}  // namespace

std::optional<Splits> open_mask_folder(const fs::path& folder, const ReadOptions& options) {
  std::array folders = find_splits(folder, options);
  if (has_images_and_masks(folder)) folders = {folder, std::nullopt, std::nullopt};
  const bool are_classes = options.task ? options.task == data::Task::classification : !options.classes.empty();
  if (!has_images_and_masks(folders[0]) || are_classes) return std::nullopt;
  require(options.task == data::Task::segmentation, "{}: it holds images/ and masks/; set {} to segmentation",
          folder.string(), option("task"));

  const std::array pairs{list_pairs(folders[0], options), list_pairs(folders[1], options),
                         list_pairs(folders[2], options)};
  require(!pairs[0].pictures.empty(), "{}: there are no pictures in images/", folders[0]->string());
  Splits splits{.train = {}, .preprocessing = options.preprocessing, .is_slow = true};
  // A crop would leave cells without a class.
  splits.preprocessing.stretches = true;
  splits.preprocessing.crop_share = 1;
  const bool learns_range = !options.is_for_testing && !options.preprocessing.keeps_depth;
  const Shape shape =
      survey({&pairs[0].pictures, &pairs[1].pictures, &pairs[2].pictures}, learns_range, splits.preprocessing);
  const auto labelled = [&](const MaskedPictures& split) -> std::optional<data::LabelledSet> {
    if (split.pictures.empty()) return std::nullopt;
    const auto name = [files = split.masks](std::int64_t index) { return files.at(static_cast<std::size_t>(index)); };
    const auto read = [name, cells = shape.from(1)](std::int64_t index) { return read_mask(name(index), cells); };
    const std::uint64_t of_files = picture_samples(split.masks, shape, {})->fingerprint();
    return data::LabelledSet::with_masks(picture_samples(split.pictures, shape, splits.preprocessing),
                                         std::make_shared<const Masks>(std::ssize(split.masks), read, name, of_files));
  };
  splits.train = *labelled(pairs[0]);
  place_splits(splits, labelled(pairs[1]), labelled(pairs[2]));
  splits.notes.push_back(text("pictures and their masks in {}", folder.string()));
  return splits;
}

}  // namespace kiln::detail::vision
