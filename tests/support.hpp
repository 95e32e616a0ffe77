#pragma once

#include <fmt/format.h>

#include <catch2/catch_approx.hpp>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_all.hpp>
#include <cstdlib>
#include <filesystem>

#include KILN_BACKEND_HEADER
#include "kiln/autodiff.hpp"
#include "kiln/kiln.hpp"

namespace kiln::test {

using Base = KILN_BACKEND;
using Training = Autodiff<Base>;
using Floats = std::vector<float>;
using Ints = std::vector<std::int64_t>;
using Names = std::vector<std::string>;
using Catch::Approx;

inline auto says(const std::string& words) { return Catch::Matchers::ContainsSubstring(words); }

/// The largest difference, as a share of the largest expected magnitude.
inline double error_of(const TensorData& found, const TensorData& expected) {
  REQUIRE(to_string(found.shape()) == to_string(expected.shape()));
  const auto a = Tensor<Base, 1>::from(found.cast(DType::f64).reshape({found.shape().numel()}));
  const auto b = Tensor<Base, 1>::from(expected.cast(DType::f64).reshape({found.shape().numel()}));
  return item<double>(max(abs(a - b)) / maximum(max(abs(b)), 1e-300));
}

/// A folder that is deleted when the test ends.
class Scratch {
 public:
  Scratch() : path_(std::filesystem::temp_directory_path() / "kiln-XXXXXX") {
    REQUIRE(mkdtemp(path_.data()) != nullptr);
  }
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  /// Makes the folders above it too.
  std::string operator/(const std::string& name) const {
    const std::filesystem::path file = std::filesystem::path(path_) / name;
    std::filesystem::create_directories(file.parent_path());
    return file;
  }

  std::string write(const std::string& name, std::string_view bytes) const {
    io::write_file(*this / name, bytes);
    return *this / name;
  }

 private:
  std::string path_;
};

#ifdef KILN_TEST_FILES
inline std::string test_file(const std::string& name) { return KILN_TEST_FILES "/" + name; }
#endif

}  // namespace kiln::test
