#include <numbers>

#include "sounds.hpp"

namespace kiln::test {
namespace {

/// One second of it.
Floats tone(double hertz, int rate, double height = 0.5) {
  Floats samples;
  samples.reserve(rate);
  for (int i = 0; i < rate; ++i)
    samples.push_back(static_cast<float>(height * std::sin(2 * std::numbers::pi * hertz * i / rate)));
  return samples;
}

/// Away from the ends, where a filter rings.
float largest_difference(const Floats& a, const Floats& b) {
  REQUIRE(a.size() == b.size());
  float largest = 0;
  for (std::size_t i = 500; i + 500 < a.size(); ++i) largest = std::max(largest, std::abs(a[i] - b[i]));
  return largest;
}

}  // namespace

TEST_CASE("resampling keeps a low tone, and drops one above the new rate's limit", "[audio]") {
  CHECK(largest_difference(audio::resample(tone(440, 44'100), 44'100, 16'000), tone(440, 16'000)) < 1e-3);
  CHECK(largest_difference(audio::resample(tone(440, 8000), 8000, 16'000), tone(440, 16'000)) < 1e-3);
  CHECK(largest_difference(audio::resample(tone(12'000, 48'000), 48'000, 16'000), Floats(16'000)) < 1e-3);
  CHECK_THROWS_WITH(audio::resample(Floats(9), 1, 16'000), says("sample rate is 1 Hz"));
}

TEST_CASE("a sound file reads as the mean of its channels, in any format and in pieces of any size", "[audio]") {
  using Case = std::pair<int, double>;
  const auto [format, tolerance] =
      GENERATE(Case{SF_FORMAT_WAV | SF_FORMAT_PCM_16, 1e-3}, Case{SF_FORMAT_FLAC | SF_FORMAT_PCM_24, 1e-3},
               Case{SF_FORMAT_OGG | SF_FORMAT_VORBIS, 0.05});
  Floats stereo;
  for (const float left : tone(440, 44'100)) stereo.insert(stereo.end(), {left, 0});
  const Scratch scratch;
  const std::string path = write_sound(scratch / "sound", stereo, 44'100, 2, format);
  const Floats whole = audio::read(path, 16'000);
  CHECK(largest_difference(whole, tone(440, 16'000, 0.25)) < tolerance);

  audio::Reader reader(path, 16'000);
  Floats joined;
  for (Floats piece = reader.read(777); !piece.empty(); piece = reader.read(777))
    joined.insert(joined.end(), piece.begin(), piece.end());
  CHECK(joined == whole);
  CHECK(audio::Reader(path).sample_rate() == 44'100);
}

TEST_CASE("a bad sound file is refused by its name", "[audio]") {
  const Scratch scratch;
  const auto halved = [&](const std::string& name, int format) {
    const std::string bytes = io::read_file(write_sound(scratch / name, tone(440, 44'100), 44'100, 1, format));
    return scratch.write(name, bytes.substr(0, bytes.size() / 2));
  };
  const std::vector<std::pair<std::string, std::string>> cases{
      {scratch.write("empty.wav", ""), "empty"},
      {scratch.write("words.wav", std::string(99, 'a')), "not a sound file"},
      {scratch / "missing.wav", "No such file"},
      {write_sound(scratch / "none.wav", {}, 16'000, 1), "no samples"},
      {write_sound(scratch / "nan.wav", {0, NAN}, 16'000, 1), "nan"},
      {write_sound(scratch / "slow.wav", {0, 0}, 2, 1), "2 Hz"},
      {halved("half.wav", SF_FORMAT_WAV | SF_FORMAT_PCM_16), "cut short"},
      {halved("half.flac", SF_FORMAT_FLAC | SF_FORMAT_PCM_16), " s"}};
  for (const auto& [path, words] : cases) CHECK_THROWS_WITH(audio::read(path, 16'000), says(path) && says(words));
}

}  // namespace kiln::test
