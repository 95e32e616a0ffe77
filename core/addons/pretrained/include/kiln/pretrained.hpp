#pragma once

/// Published and trained models, from a folder or from the Hugging Face hub. Link `kiln::pretrained`.

#include "kiln/models.hpp"
#include "kiln/pretrained/add_architecture.hpp"
#include "kiln/pretrained/answered_tokens.hpp"
#include "kiln/pretrained/any_model.hpp"
#include "kiln/pretrained/conversation.hpp"
#include "kiln/pretrained/export.hpp"
#include "kiln/pretrained/run.hpp"
#include "kiln/pretrained/speech_model.hpp"
#include "kiln/pretrained/text_model.hpp"
