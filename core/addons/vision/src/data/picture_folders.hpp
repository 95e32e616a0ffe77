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

/// The pictures at any depth, in sorted order.
Listing pictures_below(const fs::path& folder, const ReadOptions& options);

}  // namespace kiln::detail::vision
