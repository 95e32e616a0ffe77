#pragma once

/// ONNX models as Kiln modules, and Kiln's models as ONNX. Link `kiln::onnx`.

#include "kiln/onnx/export.hpp"
#include "kiln/onnx/model.hpp"
