#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "piece.hpp"

namespace kiln::detail::tokenizer {

/// Splits normalized text into words. No token spans two of them.
class PreTokenizer {
 public:
  /// `is_first` says whether the word starts the whole text.
  using Sink = std::function<void(Piece word, bool is_first)>;
  using Step = std::function<void(Piece text, bool is_first, const Sink& sink)>;

  PreTokenizer() = default;
  PreTokenizer(const Json& file, bool has_normalizer);

  /// Calls `sink` with each word, in order. None is empty.
  void split(Piece text, bool is_first, const Sink& sink) const;

 private:
  void add(bool has_normalizer, const std::string& type, const Json& component);

  std::vector<Step> steps_;
};

}  // namespace kiln::detail::tokenizer
