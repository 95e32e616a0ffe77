#pragma once

/// Ready-made models. Their layers and names are those of their PyTorch twins, so weights move both ways. Link
/// `kiln::models`.

#include "kiln/models/cnn.hpp"
#include "kiln/models/cnn3d.hpp"
#include "kiln/models/mlp.hpp"
#include "kiln/models/resnet.hpp"
