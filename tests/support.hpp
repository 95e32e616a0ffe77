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
#include "kiln/base/buffer_pool.hpp"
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

/// While it lives, an access past the end of a new array is a crash.
struct GuardPages {
  GuardPages() { detail::buffer_pool::set_guard_pages(true); }
  ~GuardPages() { detail::buffer_pool::set_guard_pages(false); }
};

/// Random values that bf16 holds, so that rounding them to it changes nothing.
template <std::size_t Rank>
Tensor<Base, Rank> bf16_noise(const Shape& shape) {
  return Tensor<Base, Rank>::uniform(shape, -1, 1).to(DType::bf16).to(DType::f32);
}

/// Whether `found` is the f64 `expected` but for the errors of sums in f32, and one rounding to bf16.
template <std::size_t Rank>
bool is_rounded_once(const Tensor<Base, Rank>& found, const Tensor<Base, Rank>& expected) {
  const auto allowed = abs(expected) * 0x1p-8 + (1e-4 * item<double>(max(abs(expected))) + 1e-6);
  return all(abs(found.to(DType::f64) - expected) <= allowed).item();
}

/// A folder that is deleted when the test ends.
class Scratch {
 public:
  /// Its name is not ASCII, so that every test that writes a file tries such a path.
  Scratch()
      : path_((std::filesystem::temp_directory_path() / ("kiln-\u00E9\u706B-" + detail::unique_word())).string()) {
    REQUIRE(std::filesystem::create_directory(path_));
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
    return file.string();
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
