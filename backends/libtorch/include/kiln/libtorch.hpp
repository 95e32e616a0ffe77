#pragma once

#include "kiln/base/memory_view.hpp"
#include "kiln/libtorch/tch_shape.hpp"
#include "kiln/ops/activation.hpp"
#include "kiln/ops/adam.hpp"
#include "kiln/ops/aten_call.hpp"
#include "kiln/ops/attention.hpp"
#include "kiln/ops/backend.hpp"
#include "kiln/ops/compiled.hpp"
#include "kiln/ops/conv.hpp"
#include "kiln/ops/fused.hpp"
#include "kiln/ops/linalg.hpp"
#include "kiln/ops/loss.hpp"
#include "kiln/ops/lowered.hpp"
#include "kiln/ops/norm.hpp"
#include "kiln/ops/pool.hpp"
#include "kiln/ops/rope.hpp"
#include "kiln/ops/special.hpp"

namespace kiln {

namespace detail::libtorch {

/// How a tensor is held. A narrow one has 16 bits but stands for one in f32, and is widened for each kernel that needs
/// that. `narrow_sum` marks one that a sum has rounded, so that the next sum is made in f32.
enum class Width : std::uint8_t { full, narrow, narrow_sum };

/// One reference to an `at::Tensor`, which needs none of LibTorch's headers.
class Handle {
 public:
  Handle() = default;
  Handle(const Handle& other);
  Handle(Handle&& other) noexcept : impl_(std::exchange(other.impl_, nullptr)), width_(other.width_) {}
  Handle& operator=(Handle other) noexcept {
    std::swap(impl_, other.impl_);
    width_ = other.width_;
    return *this;
  }
  ~Handle() {
    if (impl_ != nullptr) drop();
  }

  /// Lets a cache tell that a weight has not been replaced.
  friend bool is_same_tensor(const Handle& a, const Handle& b) { return a.impl_ == b.impl_; }

 private:
  friend struct Access;
  void drop() noexcept;

