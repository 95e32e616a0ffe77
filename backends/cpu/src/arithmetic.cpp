#include "arithmetic.hpp"

#include <cstdlib>

#include "kiln/cpu.hpp"
#include "simd/kernels.hpp"

namespace kiln::detail::cpu {
namespace {

thread_local Arithmetic requested = Arithmetic::f32;

/// For measuring and testing, `KILN_CPU_BF16` names the best unit that may be used.
Bf16Unit choose_unit() {
  const char* name = std::getenv("KILN_CPU_BF16");
  const Bf16Unit best =
      name == nullptr ? Bf16Unit::amx : in_context("KILN_CPU_BF16", [&] { return parse_enum<Bf16Unit>(name); });
  if (simd().product_bf16 == nullptr) return Bf16Unit::off;
  if (best != Bf16Unit::amx) return best;
  if (simd().product_amx != nullptr && request_amx_permission()) return Bf16Unit::amx;
  // Intel's vector units multiply bf16 no faster than f32, so rounding would only add work.
  return simd().has_fast_bf16_vectors ? Bf16Unit::avx512 : Bf16Unit::off;
}

}  // namespace

Bf16Unit bf16_unit() {
  static const Bf16Unit chosen = choose_unit();
  return chosen;
}

Bf16Scope::Bf16Scope() { requested = bf16_unit() == Bf16Unit::off ? Arithmetic::f32 : Arithmetic::bf16; }

Bf16Scope::~Bf16Scope() { requested = Arithmetic::f32; }

bool uses_amx() { return bf16_unit() == Bf16Unit::amx; }

Arithmetic requested_arithmetic() { return requested; }

}  // namespace kiln::detail::cpu
