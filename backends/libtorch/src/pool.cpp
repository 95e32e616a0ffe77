#include <ATen/ops/_adaptive_avg_pool2d.h>
#include <ATen/ops/_adaptive_avg_pool2d_backward.h>
#include <ATen/ops/_adaptive_avg_pool3d.h>
#include <ATen/ops/_adaptive_avg_pool3d_backward.h>
#include <ATen/ops/adaptive_max_pool2d.h>
#include <ATen/ops/adaptive_max_pool2d_backward.h>
#include <ATen/ops/adaptive_max_pool3d.h>
#include <ATen/ops/adaptive_max_pool3d_backward.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/avg_pool2d.h>
#include <ATen/ops/avg_pool2d_backward.h>
#include <ATen/ops/avg_pool3d.h>
#include <ATen/ops/avg_pool3d_backward.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/max_pool2d_with_indices.h>
#include <ATen/ops/max_pool2d_with_indices_backward.h>
#include <ATen/ops/max_pool3d_with_indices.h>
#include <ATen/ops/max_pool3d_with_indices_backward.h>

#include <algorithm>

#include "narrow.hpp"

namespace kiln::detail::libtorch {
namespace {

/// A pool's window as ATen takes it, in 2 or 3 dimensions.
struct AtenWindow {
  explicit AtenWindow(const Window& given)
      : window(given.lifted_to(2)),
        kernel_size(window.each(&WindowAxis::kernel)),
        stride(window.each(&WindowAxis::stride)),
        padding(window.each(&WindowAxis::before)),
        dilation(window.each(&WindowAxis::dilation)) {}

  /// ATen only pads symmetrically and by at most half the undilated kernel, and its 3-D kernels need an input as large
  /// as the window. Other pools decompose.
  bool fits_aten() const {
    return std::ranges::all_of(window, [&](const WindowAxis& axis) {
      return axis.before == axis.after && axis.before <= axis.kernel / 2 &&
             (window.rank < 3 || axis.input >= axis.kernel);
    });
  }

