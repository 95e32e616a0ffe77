#pragma once

/// `torch.distributions`, for policies and variational autoencoders. Parameters broadcast. `sample(2, 3)` puts axes of
/// these sizes before theirs, and `rsample` does so with gradients.

#include "kiln/distributions/beta.hpp"
#include "kiln/distributions/discrete.hpp"
#include "kiln/distributions/multivariate_normal.hpp"
#include "kiln/distributions/normal.hpp"