  void* impl_ = nullptr;
  Width width_ = Width::full;
};

/// A tensor of 16-bit floats as one in f32, without a copy. Any other stays as it is.
Handle widened_lazily(Handle x);
/// The reverse: the tensor with the dtype in which it is held.
Handle as_held(Handle x);

/// Whether ATen's kernels for whole layers take the input `x`.
bool suits_fused_kernels(const Handle& x);

/// Whether the matrix `x` lies in memory column by column.
bool is_transposed(const Handle& x);

/// Whether this processor has instructions that multiply in bf16.
bool has_cpu_bf16();

// An optimizer's ops on many tensors in one call, since each call on a GPU is a kernel launch.
using Handles = std::vector<Handle>;
/// The most elements that such a list should have on the device of `x`.
std::int64_t list_capacity(const Handle& x);
Handles add_scaled_each(Handles a, double scale, Handles b);
std::array<Handles, 3> adam_step_each(const op::AdamStep& op, Handles parameters, Handles gradients, Handles means,
                                      Handles squares);

using Pair = std::array<Handle, 2>;
using Triple = std::array<Handle, 3>;

template <std::size_t Axes>
struct ConvKernels {
  static Handle run(const op::Conv<Axes>& op, Handle x, Handle weight, std::optional<Handle> bias);
  static Handle run(const op::ConvBackwardInput<Axes>& op, Handle x, Handle weight, Handle grad);
  static Handle run(const op::ConvBackwardWeight<Axes>& op, Handle x, Handle weight, Handle grad);
};

template <std::size_t Axes>
struct PoolKernels {
  static Pair run(const op::MaxPoolWithIndices<Axes>& op, Handle x);
  static Handle run(const op::MaxPoolWithIndicesBackward<Axes>& op, Handle x, Handle grad, Handle indices);
  static Pair run(const op::AdaptiveMaxPoolWithIndices<Axes>& op, Handle x);
  static Handle run(const op::AdaptiveMaxPoolBackward<Axes>& op, Handle x, Handle grad, Handle indices);
  static Handle run(const op::AvgPool<Axes>& op, Handle x);
  static Handle run(const op::AvgPoolBackward<Axes>& op, Handle x, Handle grad);
  static Handle run(const op::AdaptiveAvgPool<Axes>& op, Handle x);
  static Handle run(const op::AdaptiveAvgPoolBackward<Axes>& op, Handle x, Handle grad);
};

template <std::size_t Axes>
struct ResampleKernels {
  static Handle run(const op::Interpolate<Axes>& op, Handle x);
  static Handle run(const op::InterpolateBackward<Axes>& op, Handle x, Handle grad);
  static Handle run(const op::Pad<Axes>& op, Handle x);
  static Handle run(const op::PadBackward<Axes>& op, Handle x, Handle grad);
};

}  // namespace detail::libtorch

/// The options of `LibTorch::set_cuda_options`, with PyTorch's defaults.
struct CudaOptions {
  /// `torch.backends.cudnn.benchmark`: times the algorithms for each new shape of conv, and keeps the fastest.
  bool cudnn_benchmark = false;
  /// `torch.use_deterministic_algorithms`: the same bits in each run. An op that has no such kernel throws.
  bool deterministic = false;
  /// Whether f32 operands may be rounded to TF32. If it is not set, they are only in cuDNN: in convs and LSTMs.
  std::optional<bool> tf32 = {};
};

/// Runs ops on ATen's kernels, on the CPU or on CUDA. LibTorch's autograd serves only for `aten::call`, and within
/// fused layers.
struct LibTorch
    : KernelsPerRank<detail::libtorch::ConvKernels, detail::libtorch::PoolKernels, detail::libtorch::ResampleKernels> {
  /// A reference to an `at::Tensor`.
  using Primitive = detail::libtorch::Handle;
  static constexpr std::string_view name = "libtorch";

  /// The shape, dtype and device of `x`.
  static TensorMeta meta(const Primitive& x);
  /// Copies the values of `x` to the host, waiting for the GPU if need be.
  static TensorData read(const Primitive& x);
  /// Waits for the work queued on a CUDA `device`, like `torch.cuda.synchronize`.
  static void sync(Device device);
  /// Sets ATen's thread count, like `torch.set_num_threads`.
  static void set_threads(int count);
  /// Sets how CUDA's libraries compute, for the whole process.
  static void set_cuda_options(const CudaOptions& options);
  /// `torch.cuda.device_count`.
  static int gpu_count();
  /// Throws unless tensors can be made on `device`.
  static void require_device(Device device);
  /// Throws on a bad index. It waits for a GPU only if the indices were computed there.
  static Primitive check_indices(const IndexRange& range, Primitive indices);
  /// For `from_memory`.
  static Primitive borrow(const MemoryView& view);
  /// For `memory_of`.
  static MemoryView lend(Primitive x);
  /// \cond
  // On a GPU, `x` rounded and narrow.
  static Primitive held_in(DType narrow, Primitive x);
  static bool has_aten(std::string_view operator_name);
  static std::vector<Primitive> call_aten(const detail::AtenCall& call, std::vector<Primitive> tensors);
  /// \endcond

  using KernelsPerRank::run;

  template <class O, class... Rest>
  static auto run(const detail::Lowered<O>& lowered, Primitive first, Rest... rest) -> Result<LibTorch, O>;

  static Primitive run(const op::Constant& op);
  static Primitive run(const op::Full& op);
  static Primitive run(const op::DropoutMask& op, Primitive x);
  static Primitive run(const op::Cast& op, Primitive x);
  static Primitive run(const op::ToDevice& op, Primitive x);

  static Primitive run(const op::Unary& op, Primitive x);
  static Primitive run(const op::Binary& op, Primitive a, Primitive b);
  static Primitive run(const op::Compare& op, Primitive a, Primitive b);
  static Primitive run(const op::Where& op, Primitive condition, Primitive a, Primitive b);
  static Primitive run(const op::AddScaled& op, Primitive a, Primitive b);
  static Primitive run(const op::Special& op, Primitive x);
  static Primitive run(const op::SpecialBinary& op, Primitive a, Primitive b);

  static std::array<Primitive, 2> run(const op::Factorize& op, Primitive a);
  static Primitive run(const op::SolveTriangular& op, Primitive a, Primitive b);
  static Primitive run(const op::Fft& op, Primitive x);
  static Primitive run(const op::RealFft& op, Primitive x);

  static Primitive run(const op::Reduce& op, Primitive x);
  static Primitive run(const op::ArgReduce& op, Primitive x);
  static Primitive run(const op::Cumsum& op, Primitive x);
  static std::array<Primitive, 2> run(const op::Sort& op, Primitive x);
  static std::array<Primitive, 2> run(const op::TopK& op, Primitive x);

  static Primitive run(const op::Reshape& op, Primitive x);
  static Primitive run(const op::Permute& op, Primitive x);
  static Primitive run(const op::Expand& op, Primitive x);
  static Primitive run(const op::Slice& op, Primitive x);
  static Primitive run(const op::SliceAssign& op, Primitive x, Primitive values);
  static Primitive run(const op::Concat& op, std::vector<Primitive> parts);
  static Primitive run(const op::Flip& op, Primitive x);

  static Primitive run(const op::Gather& op, Primitive x, Primitive indices);
  static Primitive run(const op::ScatterAdd& op, Primitive x, Primitive indices, Primitive values);
  static Primitive run(const op::IndexSelect& op, Primitive x, Primitive indices);
  static Primitive run(const op::IndexAdd& op, Primitive x, Primitive indices, Primitive values);

  static Primitive run(const op::MatrixProduct& op, Primitive a, Primitive b);
  static Primitive run(const op::Linear& op, Primitive x, Primitive weight, std::optional<Primitive> bias);
  static Primitive run(const op::ConvWeightLayout& op, Primitive weight);

  static Primitive run(const op::Activation& op, Primitive x);
  static Primitive run(const op::ActivationBackward& op, Primitive x, Primitive grad);
  static Primitive run(const op::Hardtanh& op, Primitive x);
  static Primitive run(const op::HardtanhBackward& op, Primitive x, Primitive grad);
  static Primitive run(const op::GeluTanh& op, Primitive x);
  static Primitive run(const op::GeluTanhBackward& op, Primitive x, Primitive grad);
  static Primitive run(const op::Softmax& op, Primitive x);
  static Primitive run(const op::SoftmaxBackward& op, Primitive y, Primitive grad);

  static std::array<Primitive, 3> run(const op::Norm& op, Primitive x, Primitive weight, Primitive bias);
  static std::array<Primitive, 3> run(const op::NormBackward& op, Primitive x, Primitive weight, Primitive mean,
                                      Primitive inverse_std, Primitive grad);
  static Primitive run(const op::BatchNormInference& op, Primitive x, Primitive weight, Primitive bias, Primitive mean,
                       Primitive variance);
  static std::array<Primitive, 2> run(const op::RunningStatistics& op, Primitive running_mean,
                                      Primitive running_variance, Primitive mean, Primitive inverse_std);

  static std::array<Primitive, 2> run(const op::Attention& op, Primitive query, Primitive key, Primitive value,
                                      std::optional<Primitive> mask);
  static std::array<Primitive, 3> run(const op::AttentionBackward& op, Primitive query, Primitive key, Primitive value,
                                      Primitive output, Primitive log_sums, Primitive grad,
                                      std::optional<Primitive> mask);
  static Primitive run(const op::RmsNorm& op, Primitive x, Primitive weight);
  static std::array<Primitive, 2> run(const op::RmsNormBackward& op, Primitive x, Primitive weight, Primitive grad);
  static Primitive run(const op::Rope& op, Primitive x, Primitive positions);
  static std::array<Primitive, 2> run(const detail::FusedLstm& op, Primitive x, Primitive initial,
                                      std::vector<Primitive> weights);
  static std::vector<Primitive> run(const detail::FusedLstmBackward& op, Primitive x, Primitive initial,
                                    std::vector<Primitive> weights, Primitive workspace, Primitive grad);

  static Primitive run(const op::NllLoss& op, Primitive x, Primitive labels, std::optional<Primitive> weight);
  static Primitive run(const op::NllLossBackward& op, Primitive x, Primitive labels, Primitive grad,
                       std::optional<Primitive> weight);
  static Primitive run(const op::PointLoss& op, Primitive x, Primitive target);
  static Primitive run(const op::PointLossBackward& op, Primitive x, Primitive target, Primitive grad);

  static std::array<Primitive, 3> run(const op::AdamStep& op, Primitive parameter, Primitive grad, Primitive mean,
                                      Primitive square);
};

// On a CPU, only products and convs gain from 16 bits. f16 is emulated there, which shows what a GPU would do.
template <class O, class... Rest>
auto LibTorch::run(const detail::Lowered<O>& lowered, Primitive first, Rest... rest) -> Result<LibTorch, O> {
  if constexpr (!detail::AnyRecurrence<O>) {
    // A GPU is limited by its memory's bandwidth between products, so it leaves their results in 16 bits.
    if (meta(first).device.type == DeviceType::cuda) {
      const auto held = [](auto& x) { return detail::map_operand(detail::libtorch::as_held, std::move(x)); };
      return detail::map_operand(detail::libtorch::widened_lazily,
                                 lowered.template on_narrowed<LibTorch>(held(first), held(rest)...));
    }
  }
  const bool gains = (detail::AnyProduct<O> || detail::AnyConv<O>) && detail::libtorch::has_cpu_bf16();
  if (gains || lowered.dtype == DType::f16)
    return lowered.template with_casts<LibTorch>(std::move(first), std::move(rest)...);
  return apply<LibTorch>(lowered.op, std::move(first), std::move(rest)...);
}

template <>
inline constexpr bool detail::has_compiled_autodiff<LibTorch> = true;

extern template const detail::Runner& detail::runner_of<LibTorch>();

}  // namespace kiln
