#pragma once

#include "backend.hpp"
#include "kiln/graph/plans.hpp"

namespace kiln::detail::realtime {

/// May add the steps of an op itself. It returns no results to leave that to `Preparing`.
using SpecialSteps = std::function<std::vector<Place>(const graph::AnyOp& op, const std::vector<Place>& operands)>;

/// The model's simplified trace, with its constants on `Cpu`. Throws `Untraceable` if it has none.
Trace trace_on_cpu(const Plans::Tracer& tracer);
/// Adds the steps of `trace` to those of its `inputs`, and returns its outputs.
std::vector<Place> add_steps(const Trace& trace, std::vector<Place> inputs, const SpecialSteps& special = {});

}  // namespace kiln::detail::realtime
