#pragma once

/// Runs, differentiates and trains the programs that `torch.export.save` writes.

#include "kiln/pt2/model.hpp"
