#pragma once

/// `Autodiff<B>` with the rules of all of Kiln's ops.

#include "kiln/autodiff/checkpoint.hpp"
#include "kiln/autodiff/decorator.hpp"
#include "kiln/autodiff/gradcheck.hpp"
#include "kiln/autodiff/rules/activation.hpp"
#include "kiln/autodiff/rules/attention.hpp"
#include "kiln/autodiff/rules/conv.hpp"
#include "kiln/autodiff/rules/creation.hpp"
#include "kiln/autodiff/rules/elementwise.hpp"
#include "kiln/autodiff/rules/index.hpp"
#include "kiln/autodiff/rules/loss.hpp"
#include "kiln/autodiff/rules/matmul.hpp"
#include "kiln/autodiff/rules/norm.hpp"
#include "kiln/autodiff/rules/pool.hpp"
#include "kiln/autodiff/rules/recurrence.hpp"
#include "kiln/autodiff/rules/reduce.hpp"
#include "kiln/autodiff/rules/resample.hpp"
#include "kiln/autodiff/rules/rope.hpp"
#include "kiln/autodiff/rules/view.hpp"
#include "kiln/autodiff/shared_batch_norm.hpp"
