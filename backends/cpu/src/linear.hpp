#pragma once

#include "deferred.hpp"
#include "simd/kernels.hpp"

/// A linear layer is deferred, so that a residual add and an activation after it become its product's epilogue.
/// These return `nullopt`, and leave their operands valid, if there is nothing to fuse with.
namespace kiln::detail::cpu {

std::optional<Handle> fuse_add_into_linear(Handle& a, Handle& b);
std::optional<Handle> fuse_activation_into_linear(Handle& x, const Nonlinearity& function);

}  // namespace kiln::detail::cpu
