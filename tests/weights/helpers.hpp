#pragma once

#include <fmt/format.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cstdlib>
#include <filesystem>

#include "kiln/base/error.hpp"
#include "kiln/base/random.hpp"
#include "kiln/io/file.hpp"

/// These tests link no backend, which support.hpp needs.
namespace kiln::test::weights {

using Names = std::vector<std::string>;

inline auto says(const std::string& words) { return Catch::Matchers::ContainsSubstring(words); }

/// A folder that is deleted when the test ends.
class Folder {
 public:
  Folder() { REQUIRE(mkdtemp(path_.data()) != nullptr); }
  ~Folder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;

  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_ = std::filesystem::temp_directory_path() / "kiln-XXXXXX";
};

}  // namespace kiln::test::weights
