#pragma once

#include "fusion.hpp"

/// Elementwise ops that follow each other make one recipe, a chain. Its head is an epilogue, which the conv or linear
/// layer before it applies in its registers. Any further steps run on one piece after the other.
namespace kiln::detail::cpu {

/// Starts a chain with a norm's scale and shift, for `x` [N, C, ...].
Handle defer_epilogue(Handle x, Epilogue epilogue);

/// The host that would compute `x`, and the epilogue that it would apply. The host is null if there is none, if that
/// is not all, or if another handle needs its result.
std::pair<std::shared_ptr<const EpilogueHost>, Epilogue> host_of(const Handle& x);

/// These return `nullopt`, if a chain would gain nothing. The operands then stay valid, but may have been materialized.
std::optional<Handle> chain_unary(UnaryKind kind, Handle& x);
std::optional<Handle> chain_binary(BinaryKind kind, Handle& a, Handle& b);
std::optional<Handle> chain_activation(const Nonlinearity& function, Handle& x);
/// For a clamp, `x` may be the output.
std::optional<Handle> chain_activation_backward(const Nonlinearity& function, Handle& x, Handle& grad);

}  // namespace kiln::detail::cpu
