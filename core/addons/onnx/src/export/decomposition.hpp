#pragma once

#include "kiln/graph/capture.hpp"

namespace kiln::detail::onnx {

/// For an op that ONNX has no operator for, such as a loss or a backward op: records its decomposition, and returns the
/// results. Nothing if the op is not among those.
std::optional<std::vector<graph::Capture::Primitive>> record_decomposition(
    const graph::AnyOp& op, std::vector<graph::Capture::Primitive> operands);

}  // namespace kiln::detail::onnx
