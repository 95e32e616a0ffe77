#pragma once

/// Reading sound, resampling it, and its spectrograms. Link `kiln::audio`.

#include "kiln/audio/reader.hpp"
#include "kiln/audio/resample.hpp"
#include "kiln/audio/spectrogram.hpp"
