#pragma once

/// Data sets, the loader and transforms. <kiln/data/vision.hpp> opens files of pictures and volumes.

#include "kiln/data/dataset.hpp"
#include "kiln/data/loader.hpp"
#include "kiln/data/transform.hpp"
