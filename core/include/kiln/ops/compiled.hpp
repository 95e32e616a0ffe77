#pragma once

/// What a backend's library may have compiled, so that a user's program need not.
namespace kiln::detail {

struct Runner;

/// The kernels of `B`, as `AnyBackend` calls them. This instantiates every op. <kiln/ops/runner.hpp> defines it.
template <class B>
const Runner& runner_of();

/// Whether a library has the ops of `Autodiff<B>` compiled, by <kiln/autodiff/instantiate.hpp>.
template <class B>
inline constexpr bool has_compiled_autodiff = false;

}  // namespace kiln::detail
