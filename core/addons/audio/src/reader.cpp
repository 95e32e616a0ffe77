#include "kiln/audio/reader.hpp"

#include <sndfile.h>

#include <cmath>
#include <filesystem>
#include <mutex>
#include <numeric>
#include <utility>

#include "kiln/base/error.hpp"

namespace kiln::audio {

/// The file at its own rate.
class Reader::File {
 public:
  explicit File(const std::string& path) {
    namespace fs = std::filesystem;
    std::error_code ignored;  // opening the file reports it
    detail::require(!fs::is_directory(path, ignored), "it is a folder, not a sound file");
    const std::uintmax_t size = fs::file_size(path, ignored);
    detail::require(size != 0, "the file is empty");
    // libsndfile keeps the cause of a failed opening in one place for all threads.
    static std::mutex mutex;
    const std::scoped_lock lock(mutex);
    handle_.reset(sf_open(path.c_str(), SFM_READ, &info_));
    detail::require(
        handle_ || sf_error(nullptr) != SF_ERR_UNRECOGNISED_FORMAT,
        "it is not a sound file that Kiln reads, such as WAV, FLAC, MP3 or Ogg; ffmpeg converts M4A and videos");
    detail::require(handle_ != nullptr, "it cannot be opened as a sound file: {}", sf_strerror(nullptr));
    require_all_data(size);
  }

  std::int64_t sample_rate() const { return info_.samplerate; }

  /// Empty at the end.
  std::vector<float> next_block() {
    constexpr sf_count_t block_frames = 4096;
    std::vector<float> frames(static_cast<std::size_t>(block_frames * info_.channels));
    const sf_count_t count = sf_readf_float(handle_.get(), frames.data(), block_frames);
    detail::require(sf_error(handle_.get()) == SF_ERR_NO_ERROR, "it is damaged after {:.2f} s: {}", seconds(),
                    sf_strerror(handle_.get()));
    std::vector<float> mixed;
    for (auto frame = frames.begin(); std::ssize(mixed) < count; frame += info_.channels, ++frames_read_) {
      mixed.push_back(std::accumulate(frame, frame + info_.channels, 0.0F) / static_cast<float>(info_.channels));
      detail::require(std::isfinite(mixed.back()), "the sample at {:.2f} s is {}", seconds(), mixed.back());
    }
    if (count == 0) require_whole();
    return mixed;
  }

 private:
  double seconds() const { return static_cast<double>(frames_read_) / info_.samplerate; }

  /// libsndfile would read what is left of a WAV file that was cut short, and say nothing.
  void require_all_data(std::uintmax_t file_size) const {
    SF_CHUNK_INFO chunk{.id = "data", .id_size = 4, .datalen = 0, .data = nullptr};
    const SF_CHUNK_ITERATOR* found = sf_get_chunk_iterator(handle_.get(), &chunk);
    if (found == nullptr || sf_get_chunk_size(found, &chunk) != SF_ERR_NO_ERROR) return;
    // A program that writes to a pipe does not know the length, and claims at least this much.
    constexpr std::uint32_t unknown_length = 0x7FFF0000;
    detail::require(chunk.datalen <= file_size || chunk.datalen >= unknown_length,
                    "it was cut short: it has {} bytes, but says that its samples take {}", file_size, chunk.datalen);
  }

  void require_whole() const {
    detail::require(frames_read_ > 0, "it has no samples");
    // An MP3's length may be an estimate, and a stream has none.
    const bool is_length_known =
        (info_.format & SF_FORMAT_TYPEMASK) != SF_FORMAT_MPEG && info_.seekable != 0 && info_.frames != SF_COUNT_MAX;
    detail::require(!is_length_known || frames_read_ >= info_.frames,
                    "it ends after {:.2f} s, but says that it has {:.2f} s", seconds(),
                    static_cast<double>(info_.frames) / info_.samplerate);
  }

  SF_INFO info_{};
  std::unique_ptr<SNDFILE, int (*)(SNDFILE*)> handle_{nullptr, sf_close};
  sf_count_t frames_read_ = 0;
};

Reader::Reader(std::string path, std::optional<std::int64_t> sample_rate)
    : path_(std::move(path)),
      file_(detail::in_context(path_, [&] { return std::make_unique<File>(path_); })),
      sample_rate_(sample_rate.value_or(file_->sample_rate())),
      resampler_(detail::in_context(path_, [&] { return Resampler(file_->sample_rate(), sample_rate_); })) {}

Reader::Reader(Reader&& other) noexcept = default;
Reader& Reader::operator=(Reader&& other) noexcept = default;
Reader::~Reader() = default;

std::vector<float> Reader::read(std::size_t count) {
  while (unread_.size() < count && !has_ended_) {
    const std::vector<float> block = detail::in_context(path_, [&] { return file_->next_block(); });
    has_ended_ = block.empty();
    const std::vector<float> resampled = resampler_.push(block, has_ended_);
    unread_.insert(unread_.end(), resampled.begin(), resampled.end());
  }
  if (unread_.size() <= count) return std::exchange(unread_, {});
  const auto end = unread_.begin() + static_cast<std::ptrdiff_t>(count);
  std::vector<float> samples(unread_.begin(), end);
  unread_.erase(unread_.begin(), end);
  return samples;
}

std::vector<float> read(const std::string& path, std::int64_t sample_rate) { return Reader(path, sample_rate).read(); }

}  // namespace kiln::audio
