#pragma once

#include <cstdint>
#include <vector>

#include "kiln/base/json.hpp"

namespace kiln::detail::tokenizer {

/// The special tokens that go around a single text.
struct PostProcessor {
  std::vector<std::int64_t> before;
  std::vector<std::int64_t> after;
};

PostProcessor read_post_processor(const Json& file, std::int64_t vocabulary_size);

}  // namespace kiln::detail::tokenizer
