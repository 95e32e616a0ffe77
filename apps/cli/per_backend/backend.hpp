#pragma once

#include KILN_BACKEND_HEADER
#include "kiln/autocast.hpp"

namespace kiln::cli {

/// The backend that this file is compiled for. --precision sets its dtype, so no model is compiled twice.
using Base = Autocast<KILN_BACKEND>;

}  // namespace kiln::cli

// In run_graph.cpp.
template <>
inline constexpr bool kiln::detail::has_compiled_autodiff<kiln::cli::Base> = true;
