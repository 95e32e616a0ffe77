#pragma once

#include <ATen/core/function_schema.h>

#include "aten.hpp"

namespace kiln::detail::libtorch {

/// The arguments in the order of `schema`, with its defaults. Nothing if they do not fit it.
std::optional<std::vector<c10::IValue>> bound_arguments(const c10::FunctionSchema& schema, const AtenList& arguments,
                                                        std::span<const at::Tensor> tensors);

}  // namespace kiln::detail::libtorch
