#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/base/json.hpp"

namespace kiln::detail::tokenizer {

/// Cleans text before it is split, by lower-casing it, for example.
class Normalizer {
 public:
  Normalizer() = default;
  explicit Normalizer(const Json& file);

  bool is_identity() const { return steps_.empty(); }
  std::string normalize(std::string_view text) const;

 private:
  using Step = std::function<std::string(std::string_view)>;

  void add(const std::string& type, const Json& component);
  void add_bert(const Json& component);

  std::vector<Step> steps_;
};

}  // namespace kiln::detail::tokenizer
