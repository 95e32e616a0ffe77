#pragma once

/// Tensors, layers, optimizers and weights files. Add a backend's header, and <kiln/autodiff.hpp> to train.
/// <kiln/data.hpp>, <kiln/train.hpp> and <kiln/graph.hpp> have the rest.

#include "kiln/debug.hpp"
#include "kiln/distributions.hpp"
#include "kiln/fft.hpp"
#include "kiln/io/npy.hpp"
#include "kiln/io/weights.hpp"
#include "kiln/linalg.hpp"
#include "kiln/nn.hpp"
#include "kiln/optim/clip.hpp"
#include "kiln/optim/lbfgs.hpp"
#include "kiln/optim/loss_scaler.hpp"
#include "kiln/optim/methods.hpp"
#include "kiln/optim/schedule.hpp"
#include "kiln/tensor.hpp"
