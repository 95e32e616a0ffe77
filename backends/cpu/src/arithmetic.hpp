#pragma once

#include <cstdint>

namespace kiln::detail::cpu {

/// Whether the build has oneDNN. Without it, the functions of `onednn` are only declared.
inline constexpr bool has_onednn = KILN_WITH_ONEDNN;

/// What the products of f32 arrays are computed in. In bf16 the operands are rounded, and the sums are f32.
enum class Arithmetic : std::uint8_t { f32, bf16, onednn_bf16 };

/// f32, or within a `Bf16Scope` whatever is fastest on this processor. A kernel asks when its op is called, since the
/// work may be done later or on other threads.
Arithmetic requested_arithmetic();

}  // namespace kiln::detail::cpu
