#pragma once

#include "kiln/audio/spectrogram.hpp"
#include "kiln/pretrained/files.hpp"

namespace kiln::detail {

/// What Whisper's files say of its input, and of the tokens that steer it.
struct SpeechSettings {
  /// `generation` is the content of generation_config.json.
  SpeechSettings(const pretrained::Files& files, const Json& config, const Json& generation);

  /// The code of a language that is given by its code or by its English name. Throws if the model lacks it.
  std::string code_of(const std::string& language) const;

  audio::SpectrogramOptions spectrogram;
  /// The samples that the model hears at once.
  std::int64_t window = 0;

  /// The token of each language, by its code. It is empty for a model that only knows English.
  std::map<std::string, std::int64_t> languages;
  /// The language that the files fix, as those of fine-tuned models do.
  std::optional<std::string> language;
  /// Whether they ask for English.
  bool translates = false;
  std::int64_t transcribe_token = 0;
  std::int64_t translate_token = 0;
  std::int64_t no_timestamps_token = 0;
  /// The latest that the first segment of a window may start, in timestamps.
  std::optional<std::int64_t> latest_first_timestamp;
  bool always_has_timestamps = false;
  /// In one window.
  std::int64_t max_tokens = INT64_MAX;
  /// A window is taken for noise if the model gives "no speech" a probability above the first, and its tokens have a
  /// mean log-probability below the second. The defaults are those of Whisper's paper.
  double no_speech_threshold = 0.6;
  double logprob_threshold = -1;

  // Every Whisper's vocabulary has these next to that token.
  std::int64_t no_speech_token() const { return no_timestamps_token - 1; }
  std::int64_t first_timestamp_token() const { return no_timestamps_token + 1; }
  /// A timestamp counts the encoder's positions, each of which has two frames.
  std::int64_t samples_per_timestamp() const { return 2 * spectrogram.hop_length; }

 private:
  void read_features(const Json& json, const Json& config);
  void read_tokens(const Json& json, std::int64_t vocabulary);
  void read_prompt(const Json& json);
  void read_search(const Json& json);
};

}  // namespace kiln::detail
