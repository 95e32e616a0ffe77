#pragma once

#include "kiln/pretrained/files.hpp"

namespace kiln::detail {

enum class Pooling : std::uint8_t { cls, max, mean, mean_sqrt_len_tokens, lasttoken };
constexpr auto names_of(Pooling) { return names("cls", "max", "mean", "mean_sqrt_len_tokens", "lasttoken"); }

/// How a text becomes one vector, as the files of sentence-transformers say.
struct SentenceSettings {
  std::int64_t max_length = INT64_MAX;
  /// Goes before each text.
  std::string prompt = {};
  /// The results of several are joined.
  std::vector<Pooling> poolings = {Pooling::mean};
  bool normalizes = false;
  /// `truncate_dim`. A vector is cut after it has been normalised.
  std::int64_t max_width = INT64_MAX;

  static SentenceSettings read(const pretrained::Files& files, const kiln::text::Tokenizer& tokenizer);

  /// The vector for one text's f32 hidden states [T, width].
  TensorData pooled(const TensorData& hidden) const;
};

}  // namespace kiln::detail
