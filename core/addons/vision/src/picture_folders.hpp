#pragma once

#include "sources.hpp"

/// Finds the pictures, classes and splits in a folder.
namespace kiln::detail::vision {

struct Listing {
  std::vector<std::string> files;
  /// The class of each file.
  std::vector<std::string> classes;
  std::int64_t passed_over = 0;
};

struct PictureFolder {
  /// Where the splits or the classes are, which may be below the folder that was given.
  fs::path root;
  Listing train = {};
  Listing validation = {};
  Listing test = {};
  std::vector<std::string> notes = {};
};

PictureFolder list_picture_folder(const fs::path& folder, const ReadOptions& options);

/// The folders of the training, validation and test splits, as far as `folder` has them.
std::array<std::optional<fs::path>, 3> find_splits(const fs::path& folder, const ReadOptions& options);

/// Reads every header, so that a file which is no picture is found before training. With `learns_range`, the first
/// list decides the scale of deep pictures. Returns the shape of a sample.
Shape survey(const std::vector<const std::vector<std::string>*>& lists, bool learns_range,
             data::Preprocessing& preprocessing);
/// Each is decoded when it is asked for.
std::shared_ptr<const data::Samples> picture_samples(std::vector<std::string> files, const Shape& shape,
                                                     data::Preprocessing preprocessing);

/// The pictures at any depth, in sorted order.
Listing pictures_below(const fs::path& folder, const ReadOptions& options);

}  // namespace kiln::detail::vision
