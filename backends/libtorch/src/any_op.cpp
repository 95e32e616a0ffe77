#include "kiln/graph/execute.hpp"
#include "kiln/libtorch.hpp"

namespace kiln {

template std::vector<LibTorch::Primitive> detail::run_any_op<LibTorch>(const graph::AnyOp&,
                                                                       std::span<LibTorch::Primitive>, Device);

}  // namespace kiln
