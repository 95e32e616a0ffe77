#pragma once

/// Ready-made models. Layer names match the equivalent PyTorch models, so weights load both ways. Link `kiln::models`.

#include "kiln/models/bert.hpp"
#include "kiln/models/cnn.hpp"
#include "kiln/models/cnn3d.hpp"
#include "kiln/models/gpt2.hpp"
#include "kiln/models/llama.hpp"
#include "kiln/models/lstm.hpp"
#include "kiln/models/mlp.hpp"
#include "kiln/models/mobilenet.hpp"
#include "kiln/models/resnet.hpp"
#include "kiln/models/unet.hpp"
#include "kiln/models/vit.hpp"
