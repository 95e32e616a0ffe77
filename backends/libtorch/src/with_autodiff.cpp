#include "kiln/autodiff/instantiate.hpp"
#include "kiln/libtorch.hpp"

template struct kiln::detail::autodiff::Instantiation<kiln::LibTorch>;
