#include "unfolded.hpp"

#include <ATen/Context.h>
#include <ATen/Version.h>
#include <ATen/ops/bmm.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/mm.h>

#include <algorithm>

namespace kiln::detail::libtorch::unfolded {
namespace {

/// The windows are copied in pieces of about this many floats, which stay in the last-level cache.
constexpr std::int64_t piece_floats = 1 << 20;
/// With fewer channels, a copy is quicker along the pixels than along the channels.
constexpr std::int64_t few_channels = 4;

/// `x` [N, C, cells...] as [N, padded cells..., C].
at::Tensor padded_pixels(const ConvGeometry& conv, const at::Tensor& x) {
  std::vector<std::int64_t> margins{0, 0};  // last axis first
  for (const WindowAxis& axis : conv.window) margins.insert(margins.begin() + 2, {axis.before, axis.after});
  return std::ranges::max(margins) == 0 ? x.movedim(1, -1) : at::constant_pad_nd(x.movedim(1, -1), margins);
}

/// A view [N, output cells..., taps..., C] of padded pixels.
at::Tensor windows_of(const ConvGeometry& conv, at::Tensor pixels) {
  std::int64_t dim = 0;
  for (const WindowAxis& axis : conv.window)
    pixels = pixels.unfold(++dim, axis.reach(), axis.stride).slice(-1, 0, axis.reach(), axis.dilation);
  return pixels.movedim(dim + 1, -1);
}

/// Calls `work(outputs, windows)` on matching pieces of `outputs` [cells..., K] and `windows` [cells..., taps..., C].
template <class Work>
void for_each_piece(const at::Tensor& outputs, const at::Tensor& windows, std::int64_t floats, const Work& work) {
  const std::int64_t step = floats / (windows.numel() / windows.size(0));
  for (std::int64_t first = 0; first < outputs.size(0); first += std::max<std::int64_t>(step, 1)) {
    if (step == 0)
      for_each_piece(outputs.select(0, first), windows.select(0, first), floats, work);
    else
      work(outputs.slice(0, first, first + step), windows.slice(0, first, first + step));
  }
}

/// Calls `work(tap, cells)` with each tap's number, and the view [cells..., C] of `windows` that it reads.
template <class Work>
void for_each_tap(const ConvGeometry& conv, const at::Tensor& windows, const Work& work) {
  const Shape kernel = conv.weight().from(2);
  for (std::int64_t tap = 0; tap < kernel.numel(); ++tap) {
    at::Tensor cells = windows;
    std::int64_t rest = tap;
    for (std::size_t axis = kernel.rank(); axis-- > 0; rest /= kernel[axis])
      cells = cells.select(-2, rest % kernel[axis]);
    work(tap, cells);
  }
}

/// The operands of a conv as a matrix for each group.
struct Matrices {
  explicit Matrices(const ConvGeometry& conv)
      : groups(conv.groups),
        filters(conv.out_channels / conv.groups),
        fan_in(conv.weight().from(1).numel()),
        tap_axes(static_cast<std::int64_t>(conv.window.rank)),
        // Each piece's product also reads the whole weight, so a piece is at least as large as the weight.
        piece(std::max({piece_floats, conv.weight().numel(), groups * fan_in})) {}

  /// [groups, filters, fan_in].
  at::Tensor of_weight(const at::Tensor& weight) const { return weight.movedim(1, -1).reshape({groups, filters, -1}); }
  /// [groups, cells, filters].
  at::Tensor of_outputs(const at::Tensor& outputs) const { return outputs.view({-1, groups, filters}).transpose(0, 1); }

  /// A view [groups, cells..., taps..., C / groups].
  at::Tensor by_group(const at::Tensor& windows) const { return windows.unflatten(-1, {groups, -1}).movedim(-2, 0); }

  /// [groups, cells, fan_in].
  at::Tensor of_windows(const at::Tensor& windows) const {
    const at::Tensor grouped = by_group(windows);
    if (grouped.size(-1) >= few_channels) return grouped.reshape({groups, -1, fan_in});
    const auto rank = static_cast<std::size_t>(grouped.dim());
    const std::size_t first_tap = rank - 1 - static_cast<std::size_t>(tap_axes);
    std::vector<std::int64_t> order{0};  // up to 9 axes, which is more than Dims holds
    for (const std::int64_t axis : Dims::range(first_tap, rank)) order.push_back(axis);
    for (const std::int64_t axis : Dims::range(1, first_tap)) order.push_back(axis);
    return grouped.permute(order).reshape({groups, fan_in, -1}).transpose(1, 2);
  }