  Window window;
  Dims kernel_size;
  Dims stride;
  Dims padding;
  Dims dilation;
};

at::Tensor pool_operand(at::Tensor x) { return channels_last(lifted(std::move(x))); }

/// For a backward kernel, which reads only the sizes and the layout of the forward input.
at::Tensor shape_only_input(const TensorMeta& x) { return empty_channels_last(lifted_sizes(x.shape), options_of(x)); }

/// On CUDA, the channels-last kernels of 2-D average pools mishandle padding or run out of shared memory.
at::Tensor average_operand(at::Tensor x) {
  return x.is_cuda() && x.dim() < 5 ? row_major(lifted(std::move(x))) : pool_operand(std::move(x));
}

at::Tensor shape_only_average_input(const TensorMeta& x) {
  const bool is_contiguous = x.device.type == DeviceType::cuda && x.shape.rank() < 5;
  return is_contiguous ? at::empty(lifted_sizes(x.shape), options_of(x)) : shape_only_input(x);
}

/// On CUDA, the channels-last kernel of a 2-D max pool may put an f64 at an odd address, which ends all use of the GPU.
at::Tensor max_operand(at::Tensor x) {
  const bool is_at_risk = x.is_cuda() && x.dim() < 5 && x.scalar_type() == at::kDouble;
  return is_at_risk ? row_major(lifted(std::move(x))) : pool_operand(std::move(x));
}

/// On CUDA, the channels-last kernel gives index 0 for a window of -inf, so indices are raised to their window's first.
void keep_within_windows(const at::Tensor& indices, const Window& window) {
  const auto first_cells = [&](const WindowAxis& axis) {
    const at::Tensor start = at::arange(axis.cell(0, 0), axis.cell(axis.output, 0), axis.stride, indices.options());
    return start.maximum(start.remainder(axis.dilation));
  };
  indices.clamp_min_(first_cells(window[1]).add(first_cells(window[0]).unsqueeze(1), window[1].input));
}

template <std::size_t Axes>
Dims lifted_size(const PerAxis<Axes>& size) {
  return Axes == 1 ? Dims{1} + size.dims() : size.dims();
}

template <std::size_t Axes>
std::tuple<at::Tensor, at::Tensor> lowered_pair(std::tuple<at::Tensor, at::Tensor> pair) {
  return {lowered<Axes>(std::move(std::get<0>(pair))), lowered<Axes>(std::move(std::get<1>(pair)))};
}

}  // namespace

template <std::size_t Axes>
Pair PoolKernels<Axes>::run(const op::MaxPoolWithIndices<Axes>& op, Handle x) {
  const AtenWindow pool(op.options.window(LibTorch::meta(x)));
  if (!pool.fits_aten()) return op.template decompose<LibTorch>(std::move(x));
  constexpr auto forward = Axes == 3 ? at::max_pool3d_with_indices : at::max_pool2d_with_indices;
  return kernel_as_held(
      op.name,
      [&](at::Tensor in) {
        auto [y, indices] = forward(max_operand(std::move(in)), list_of(pool.kernel_size), list_of(pool.stride),
                                    list_of(pool.padding), list_of(pool.dilation), op.options.ceil_mode);
        if (Axes < 3 && y.is_cuda()) keep_within_windows(indices, pool.window);
        return lowered_pair<Axes>({std::move(y), std::move(indices)});
      },
      x);
}

template <std::size_t Axes>
Handle PoolKernels<Axes>::run(const op::MaxPoolWithIndicesBackward<Axes>& op, Handle x, Handle grad, Handle indices) {
  if (has_16_bits(x)) return in_f32(op, x, grad, indices);
  const TensorMeta input = LibTorch::meta(x);
  const AtenWindow pool(op.options.window(input));
  if (!pool.fits_aten()) return op.template decompose<LibTorch>(std::move(x), std::move(grad), std::move(indices));
  constexpr auto backward =
      Axes == 3 ? at::max_pool3d_with_indices_backward_out : at::max_pool2d_with_indices_backward_out;
  // The 3-D kernel would add a narrow gradient up in 16 bits.
  if (Axes == 3) grad = LibTorch::run(op::Cast{input.dtype}, std::move(grad));
  return kernel_as_held(
      op.name,
      [&](at::Tensor dy, at::Tensor index) {
        at::Tensor dx = shape_only_input(input.with(meta_of(dy).dtype));
        return lowered<Axes>(backward(dx, pool_operand(std::move(dy)), dx, list_of(pool.kernel_size),
                                      list_of(pool.stride), list_of(pool.padding), list_of(pool.dilation),
                                      op.options.ceil_mode, pool_operand(std::move(index))));
      },
      grad, indices);
}

template <std::size_t Axes>
Pair PoolKernels<Axes>::run(const op::AdaptiveMaxPoolWithIndices<Axes>& op, Handle x) {
  constexpr auto forward = Axes == 3 ? at::adaptive_max_pool3d : at::adaptive_max_pool2d;
  return kernel(
      op.name,
      [&](at::Tensor in) {
        return lowered_pair<Axes>(forward(pool_operand(std::move(in)), list_of(lifted_size(op.options.output_size))));
      },
      x);
}

template <std::size_t Axes>
Handle PoolKernels<Axes>::run(const op::AdaptiveMaxPoolBackward<Axes>& op, Handle x, Handle grad, Handle indices) {
  if (has_16_bits(x)) return in_f32(op, x, grad, indices);
  const TensorMeta input = LibTorch::meta(x);
  return kernel(
      op.name,
      [&](at::Tensor dy, at::Tensor index) {
        // The 3-D kernel silently reads its operands as if they were contiguous.
        if (Axes == 3)
          return at::adaptive_max_pool3d_backward(dy.contiguous(), dy.new_empty(sizes_of(input.shape)),
                                                  index.contiguous());
        return lowered<Axes>(at::adaptive_max_pool2d_backward(pool_operand(std::move(dy)), shape_only_input(input),
                                                              pool_operand(std::move(index))));
      },
      grad, indices);
}

template <std::size_t Axes>
Handle PoolKernels<Axes>::run(const op::AvgPool<Axes>& op, Handle x) {
  if (has_16_bits(x)) return in_f32(op, x);
  const AtenWindow pool(op.options.window(LibTorch::meta(x)));
  if (!pool.fits_aten()) return op.template decompose<LibTorch>(std::move(x));
  constexpr auto forward = Axes == 3 ? at::avg_pool3d : at::avg_pool2d;
  return kernel(
      op.name,
      [&](at::Tensor in) {
        return lowered<Axes>(forward(pool_operand(std::move(in)), list_of(pool.kernel_size), list_of(pool.stride),
                                     list_of(pool.padding), op.options.ceil_mode, op.options.count_include_pad,
                                     std::nullopt));
      },
      x);
}

template <std::size_t Axes>
Handle PoolKernels<Axes>::run(const op::AvgPoolBackward<Axes>& op, Handle x, Handle grad) {
  if (has_16_bits(x)) return in_f32(op, x, grad);
  const TensorMeta input = LibTorch::meta(x);
  const AtenWindow pool(op.options.window(input));
  if (!pool.fits_aten()) return op.template decompose<LibTorch>(std::move(x), std::move(grad));
  constexpr auto backward = Axes == 3 ? at::avg_pool3d_backward : at::avg_pool2d_backward;
  return kernel(
      op.name,
      [&](at::Tensor dy) {
        return lowered<Axes>(backward(average_operand(std::move(dy)), shape_only_average_input(input),
                                      list_of(pool.kernel_size), list_of(pool.stride), list_of(pool.padding),
                                      op.options.ceil_mode, op.options.count_include_pad, std::nullopt));
      },
      grad);
}

template <std::size_t Axes>
Handle PoolKernels<Axes>::run(const op::AdaptiveAvgPool<Axes>& op, Handle x) {
  if (has_16_bits(x)) return in_f32(op, x);
  return kernel(
      op.name,
      [&](at::Tensor in) {
        if (op.options.output_size == 1) return in.mean(list_of(Dims::range(2, Axes + 2)), true);
        const Dims size = lifted_size(op.options.output_size);
        if (Axes == 3) return at::_adaptive_avg_pool3d(in, list_of(size));
        return lowered<Axes>(at::_adaptive_avg_pool2d(average_operand(std::move(in)), list_of(size)));
      },
      x);
}

template <std::size_t Axes>
Handle PoolKernels<Axes>::run(const op::AdaptiveAvgPoolBackward<Axes>& op, Handle x, Handle grad) {
  if (has_16_bits(x)) return in_f32(op, x, grad);
  const TensorMeta input = LibTorch::meta(x);
  return kernel(
      op.name,
      [&](at::Tensor dy) -> at::Tensor {
        if (op.options.output_size == 1) {
          return empty_channels_last(sizes_of(input.shape), dy.options()).copy_(dy / input.shape.from(2).numel());
        }
        if (Axes == 3) return at::_adaptive_avg_pool3d_backward(dy, dy.new_empty(sizes_of(input.shape)));
        return lowered<Axes>(
            at::_adaptive_avg_pool2d_backward(average_operand(std::move(dy)), shape_only_average_input(input)));
      },
      grad);
}

template struct PoolKernels<1>;
template struct PoolKernels<2>;
template struct PoolKernels<3>;

}  // namespace kiln::detail::libtorch
