#pragma once

#include <ATen/Parallel.h>
#include <ATen/TensorOperators.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/Tensor.h>

#include "kiln/libtorch.hpp"
#include "onednn/team.hpp"

/// What all kernels share: conversions, error handling, layout and the test for reusing an operand.
namespace kiln::detail::libtorch {

struct Access {
  /// With the dtype that the handle stands for.
  static at::Tensor take(Handle x);
  static Handle wrap(at::Tensor x);
  static const c10::TensorImpl& impl(const Handle& x);
  static Width width(const Handle& x) { return x.width_; }
  static Handle with_width(Handle x, Width width) {
    x.width_ = width;
    return x;
  }
};

at::ScalarType to_aten(DType dtype);
at::Device to_aten(Device device);
at::TensorOptions options_of(const TensorMeta& meta);
TensorMeta meta_of(const c10::TensorImpl& x);

inline TensorMeta meta_of(const at::Tensor& x) { return meta_of(*x.unsafeGetTensorImpl()); }
inline std::vector<std::int64_t> sizes_of(const Shape& shape) { return TchShape::from(shape).dims; }
inline at::IntArrayRef list_of(const Dims& dims) { return {dims.begin(), dims.size()}; }
inline at::Scalar to_aten(Scalar number) {
  return number.is_integer() ? at::Scalar(number.integer()) : at::Scalar(number.real());
}

/// Turns the exception in flight into an `Error` without LibTorch's stack trace.
[[noreturn]] void rethrow_as_error(std::string_view op);

inline Handle wrap_result(at::Tensor x) { return Access::wrap(std::move(x)); }

inline Handles wrap_result(std::vector<at::Tensor> list) { return map_operand(Access::wrap, std::move(list)); }

template <class... T>
auto wrap_result(std::tuple<T...> all) {
  return std::apply([](T&... x) { return std::array{wrap_result(std::move(x))...}; }, all);
}

/// Calls `work` with an `at::Tensor` for each handle, below LibTorch's autograd, and wraps the tensor, list or tuple
/// that it returns.
template <class Work, class... Operands>
auto kernel(std::string_view op, const Work& work, Operands&... operands) {
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  // ATen calls oneDNN for more than convs. `get_num_threads` also triggers ATen's lazy thread setup, which would
  // otherwise override the team's count later.
  const onednn::GuaranteedTeam team(at::get_num_threads());
  try {
    return wrap_result(work(map_operand(Access::take, std::move(operands))...));
  } catch (const std::exception&) {
    rethrow_as_error(op);
  }
}

/// Whether a kernel may write over `x`: nothing else sees its storage, which is LibTorch's own, and no two of its
/// elements share memory. If so, what was kept of its values, such as a packed copy, is dropped.
bool is_reusable(const at::Tensor& x);

/// `x` if it is reusable, else a copy.
at::Tensor writable(at::Tensor x);

inline bool has_16_bits(const Handle& x) { return is_half_width(LibTorch::meta(x).dtype); }

/// Runs `op` on 16-bit floats in f32. Many of ATen's kernels accumulate in their operands' dtype, in which a long sum
/// loses its small terms or overflows.
template <class O, class... Rest>
Handle in_f32(const O& op, const Handle& x, const Rest&... rest) {
  const auto wide = [](const Handle& operand) -> Handle {
    if (!has_16_bits(operand)) return operand;
    return Value<LibTorch>(operand).widened();
  };
  return Value<LibTorch>(LibTorch::run(op, wide(x), wide(rest)...)).cast(LibTorch::meta(x).dtype);
}

/// Channels-last strides, also for 1-D and for sizes of 1, where ATen's memory formats are missing or ambiguous.
Dims channels_last_strides(at::IntArrayRef sizes);
at::Tensor empty_channels_last(at::IntArrayRef sizes, const at::TensorOptions& options);
at::Tensor channels_last(at::Tensor x);

/// `x` with `strides`, which are dense. It is copied only if its own strides differ.
at::Tensor with_strides(at::Tensor x, at::IntArrayRef strides);

/// `x` with the strides of a new tensor. `contiguous()` ignores those of axes of size 1, but ATen picks kernels by
/// them.
inline at::Tensor row_major(at::Tensor x) {
  const Dims strides = meta_of(x).shape.strides();
  return with_strides(std::move(x), list_of(strides));
}

/// ATen's 1-D ops have no channels-last kernels, so [N, C, L] runs as [N, C, 1, L].
inline at::Tensor lifted(at::Tensor x) { return x.dim() == 3 ? x.unsqueeze(2) : std::move(x); }

inline std::vector<std::int64_t> lifted_sizes(const Shape& shape) {
  return sizes_of(shape.rank() == 3 ? shape.before(2) + Shape{1} + shape.from(2) : shape);
}

template <std::size_t Axes>
at::Tensor lowered(at::Tensor x) {
  return Axes == 1 ? x.squeeze(2) : std::move(x);
}

}  // namespace kiln::detail::libtorch
