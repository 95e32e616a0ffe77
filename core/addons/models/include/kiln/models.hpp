#pragma once

/// Ready-made models. Layer names match the equivalent PyTorch models, so weights load both ways. Link `kiln::models`.

#include "kiln/models/bart.hpp"
#include "kiln/models/bert.hpp"
#include "kiln/models/cnn.hpp"
#include "kiln/models/cnn3d.hpp"
#include "kiln/models/dinov2.hpp"
#include "kiln/models/distilbert.hpp"
#include "kiln/models/gpt2.hpp"
#include "kiln/models/llama.hpp"
#include "kiln/models/lstm.hpp"
#include "kiln/models/mlp.hpp"
#include "kiln/models/mobilenet.hpp"
#include "kiln/models/modernbert.hpp"
#include "kiln/models/mpnet.hpp"
#include "kiln/models/resnet.hpp"
#include "kiln/models/roberta.hpp"
#include "kiln/models/t5.hpp"
#include "kiln/models/transformers_resnet.hpp"
#include "kiln/models/unet.hpp"
#include "kiln/models/vit.hpp"
#include "kiln/models/whisper.hpp"
