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

/// `run_any_op`, unless `B` is a decorator that changes few ops, and passes the others on to code that is compiled.
template <class B>
std::vector<Primitive<B>> run_erased(const graph::AnyOp& op, std::span<Primitive<B>> operands, Device device) {
  if constexpr (requires { typename B::AnyOpRunner; })
    return B::AnyOpRunner::run(op, operands, device);
  else
    return run_any_op<B>(op, operands, device);
}

/// Whether a library has the ops of `Autodiff<B>` compiled, by <kiln/autodiff/instantiate.hpp>.
template <class B>
inline constexpr bool has_compiled_autodiff = false;

}  // namespace detail
}  // namespace kiln
