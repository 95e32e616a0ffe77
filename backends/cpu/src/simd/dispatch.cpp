// Highway compiles this file again for each target, and with it the loops in the "-inl" headers.

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>

#include "kiln/base/elements.hpp"
#include "kiln/cpu.hpp"
#include "simd/kernels.hpp"

// Arrays of vectors rule out the targets whose vector size is not known. The others add nothing for floats.
#define HWY_DISABLED_TARGETS \
  (HWY_ALL_SVE | HWY_RVV | HWY_SSSE3 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2)
#define HWY_DISABLE_PCLMUL_AES
#ifdef __x86_64__
#include <cpuid.h>
#else
#define HWY_COMPILE_ONLY_STATIC
#endif
// Its assertions are all that would need its library.
#define HWY_IS_DEBUG_BUILD 0
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/dispatch.cpp"
// clang-format off
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
#include "simd/vector-inl.hpp"
#include "simd/elementwise-inl.hpp"
#include "simd/transpose-inl.hpp"
#include "simd/activation-inl.hpp"
#include "simd/loss-inl.hpp"
#include "simd/softmax-inl.hpp"
#include "simd/attention-inl.hpp"
#include "simd/row_norm-inl.hpp"
#include "simd/cell-inl.hpp"
#include "simd/channels-inl.hpp"
#include "simd/depthwise-inl.hpp"
#include "simd/product-inl.hpp"
#include "simd/dots-inl.hpp"
#include "simd/bf16-inl.hpp"
#include "simd/amx-inl.hpp"
#include "simd/int8-inl.hpp"
#include "simd/integer-inl.hpp"
#include "simd/int4-inl.hpp"
#include "simd/winograd-inl.hpp"
// clang-format on

namespace kiln::detail::cpu::HWY_NAMESPACE {

SimdKernels kernel_table() {
  SimdKernels table{.target = hwy::TargetName(HWY_TARGET),
                    .lanes = lanes,
                    .panel_width = Index{panel_vectors} * lanes,
                    .unary = unary,
                    .binary = binary,
                    .add_scaled = add_scaled,
                    .activate = activate,
                    .activate_backward = activate_backward,
                    .point_loss = point_loss,
                    .point_slope = point_slope,
                    .sum = sum,
                    .extreme = extreme,
                    .softmax = softmax,
                    .softmax_backward = softmax_backward,
                    .adam = adam,
                    .transpose = transpose,
                    .attention_softmax = attention_softmax,
                    .attention_softmax_backward = attention_softmax_backward,
                    .rotate = rotate,
                    .row_norm = row_norm,
                    .row_norm_backward = row_norm_backward,
                    .cell = cell,
                    .cell_backward = cell_backward,
                    .finish = finish_pixels,
                    .channel_sums = channel_sums,
                    .norm_backward = norm_backward,
                    .max_pool = max_pool,
                    .max_unpool = max_unpool,
                    .depthwise = depthwise,
                    .depthwise_weight_gradient = depthwise_weight_gradient,
                    .pack_rows = pack_rows,
                    .product_f32 = product<float>,
                    .product_f64 = product<double>,
                    .dot_products = dot_products,
                    .to_bf16 = to_bf16,
                    .transform_input = transform_input,
                    .transform_gradient = transform_gradient,
                    .transform_output = transform_output,
                    .transform_weight = transform_weight,
                    .transform_weight_gradient = transform_weight_gradient};
  add_bf16_kernels(table);
  add_amx_kernels(table);
  add_integer_kernels(table);
  return table;
}

}  // namespace kiln::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln {
namespace detail::cpu {
namespace {

/// The tables that this processor can run, the best first.
std::vector<SimdKernels> usable_kernels() {
  std::vector<SimdKernels> usable;
#if HWY_ARCH_X86_64
  const auto add = [&](SimdKernels (*table)(), bool is_supported) {
    if (table != nullptr && is_supported) usable.push_back(table());
  };
  __builtin_cpu_init();  // a static object may compute before the compiler's runtime has done this
  add(HWY_CHOOSE_AVX3(kernel_table), __builtin_cpu_supports("x86-64-v4") != 0);
  add(HWY_CHOOSE_AVX2(kernel_table), __builtin_cpu_supports("x86-64-v3") != 0);
  add(HWY_CHOOSE_SSE4(kernel_table), __builtin_cpu_supports("x86-64-v2") != 0);
#endif
  usable.push_back(HWY_STATIC_DISPATCH(kernel_table)());
  return usable;
}

}  // namespace

const SimdKernels& simd() {
  static const SimdKernels chosen = [] {
    const char* wanted = std::getenv("KILN_CPU_TARGET");
    std::string choices;
    for (const SimdKernels& kernels : usable_kernels()) {
      if (wanted == nullptr || kernels.target == wanted) return kernels;
      choices += text(" {}", kernels.target);
    }
    fail("KILN_CPU_TARGET is '{}', but this processor has only{}", wanted, choices);
  }();
  return chosen;
}

}  // namespace detail::cpu

std::string_view Cpu::simd_target() { return detail::cpu::simd().target; }

}  // namespace kiln
#endif
