#pragma once

/// Tokenizers, generation, and data for training on text. Link `kiln::text`.

#include "kiln/text/chat_template.hpp"
#include "kiln/text/corpus.hpp"
#include "kiln/text/generate.hpp"
#include "kiln/text/instructions.hpp"
#include "kiln/text/labelled_texts.hpp"
#include "kiln/text/objectives.hpp"
#include "kiln/text/sampler.hpp"
#include "kiln/text/texts.hpp"
#include "kiln/text/tokenizer.hpp"
