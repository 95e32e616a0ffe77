#pragma once

#include "program.hpp"

namespace kiln::detail::onnx {

/// The steps in an order in which each has its inputs. Throws on a cycle.
std::vector<Step> in_order(std::vector<Step> steps);

}  // namespace kiln::detail::onnx
