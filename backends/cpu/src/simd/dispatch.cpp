// Highway compiles this file again for each target, and with it the loops in the "-inl" headers.

#include <cmath>
#include <cstdlib>

#include "kiln/cpu.hpp"
#include "simd/kernels.hpp"

// Arrays of vectors rule out the targets whose vector size is not known. The others add nothing for floats.
#define HWY_DISABLED_TARGETS \
  (HWY_ALL_SVE | HWY_RVV | HWY_SSSE3 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2)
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
#include "simd/softmax-inl.hpp"
#include "simd/attention-inl.hpp"
#include "simd/row_norm-inl.hpp"
#include "simd/cell-inl.hpp"
#include "simd/channels-inl.hpp"
#include "simd/depthwise-inl.hpp"
#include "simd/product-inl.hpp"
#include "simd/winograd-inl.hpp"
// clang-format on

namespace kiln::detail::cpu::HWY_NAMESPACE {

const SimdKernels* kernel_table() {
  static const SimdKernels table{.target = hwy::TargetName(HWY_TARGET),
                                 .lanes = lanes,
                                 .panel_width = Index{panel_vectors} * lanes,
                                 .unary = unary,
                                 .binary = binary,
                                 .add_scaled = add_scaled,
                                 .activate = activate,
                                 .activate_backward = activate_backward,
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
                                 .transform_input = transform_input,
                                 .transform_gradient = transform_gradient,
                                 .transform_output = transform_output,
                                 .transform_weight = transform_weight,
                                 .transform_weight_gradient = transform_weight_gradient};
  return &table;
}

}  // namespace kiln::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln {
namespace detail::cpu {
namespace {

void limit_to_target(std::string_view wanted) {
  std::string choices;
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    if (hwy::TargetName(target) == wanted) return hwy::DisableTargets(target - 1);  // better targets have lower bits
    choices += text(" {}", hwy::TargetName(target));
  }
  fail("KILN_CPU_TARGET is '{}', but this processor has only{}", wanted, std::string_view(choices));
}

}  // namespace

HWY_EXPORT(kernel_table);

const SimdKernels& simd() {
  static const SimdKernels* const chosen = [] {
    if (const char* wanted = std::getenv("KILN_CPU_TARGET")) limit_to_target(wanted);
    return HWY_DYNAMIC_DISPATCH(kernel_table)();
  }();
  return *chosen;
}

}  // namespace detail::cpu

std::string_view Cpu::simd_target() { return detail::cpu::simd().target; }

}  // namespace kiln
#endif
