#include "kiln/ops/runner.hpp"

#include "kiln/cpu.hpp"

template const kiln::detail::Runner& kiln::detail::runner_of<kiln::Cpu>();
