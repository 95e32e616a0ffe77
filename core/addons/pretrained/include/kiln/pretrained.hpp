#pragma once

/// Published models, from a folder as transformers saves it or from the Hugging Face hub. Link `kiln::pretrained`.

#include "kiln/pretrained/config.hpp"
#include "kiln/pretrained/files.hpp"
#include "kiln/pretrained/text_model.hpp"
#include "kiln/pretrained/weights.hpp"
