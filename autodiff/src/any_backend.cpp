#include "kiln/any_backend.hpp"

#include "kiln/autodiff/instantiate.hpp"

template struct kiln::detail::autodiff::Instantiation<kiln::AnyBackend>;
template const kiln::detail::Runner& kiln::detail::runner_of<kiln::Autodiff<kiln::AnyBackend>>();
