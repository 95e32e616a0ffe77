#include "kiln/ops/runner.hpp"

#include "kiln/libtorch.hpp"

template const kiln::detail::Runner& kiln::detail::runner_of<kiln::LibTorch>();
