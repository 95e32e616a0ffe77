#include "kiln/cpu.hpp"
#include "kiln/graph/execute.hpp"

namespace kiln {

template std::vector<Cpu::Primitive> detail::run_any_op<Cpu>(const graph::AnyOp&, std::span<Cpu::Primitive>, Device);

}  // namespace kiln
