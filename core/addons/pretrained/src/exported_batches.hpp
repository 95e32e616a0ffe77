#pragma once

#include "kiln/pretrained/any_model.hpp"

namespace kiln::detail {

/// The first output of an exported model, for a batch that is fitted to what its one input declares.
Value<Dynamic> exported_output(const pretrained::AnyModel& model, TensorData batch);

}  // namespace kiln::detail
