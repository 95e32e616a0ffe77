// Any of ATen's operators by its name, with LibTorch's own gradient.

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Context.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/view_as_real.h>
#include <ATen/ops/zeros_like.h>
#include <torch/csrc/autograd/autograd.h>

#include <algorithm>

#include "attached.hpp"
#include "kiln/base/random.hpp"
#include "operator_arguments.hpp"
#include "seeded.hpp"

namespace kiln {

using namespace detail::libtorch;

namespace {

using AtenTensors = std::vector<at::Tensor>;

/// The name may come from a stranger's file. So this leaves out what opens a file, what shows memory that was never
/// written, and ATen's inner kernels, which trust their callers to have checked the indices.
bool is_public_operator(std::string_view name) {
  constexpr auto inner_but_checked = names(
      "_cdist_forward", "_pdist_forward", "_fft_r2c", "_fft_c2r", "_fft_c2c", "_linalg_det", "_linalg_slogdet",
      "_linalg_eigh", "_linalg_svd", "_linalg_solve_ex", "_lu_with_info", "_softmax_backward_data",
      "_upsample_bilinear2d_aa", "_upsample_bicubic2d_aa", "_upsample_nearest_exact1d", "_upsample_nearest_exact2d",
      "_upsample_nearest_exact3d", "_scaled_dot_product_flash_attention_for_cpu", "_weight_norm",
      "_weight_norm_interface", "_trilinear", "_standard_gamma", "_sample_dirichlet", "_pack_padded_sequence",
      "_pad_packed_sequence", "__and__", "__or__", "__xor__", "__lshift__", "__rshift__");
  constexpr auto barred_words =
      names("file", "empty", "resize", "strided", "unsafe", "backward", "sparse", "nested", "quantized", "mkldnn",
            "cudnn", "miopen", "fbgemm", "slow_conv", "thnn", "ldl_solve");
  if (name.starts_with('_')) return std::ranges::count(inner_but_checked, name) > 0;
  return name != "set" && std::ranges::none_of(barred_words, [&](auto word) { return name.find(word) != name.npos; });
}

/// Those that `name` may mean, and that change none of their operands. One that takes a number where another takes a
/// tensor comes first.
std::vector<c10::OperatorHandle> overloads_of(std::string_view name) {
  static const auto all = [] {
    std::multimap<std::string, c10::OperatorHandle, std::less<>> by_name;
    for (const c10::OperatorName& each : c10::Dispatcher::singleton().getAllOpNames()) {
      const auto handle = c10::Dispatcher::singleton().findSchema(each);
      if (handle && each.name.starts_with("aten::") && !handle->schema().is_mutable())
        by_name.emplace(each.name.substr(each.name.find("::") + 2), *handle);
    }
    std::erase_if(by_name, [](const auto& entry) { return !is_public_operator(entry.first); });
    return by_name;
  }();
  const std::size_t dot = name.find('.');
  std::vector<c10::OperatorHandle> found;
  for (auto [entry, end] = all.equal_range(name.substr(0, dot)); entry != end; ++entry) {
    const std::string& overload = entry->second.schema().overload_name();
    if (dot == name.npos || name.substr(dot + 1) == (overload.empty() ? "default" : overload))
      found.push_back(entry->second);
  }
  std::ranges::sort(found, {}, [](const c10::OperatorHandle& each) {
    const auto is_tensor = [](const c10::Argument& wanted) { return wanted.type() == c10::TensorType::get(); };
    return std::pair(std::ranges::count_if(each.schema().arguments(), is_tensor), each.schema().overload_name());
  });
  return found;
}

/// In a dtype that Kiln has.
at::Tensor as_plain_tensor(const at::Tensor& y) {
  if (y.is_complex()) return at::view_as_real(y.resolve_conj());
  return y.scalar_type() == at::kChar || y.scalar_type() == at::kShort ? y.to(at::kInt) : y.resolve_neg();
}

void add_result(const c10::IValue& result, AtenTensors& all) {
  if (result.isList()) {
    for (const c10::IValue& item : result.toListRef()) add_result(item, all);
  } else if (result.isScalar()) {
    all.push_back(as_plain_tensor(at::scalar_tensor(result.toScalar(), result.toScalar().type())));
  } else {
    detail::require(result.isTensor(), "its result is no tensor and no number");
    const at::Tensor& y = result.toTensor();
    detail::require(!y.defined() || y.layout() == at::kStrided, "its result is no dense tensor");
    all.push_back(y.defined() ? as_plain_tensor(y) : at::scalar_tensor(0));
  }
}

AtenTensors call_operator(const detail::AtenCall& call, std::span<const at::Tensor> tensors) {
  const std::vector<c10::OperatorHandle> overloads = overloads_of(call.name);
  detail::require(!overloads.empty(), "ATen has no such operator, or it is none that only computes tensors");
  for (const c10::OperatorHandle& handle : overloads) {
    std::optional<std::vector<c10::IValue>> stack = bound_arguments(handle.schema(), call.arguments, tensors);
    if (!stack) continue;
    if (handle.hasTag(at::Tag::nondeterministic_seeded)) {
      std::optional<std::uint64_t>& seed = *call.seed;
      if (!seed) seed = next_generator().state();
      const SeededDraws draws(tensors.empty() ? at::kCPU : tensors[0].device(), *seed);
      handle.callBoxed(*stack);
    } else {
      handle.callBoxed(*stack);
    }
    AtenTensors results;
    for (const c10::IValue& result : *stack) add_result(result, results);
    return results;
  }
  detail::fail("the arguments do not fit {:.400}{}", c10::toString(overloads[0].schema()),
               overloads.size() > 1 ? ", nor any other overload" : "");
}

/// The results of the operator's derivative of this `order`. The last of the `tensors` seeds it.
AtenTensors call_derivative(const detail::AtenCall& call, std::span<const at::Tensor> tensors, std::size_t order) {
  if (order == 0) return call_operator(call, tensors);
  const auto operands = tensors.first(tensors.size() - 1);
  const at::Tensor y = call_derivative(call, operands, order - 1).at(call.derivatives[order - 1]);
  AtenTensors tracked;
  std::ranges::copy_if(operands, std::back_inserter(tracked), &at::Tensor::requires_grad);
  const bool is_differentiated_again = order < call.derivatives.size();
  AtenTensors found(tracked.size());
  if (y.requires_grad())
    found =
        torch::autograd::grad({y}, tracked, {tensors.back()}, is_differentiated_again, is_differentiated_again, true);
  AtenTensors gradients;
  auto next = found.begin();
  for (const at::Tensor& x : operands) {
    const at::Tensor gradient = x.requires_grad() ? *next++ : at::Tensor();
    gradients.push_back(gradient.defined() ? gradient.to_dense() : at::zeros_like(x));
  }
  return gradients;
}

}  // namespace

bool LibTorch::has_aten(std::string_view operator_name) { return !overloads_of(operator_name).empty(); }

Handles LibTorch::call_aten(const detail::AtenCall& call, Handles tensors) {
  const detail::onednn::GuaranteedTeam team(at::get_num_threads());
  const bool needs_autograd = !call.derivatives.empty();
  const at::AutoGradMode mode(needs_autograd);
  return detail::in_context(detail::text("aten.{:.80}", call.name), [&] {
    try {
      AtenTensors given;
      for (Handle& x : tensors) {
        given.push_back(Access::take(std::move(x)).detach());
        drop_attached(given.back());  // or a result might inherit it
        given.back().set_requires_grad(needs_autograd && given.back().is_floating_point());
      }
      Handles results;
      for (const at::Tensor& y : call_derivative(call, given, call.derivatives.size()))
        results.push_back(Access::wrap(y.detach()));
      return results;
    } catch (const std::exception&) {
      rethrow_as_error("LibTorch");
    }
  });
}

}  // namespace kiln
