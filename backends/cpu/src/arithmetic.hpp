#pragma once

#include <cstdint>

namespace kiln::detail::cpu {

/// What the products of f32 arrays are computed in. In bf16 the operands are rounded, and the sums are f32.
enum class Arithmetic : std::uint8_t { f32, bf16 };

/// f32, or within a `Bf16Scope` bf16 if that is faster here. A kernel asks when its op is called, since the
/// work may be done later or on other threads.
Arithmetic requested_arithmetic();

/// Whether products in bf16 run on AMX.
bool uses_amx();

/// Linux lets a process use AMX only after it has asked, since its signal handlers then need larger stacks.
bool request_amx_permission();

}  // namespace kiln::detail::cpu
