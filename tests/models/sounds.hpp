#pragma once

#include <sndfile.h>

#include "kiln/audio.hpp"
#include "support.hpp"

namespace kiln::test {

/// The channels of each frame follow each other in `samples`.
inline std::string write_sound(const std::string& path, const Floats& samples, int rate, int channels,
                               int format = SF_FORMAT_WAV | SF_FORMAT_FLOAT) {
  SF_INFO info{.frames = 0, .samplerate = rate, .channels = channels, .format = format, .sections = 0, .seekable = 0};
  SNDFILE* file = sf_open(path.c_str(), SFM_WRITE, &info);
  REQUIRE(file != nullptr);
  sf_write_float(file, samples.data(), std::ssize(samples));
  sf_close(file);
  return path;
}

}  // namespace kiln::test
