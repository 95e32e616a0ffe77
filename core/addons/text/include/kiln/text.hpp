#pragma once

#include "kiln/text/sampler.hpp"
#include "kiln/text/texts.hpp"
#include "kiln/text/tokenizer.hpp"
