#pragma once

/// Layers, and the functions that work on any model.

#include "kiln/nn/activation.hpp"
#include "kiln/nn/attention.hpp"
#include "kiln/nn/conv.hpp"
#include "kiln/nn/convert.hpp"
#include "kiln/nn/init.hpp"
#include "kiln/nn/linear.hpp"
#include "kiln/nn/lora.hpp"
#include "kiln/nn/module.hpp"
#include "kiln/nn/norm.hpp"
#include "kiln/nn/pool.hpp"
#include "kiln/nn/quantize.hpp"
#include "kiln/nn/recurrent.hpp"
#include "kiln/nn/sequential.hpp"
#include "kiln/nn/summary.hpp"
#include "kiln/nn/together.hpp"
#include "kiln/nn/transformer.hpp"
