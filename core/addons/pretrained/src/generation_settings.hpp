#pragma once

#include "kiln/pretrained/files.hpp"
#include "kiln/text/generate.hpp"

namespace kiln::detail {

/// How a model generates where its user does not say: generation_config.json, or without one its config.
class GenerationSettings {
 public:
  /// Throws on a setting that would change the tokens and is not implemented.
  GenerationSettings(const pretrained::Files& files, const Json& config);

  /// What an empty prompt reads as. It may be empty too.
  const kiln::text::Tokens& first_tokens() const { return first_tokens_; }
  /// What the decoder of an encoder-decoder reads first. It is empty if the files do not say.
  const kiln::text::Tokens& decoder_start() const { return decoder_start_; }
  const kiln::text::Tokens& end_tokens() const { return end_tokens_; }
  /// The settings as their file has them.
  const Json& json() const { return json_; }
  /// `options` with these settings for those that it leaves open.
  kiln::text::GenerateOptions completed(kiln::text::GenerateOptions options, std::int64_t prompt_length) const;

 private:
  void complete_sampling(kiln::text::SamplingOptions& options) const;
  void complete_lengths(kiln::text::GenerateOptions& options, std::int64_t prompt_length) const;
  void complete_beams(kiln::text::GenerateOptions& options) const;
  void add_bans(kiln::text::GenerateOptions& options) const;

  std::string file_name_ = "generation_config.json";
  Json json_;
  kiln::text::Tokens first_tokens_;
  kiln::text::Tokens end_tokens_;
  kiln::text::Tokens decoder_start_;
  bool is_of_bytes_;
};

}  // namespace kiln::detail
