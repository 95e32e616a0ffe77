#pragma once

/// Graphs: describe, build, capture, save, inspect and run.

#include "kiln/graph/builders.hpp"
#include "kiln/graph/capture.hpp"
#include "kiln/graph/execute.hpp"
#include "kiln/graph/file.hpp"
#include "kiln/graph/inspect.hpp"
