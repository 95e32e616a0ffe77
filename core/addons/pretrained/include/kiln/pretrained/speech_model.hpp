#pragma once

#include "kiln/pretrained/any_model.hpp"

namespace kiln::pretrained {

/// A stretch of speech.
struct Segment {
  double start;      ///< In seconds from the start of the sound.
  double end;        ///< The same for its end.
  std::string text;  ///< What is said, with any space that parts it from the segment before.
};

/// The options of `SpeechModel::transcribe`.
struct TranscribeOptions {
  /// The language that is spoken, as "de" or "German". By default it is detected in the first 30 seconds with speech.
  std::optional<std::string> language = {};
  /// Whether to write English, whatever is spoken.
  bool translate = false;
  /// Whether even a short sound is split into timed segments. One that is longer than the model's 30 seconds always is.
  bool timestamps = false;
  /// Gets each segment as soon as it is known.
  std::function<void(const Segment&)> on_segment = {};
};

/// What `SpeechModel::transcribe` returns.
struct Transcript {
  std::string text = {};               ///< All that is said.
  std::string language = {};           ///< Its code, such as "en". It is empty if there was no speech to detect it in.
  std::vector<Segment> segments = {};  ///< The same text in pieces.
};

/// A Whisper model with its tokenizer and its spectrograms. It needs a build with `kiln::audio`. Several threads may
/// use one at once.
class SpeechModel {
 public:
  /// Loads the model of `source`, which is what `Files` takes, onto backend `B`. `{.quantize = true}` makes it int8.
  template <Backend B>
  static SpeechModel open(const std::string& source, const nn::LoadOptions& options = {}) {
    return SpeechModel(AnyModel::open<B>(source, options));
  }

  /// Takes the tokenizer and the settings from the files that `model` was loaded from.
  explicit SpeechModel(const AnyModel& model);

  /// Transcribes a file that `audio::Reader` takes. It is read piece by piece, so it may have any length.
  Transcript transcribe(const std::string& path, const TranscribeOptions& options = {}) const;
  /// The same for one channel of `samples`, with 1 for full scale.
  Transcript transcribe(std::span<const float> samples, std::int64_t sample_rate,
                        const TranscribeOptions& options = {}) const;

 private:
  struct Parts;
  class Transcription;

  std::shared_ptr<const Parts> parts_;
};

}  // namespace kiln::pretrained
