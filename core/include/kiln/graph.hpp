#pragma once

/// Graphs: describe, build, capture, save, inspect, run and compile.

#include "kiln/graph/builders.hpp"
#include "kiln/graph/capture.hpp"
#include "kiln/graph/compile.hpp"
#include "kiln/graph/execute.hpp"
#include "kiln/graph/file.hpp"
#include "kiln/graph/inspect.hpp"
