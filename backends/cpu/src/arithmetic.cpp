#include "arithmetic.hpp"

#include <cstdlib>

#include "kiln/cpu.hpp"
#include "onednn/product.hpp"

namespace kiln::detail::cpu {

constexpr auto names_of(Arithmetic) { return names("off", "own", "onednn"); }

namespace {

thread_local Arithmetic requested = Arithmetic::f32;

/// For measuring and testing, `KILN_CPU_BF16` chooses among the kernels that the processor can run.
Arithmetic fastest_arithmetic() {
  if (simd().product_bf16 == nullptr) return Arithmetic::f32;
  const char* name = std::getenv("KILN_CPU_BF16");
  if (name != nullptr) {
    const Arithmetic named = in_context("KILN_CPU_BF16", [&] { return parse_enum<Arithmetic>(name); });
    return named == Arithmetic::onednn_bf16 && !has_onednn ? Arithmetic::bf16 : named;
  }
  if constexpr (has_onednn) {
    // AMX is a matrix unit, which only oneDNN has kernels for.
    if (onednn::has_amx()) return Arithmetic::onednn_bf16;
  }
  return Arithmetic::bf16;
}

}  // namespace

Bf16Scope::Bf16Scope() {
  static const Arithmetic fastest = fastest_arithmetic();
  requested = fastest;
}

Bf16Scope::~Bf16Scope() { requested = Arithmetic::f32; }

Arithmetic requested_arithmetic() { return requested; }

}  // namespace kiln::detail::cpu
