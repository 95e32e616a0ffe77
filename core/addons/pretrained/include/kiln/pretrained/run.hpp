#pragma once

#include "kiln/graph/graph.hpp"
#include "kiln/pretrained/any_model.hpp"

/// `kiln run`: from named tensors on the host to named tensors, with their gradients. Inputs that the model does not
/// take are passed over.
namespace kiln::pretrained {

/// The outputs of `graph`. With `backward`, also "X.grad" for each float input X, seeded by each "Y.grad" in `inputs`
/// for an output Y.
StateDict run(BackendChoice backend, const graph::Graph& graph, const StateDict& inputs, bool backward = false);
/// The same for an exported model, whose parameters count as inputs. A buffer that it changes comes under its own name.
StateDict run(const AnyModel& model, const StateDict& inputs, bool backward = false);

}  // namespace kiln::pretrained
