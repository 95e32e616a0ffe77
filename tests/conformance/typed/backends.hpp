#pragma once

#include <catch2/catch_template_test_macros.hpp>
#include <catch2/matchers/catch_matchers_all.hpp>

#include KILN_BACKEND_HEADER
#include "kiln/autodiff.hpp"
#include "kiln/kiln.hpp"

namespace kiln::conformance {

using Base = KILN_BACKEND;
using Tracking = Autodiff<Base>;
using Backends = std::tuple<Base, Tracking>;

using Floats = std::vector<float>;
using Ints = std::vector<std::int64_t>;
using Bools = std::vector<bool>;
using Catch::Matchers::ContainsSubstring;

inline auto close_to(const Floats& values) { return Catch::Matchers::Approx(values).margin(1e-5); }

}  // namespace kiln::conformance