  std::int64_t groups;
  std::int64_t filters;
  std::int64_t fan_in;
  std::int64_t tap_axes;
  std::int64_t piece;
};

/// A depthwise conv's matrices would have a single row, so it is computed tap by tap instead.
bool is_depthwise(const ConvGeometry& conv) {
  return conv.groups > 1 && conv.in_channels == conv.groups && conv.out_channels == conv.groups;
}

/// [taps, C] of a depthwise weight.
at::Tensor tap_weights(const at::Tensor& weight) { return weight.flatten(1).t().contiguous(); }

}  // namespace

at::Tensor forward(const ConvGeometry& conv, const at::Tensor& x, const at::Tensor& weight) {
  at::Tensor y = empty_channels_last(sizes_of(conv.output()), x.options());
  if (conv.batch == 0) return y;
  const Matrices matrices(conv);
  const at::Tensor filters = is_depthwise(conv) ? tap_weights(weight) : matrices.of_weight(weight).transpose(1, 2);
  const auto multiply = [&](const at::Tensor& outputs, const at::Tensor& windows) {
    if (is_depthwise(conv)) {
      outputs.zero_();
      for_each_tap(conv, windows,
                   [&](std::int64_t tap, const at::Tensor& cells) { outputs.addcmul_(cells, filters[tap]); });
    } else if (conv.groups == 1) {
      at::Tensor rows = outputs.view({-1, conv.out_channels});
      at::mm_out(rows, matrices.of_windows(windows)[0], filters[0]);
    } else {
      matrices.of_outputs(outputs).copy_(at::bmm(matrices.of_windows(windows), filters));
    }
  };
  for_each_piece(y.movedim(1, -1), windows_of(conv, padded_pixels(conv, x)), matrices.piece, multiply);
  return y;
}

at::Tensor input_gradient(const ConvGeometry& conv, const at::Tensor& weight, const at::Tensor& grad) {
  std::vector<std::int64_t> padded_sizes{conv.batch};
  for (const WindowAxis& axis : conv.window) padded_sizes.push_back(axis.before + axis.input + axis.after);
  padded_sizes.push_back(conv.in_channels);
  at::Tensor pixels = grad.new_zeros(padded_sizes);

  const Matrices matrices(conv);
  const at::Tensor filters = is_depthwise(conv) ? tap_weights(weight) : matrices.of_weight(weight);
  // Windows overlap, but one tap reads each input pixel at most once, so the taps are added one at a time.
  const auto spread = [&](const at::Tensor& outputs, const at::Tensor& windows) {
    if (is_depthwise(conv)) {
      for_each_tap(conv, windows,
                   [&](std::int64_t tap, const at::Tensor& cells) { cells.addcmul_(outputs, filters[tap]); });
      return;
    }
    const at::Tensor parts = at::bmm(matrices.of_outputs(outputs), filters)
                                 .view({conv.groups, -1, conv.weight().from(2).numel(), conv.weight()[1]});
    for_each_tap(conv, matrices.by_group(windows), [&](std::int64_t tap, const at::Tensor& cells) {
      cells.add_(parts.select(2, tap).view(cells.sizes()));
    });
  };
  if (conv.batch > 0) for_each_piece(grad.movedim(1, -1), windows_of(conv, pixels), matrices.piece, spread);

  std::int64_t dim = 0;
  for (const WindowAxis& axis : conv.window) pixels = pixels.narrow(++dim, axis.before, axis.input);
  return pixels.contiguous().movedim(-1, 1);
}

at::Tensor weight_gradient(const ConvGeometry& conv, const at::Tensor& x, const at::Tensor& grad) {
  const Matrices matrices(conv);
  // MKL is faster if the result's shorter side is contiguous, but transposing a large result costs more than that
  // saves.
  const at::Tensor sum = matrices.filters < 128
                             ? grad.new_zeros({conv.groups, matrices.fan_in, matrices.filters}).transpose(1, 2)
                             : grad.new_zeros({conv.groups, matrices.filters, matrices.fan_in});
  const auto correlate = [&](const at::Tensor& outputs, const at::Tensor& windows) {
    if (is_depthwise(conv)) {
      for_each_tap(conv, windows, [&](std::int64_t tap, const at::Tensor& cells) {
        sum.select(2, tap).squeeze(1).add_((cells * outputs).reshape({-1, conv.groups}).sum(0));
      });
    } else if (conv.groups == 1) {
      sum[0].addmm_(matrices.of_outputs(outputs)[0].t(), matrices.of_windows(windows)[0]);
    } else {
      sum.baddbmm_(matrices.of_outputs(outputs).transpose(1, 2), matrices.of_windows(windows));
    }
  };
  if (conv.batch > 0)
    for_each_piece(grad.movedim(1, -1), windows_of(conv, padded_pixels(conv, x)), matrices.piece, correlate);
  const Shape weight = conv.weight();
  return sum.contiguous().view(sizes_of(weight.before(1) + weight.from(2) + Shape{weight[1]})).movedim(-1, 1);
}

// On AVX2, oneDNN's weight gradient of a small window reaches half to three quarters of the rate of MKL's products.
// It has other kernels for other processors, which have not been measured.
bool weight_gradient_pays(const ConvGeometry& conv) {
  static const bool suits_processor = at::hasMKL() && at::get_cpu_capability() == "AVX2";
  const std::int64_t widest = std::ranges::max(conv.window.each(&WindowAxis::kernel));
  if (!suits_processor || conv.groups > 1 || widest == 1 || widest > 3) return false;
  // With fewer channels the copies cost more than they save, except where oneDNN's 3-D kernel is at its worst.
  return conv.in_channels >= 64 || (conv.window.rank == 3 && (conv.in_channels < few_channels || conv.batch == 1));
}

}  // namespace kiln::detail::libtorch::unfolded
