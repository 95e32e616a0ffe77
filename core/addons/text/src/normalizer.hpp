#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "piece.hpp"

namespace kiln::detail::tokenizer {

/// Cleans text before it is split, by lower-casing it, for example.
class Normalizer {
 public:
  Normalizer() = default;
  explicit Normalizer(const Json& file);

  bool is_identity() const { return steps_.empty(); }
  Rewritten normalize(Piece text) const;

 private:
  using Step = std::function<Rewritten(Piece)>;

  void add(const std::string& type, const Json& component);
  void add_bert(const Json& component);
  void add_rule(CharacterRule rule);
  void add_replacement(Pattern pattern, std::string content);

  std::vector<Step> steps_;
};

}  // namespace kiln::detail::tokenizer
