#pragma once

#include <optional>
#include <string>

#include "kiln/audio/resample.hpp"

namespace kiln::audio {

/// Reads a sound file piece by piece, as the mean of its channels, with 1 for full scale. It takes what libsndfile
/// does: WAV, FLAC, MP3, Ogg Vorbis, Opus, AIFF and more. Its errors name the file.
class Reader {
 public:
  /// Opens the file, to be resampled if a `sample_rate` is given.
  explicit Reader(std::string path, std::optional<std::int64_t> sample_rate = {});
  Reader(Reader&& other) noexcept;
  Reader& operator=(Reader&& other) noexcept;
  ~Reader();

  /// That of the samples that `read` gives, in hertz.
  std::int64_t sample_rate() const { return sample_rate_; }
  /// The next `count` samples, or fewer at the end. Throws if the file is damaged, or has no samples at all.
  std::vector<float> read(std::size_t count = SIZE_MAX);

 private:
  class File;

  std::string path_;
  std::unique_ptr<File> file_;
  std::int64_t sample_rate_;
  Resampler resampler_;
  std::vector<float> unread_;
  bool has_ended_ = false;
};

/// All samples of a file at `sample_rate`, like `librosa.load(path, sr=sample_rate)`.
std::vector<float> read(const std::string& path, std::int64_t sample_rate);

}  // namespace kiln::audio
