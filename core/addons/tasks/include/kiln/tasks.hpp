#pragma once

/// Training, scoring and predicting with any model of the registry, on data in files. Link `kiln::tasks`.

#include "kiln/pretrained.hpp"
#include "kiln/tasks/benchmark.hpp"
#include "kiln/tasks/evaluate.hpp"
#include "kiln/tasks/predict.hpp"
#include "kiln/tasks/train.hpp"
