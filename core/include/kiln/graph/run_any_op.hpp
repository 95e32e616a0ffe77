#pragma once

#include <span>
#include <vector>

#include "kiln/ops/op.hpp"

namespace kiln {
namespace graph {
class AnyOp;
}

namespace detail {

/// Checks and runs an op that is known only at run time, and makes constants on `device`. This instantiates every op,
/// so each of Kiln's backends has it compiled in its library. <kiln/graph/execute.hpp> defines it for any other.
template <class B>
std::vector<Primitive<B>> run_any_op(const graph::AnyOp& op, std::span<Primitive<B>> operands, Device device);

}  // namespace detail
}  // namespace kiln
