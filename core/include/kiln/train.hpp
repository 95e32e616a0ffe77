#pragma once

/// The trainer, with the data sets that feed it.

#include "kiln/data.hpp"
#include "kiln/train/trainer.hpp"
