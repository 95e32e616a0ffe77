#pragma once

/// Tensors and every function on them.

#include "kiln/tensor/activation.hpp"
#include "kiln/tensor/arrange.hpp"
#include "kiln/tensor/attention.hpp"
#include "kiln/tensor/conv.hpp"
#include "kiln/tensor/creation.hpp"
#include "kiln/tensor/einsum.hpp"
#include "kiln/tensor/elementwise.hpp"
#include "kiln/tensor/gradients.hpp"
#include "kiln/tensor/index.hpp"
#include "kiln/tensor/linalg.hpp"
#include "kiln/tensor/lookup.hpp"
#include "kiln/tensor/loss.hpp"
#include "kiln/tensor/math.hpp"
#include "kiln/tensor/matmul.hpp"
#include "kiln/tensor/memory.hpp"
#include "kiln/tensor/norm.hpp"
#include "kiln/tensor/pool.hpp"
#include "kiln/tensor/reduce.hpp"
#include "kiln/tensor/sampling.hpp"
#include "kiln/tensor/view.hpp"
