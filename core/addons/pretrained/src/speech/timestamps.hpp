#pragma once

#include "speech/speech_settings.hpp"

/// With timestamps, Whisper writes each segment as its start, its text and its end. The times are tokens, which follow
/// all others in the vocabulary.
namespace kiln::detail {

/// Bans what cannot follow the tokens `written` so far in that pattern.
void apply_timestamp_rules(const SpeechSettings& settings, std::int64_t end_token, std::span<float> logits,
                           std::span<const std::int64_t> written);

/// Its times are samples from the start of the window.
struct TimedTokens {
  std::int64_t start;
  std::int64_t end;
  kiln::text::Tokens ids;
};

struct HeardWindow {
  std::vector<TimedTokens> segments;
  /// The samples that those cover. The rest, where the window's edge has cut the speech, must be heard again.
  std::int64_t covered;
};

/// What the tokens `written`, without the end token, say of a window that has this many `samples`.
HeardWindow read_segments(const SpeechSettings& settings, std::span<const std::int64_t> written, std::int64_t samples);

}  // namespace kiln::detail
