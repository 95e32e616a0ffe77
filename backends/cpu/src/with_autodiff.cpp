#include "kiln/autodiff/instantiate.hpp"
#include "kiln/cpu.hpp"

template struct kiln::detail::autodiff::Instantiation<kiln::Cpu>;
