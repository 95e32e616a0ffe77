#include "unfolded.hpp"

#include <ATen/Context.h>
#include <ATen/Version.h>
#include <ATen/ops/constant_pad_nd.h>

#include <algorithm>

namespace kiln::detail::libtorch {
namespace {

/// The windows are copied in pieces of about this many floats, which stay in the last-level cache.
constexpr std::int64_t piece_floats = 1 << 20;
/// With fewer channels, a copy is quicker along the pixels than along the channels.
constexpr std::int64_t few_channels = 4;

/// A view [N, output cells..., taps..., C].
at::Tensor windows_of(const ConvGeometry& conv, const at::Tensor& x) {
  std::vector<std::int64_t> margins{0, 0};  // last axis first
  for (const WindowAxis& axis : conv.window) margins.insert(margins.begin() + 2, {axis.before, axis.after});
  at::Tensor windows = at::constant_pad_nd(x.movedim(1, -1), margins);
  std::int64_t dim = 0;
  for (const WindowAxis& axis : conv.window)
    windows = windows.unfold(++dim, axis.reach(), axis.stride).slice(-1, 0, axis.reach(), axis.dilation);
  return windows.movedim(dim + 1, -1);
}

/// Sums `grad` [cells..., K] times `windows` [cells..., taps..., C] over the cells.
class WindowSum {
 public:
  WindowSum(const ConvGeometry& conv, const at::Tensor& grad)
      : filters_(conv.out_channels), fan_in_(conv.weight().from(1).numel()) {
    // MKL is faster if the shorter side of the result is the contiguous one, but turning a large result costs more.
    sum_ = filters_ < 128 ? grad.new_empty({fan_in_, filters_}).t() : grad.new_empty({filters_, fan_in_});
  }

  void add(const at::Tensor& grad, const at::Tensor& windows) {
    const std::int64_t each = windows.numel() / windows.size(0);
    // Each piece is a pass over the sum too, so it is no smaller than that.
    const std::int64_t step = std::max(piece_floats, sum_.numel()) / each;
    for (std::int64_t first = 0; first < grad.size(0); first += std::max<std::int64_t>(step, 1)) {
      if (step == 0)
        add(grad.select(0, first), windows.select(0, first));
      else
        add_piece(grad.slice(0, first, first + step), windows.slice(0, first, first + step));
    }
  }

  const at::Tensor& sum() const { return sum_; }

 private:
  void add_piece(const at::Tensor& grad, const at::Tensor& windows) {
    const auto cell_axes = static_cast<std::size_t>(grad.dim() - 1);
    const Dims taps_first = Dims::range(cell_axes, static_cast<std::size_t>(windows.dim())) + Dims::range(0, cell_axes);
    const at::Tensor rows = windows.size(-1) < few_channels
                                ? windows.permute(list_of(taps_first)).reshape({fan_in_, -1}).t()
                                : windows.reshape({-1, fan_in_});
    sum_.addmm_(grad.reshape({-1, filters_}).t(), rows, /*beta=*/std::exchange(has_started_, true) ? 1 : 0);
  }

  std::int64_t filters_;
  std::int64_t fan_in_;
  at::Tensor sum_;
  bool has_started_ = false;
};

}  // namespace

// On AVX2, oneDNN's weight gradient of a small window reaches half to three quarters of the rate of MKL's products.
// It has other kernels for other processors, which have not been measured.
bool unfolding_pays(const ConvGeometry& conv, const TensorMeta& grad) {
  static const bool suits_processor = at::hasMKL() && at::get_cpu_capability() == "AVX2";
  if (!suits_processor || grad.device != Device::cpu() || grad.dtype != DType::f32) return false;
  const std::int64_t widest = std::ranges::max(conv.window.each(&WindowAxis::kernel));
  if (conv.groups > 1 || conv.batch == 0 || widest == 1 || widest > 3 || conv.out_channels < 16) return false;
  // With fewer channels the copies cost more than they save, except where oneDNN's 3-D kernel is at its worst.
  return conv.in_channels >= 64 || (conv.window.rank == 3 && (conv.in_channels < few_channels || conv.batch == 1));
}

at::Tensor unfolded_weight_gradient(const ConvGeometry& conv, const at::Tensor& x, const at::Tensor& grad) {
  WindowSum total(conv, grad);
  total.add(grad.movedim(1, -1), windows_of(conv, x));
  const Shape weight = conv.weight();
  return total.sum().contiguous().view(sizes_of(weight.before(1) + weight.from(2) + Shape{weight[1]})).movedim(-1, 1);
}

}  // namespace kiln::detail::libtorch
