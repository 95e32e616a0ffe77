#pragma once

#include "kiln/base/memory_view.hpp"
#include "kiln/ops/activation.hpp"
#include "kiln/ops/adam.hpp"
#include "kiln/ops/attention.hpp"
#include "kiln/ops/backend.hpp"
#include "kiln/ops/compiled.hpp"
#include "kiln/ops/conv.hpp"
#include "kiln/ops/int8.hpp"
#include "kiln/ops/linalg.hpp"
#include "kiln/ops/loss.hpp"
#include "kiln/ops/lowered.hpp"
#include "kiln/ops/norm.hpp"
#include "kiln/ops/pool.hpp"
#include "kiln/ops/recurrence.hpp"
#include "kiln/ops/rope.hpp"
#include "kiln/ops/round_weights.hpp"

namespace kiln {

namespace detail::cpu {

/// The part of a tensor that this header needs to see.
struct Header {
  TensorMeta meta;
};

struct Handle {
  std::shared_ptr<Header> state;
};

[[noreturn]] void fail_on_empty_handle();

/// Lets a cache tell that a weight has not been replaced.
inline bool is_same_tensor(const Handle& a, const Handle& b) { return a.state == b.state; }

/// What this processor multiplies bf16 on. With none that is faster than f32, `Autocast` keeps to f32.
enum class Bf16Unit : std::uint8_t { off, avx512, amx };
constexpr auto names_of(Bf16Unit) { return names("off", "avx512", "amx"); }
Bf16Unit bf16_unit();

/// While one lives, the ops that this thread starts may multiply in bf16.
class Bf16Scope {
 public:
  Bf16Scope();
  ~Bf16Scope();
  Bf16Scope(const Bf16Scope&) = delete;
  Bf16Scope& operator=(const Bf16Scope&) = delete;
};

template <std::size_t Axes>
struct ConvKernels {
  static Handle run(const op::Conv<Axes>& op, Handle x, Handle weight, std::optional<Handle> bias);
  static Handle run(const op::ConvBackwardInput<Axes>& op, const Handle& x, Handle weight, Handle grad);
  static Handle run(const op::ConvBackwardWeight<Axes>& op, Handle x, const Handle& weight, Handle grad);
};

template <std::size_t Axes>
struct MaxPoolKernels {
  static Handle run(const op::MaxPool<Axes>& op, Handle x);
  static std::array<Handle, 2> run(const op::MaxPoolWithIndices<Axes>& op, Handle x);
  static Handle run(const op::MaxPoolWithIndicesBackward<Axes>& op, Handle x, Handle grad, Handle indices);
};

Handle resample(const Taps& taps, Handle x);
Handle resample_backward(const Taps& taps, Handle grad);
Handle pad(const Taps& taps, Handle x, Scalar value);

/// An average pool or interpolation: a resampling op other than padding.
template <class O>
concept SpatialResampling = op::Resampling<O> && !requires(O op) { op.options.value; };

}  // namespace detail::cpu

/// The native backend, which needs no LibTorch. It may defer an op until its result is read, to fuse it with the next
/// ones. Ops without a kernel here decompose into those that have one.
struct Cpu : KernelsPerRank<detail::cpu::ConvKernels, detail::cpu::MaxPoolKernels> {
  /// A reference-counted handle to an array, or to a deferred computation of one.
  using Primitive = detail::cpu::Handle;
  static constexpr std::string_view name = "cpu";

  /// The shape, dtype and device of `x`. It computes nothing.
  static const TensorMeta& meta(const Primitive& x) {
    if (x.state == nullptr) [[unlikely]]
      detail::cpu::fail_on_empty_handle();
    return x.state->meta;
  }
  /// The values of `x`, which are computed now if they were deferred.
  static TensorData read(const Primitive& x);
  /// Computes every deferred tensor that is still alive.
  static void sync(Device device);
  /// Throws unless `device` is the CPU.
  static void require_device(Device device);

  /// Sets the thread count for the whole process. Results depend on it in their last bits.
  static void set_threads(int count);
  /// The thread count, which starts as `default_thread_count()`.
  static int threads();
  /// The instruction set that the kernels use, such as "AVX2".
  static std::string_view simd_target();
  /// For `from_memory`.
  static Primitive borrow(const MemoryView& view);
  /// For `memory_of`.
  static MemoryView lend(Primitive x);

  using KernelsPerRank::run;

  static Primitive run(const op::Constant& op);
  static Primitive run(const op::Full& op);
  static Primitive run(const op::DropoutMask& op, const Primitive& x);
  static Primitive run(const op::Cast& op, Primitive x);

  static Primitive run(const op::Unary& op, Primitive x);
  static Primitive run(const op::Binary& op, Primitive a, Primitive b);
  static Primitive run(const op::Compare& op, Primitive a, Primitive b);
  static Primitive run(const op::Where& op, Primitive condition, Primitive a, Primitive b);
  static Primitive run(const op::AddScaled& op, Primitive a, Primitive b);
  static Primitive run(const op::Activation& op, Primitive x);
  static Primitive run(const op::ActivationBackward& op, Primitive x, Primitive grad);
  static Primitive run(const op::Hardtanh& op, Primitive x);
  static Primitive run(const op::HardtanhBackward& op, Primitive x, Primitive grad);
  static Primitive run(const op::GeluTanh& op, Primitive x);
  static Primitive run(const op::GeluTanhBackward& op, Primitive x, Primitive grad);
  static Primitive run(const op::Softmax& op, Primitive x);
  static Primitive run(const op::SoftmaxBackward& op, Primitive y, Primitive grad);
  static Primitive run(const op::NllLoss& op, Primitive x, Primitive labels, std::optional<Primitive> weight);
  static Primitive run(const op::NllLossBackward& op, const Primitive& x, Primitive labels, Primitive grad,
                       std::optional<Primitive> weight);
  static Primitive run(const op::PointLoss& op, Primitive x, Primitive target);
  static Primitive run(const op::PointLossBackward& op, Primitive x, Primitive target, Primitive grad);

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
  static Primitive run(const op::RealFft& op, Primitive x);
  static Primitive run(const op::ConvWeightLayout& op, Primitive weight);
  static Primitive run(const op::RoundWeights& op, Primitive matrix);
  static Primitive run(const op::IntegerProduct& op, Primitive a, Primitive a_zero, Primitive b, Primitive b_zero);
  static Primitive run(const op::IntegerLinear& op, Primitive a, Primitive a_zero, Primitive b, Primitive b_zero,
                       Primitive scale, std::optional<Primitive> bias);
  static std::array<Primitive, 3> run(const op::QuantizeDynamically& op, Primitive x);

  // bf16 is rounded to while operands are packed. f16 is emulated, which shows what a GPU would do.
  template <class O, class... Operands>
  static auto run(const detail::Lowered<O>& lowered, Operands... operands) {
    if (lowered.dtype == DType::f16) return lowered.template with_casts<Cpu>(std::move(operands)...);
    const detail::cpu::Bf16Scope scope;
    return apply<Cpu>(lowered.op, std::move(operands)...);
  }

  template <detail::cpu::SpatialResampling O>
  static Primitive run(const O& op, Primitive x) {
    const detail::Taps taps = op.taps(meta(x).shape);
    return detail::cpu::resample(taps, std::move(x));
  }

  template <detail::cpu::SpatialResampling O>
  static Primitive run(const op::ResampleBackward<O>& op, const Primitive& x, Primitive grad) {
    return detail::cpu::resample_backward(O{op.options}.taps(meta(x).shape), std::move(grad));
  }

  template <std::size_t Axes>
  static Primitive run(const op::Pad<Axes>& op, Primitive x) {
    const detail::Taps taps = op.taps(meta(x).shape);
    return detail::cpu::pad(taps, std::move(x), op.options.value);
  }

  static std::array<Primitive, 3> run(const op::Norm& op, Primitive x, Primitive weight, Primitive bias);
  static std::array<Primitive, 3> run(const op::NormBackward& op, Primitive x, Primitive weight, Primitive mean,
                                      Primitive inverse_std, Primitive grad);
  static Primitive run(const op::BatchNormInference& op, Primitive x, Primitive weight, Primitive bias, Primitive mean,
                       Primitive variance);
  static Primitive run(const op::RmsNorm& op, Primitive x, Primitive weight);
  static std::array<Primitive, 2> run(const op::RmsNormBackward& op, Primitive x, Primitive weight, Primitive grad);

  static std::array<Primitive, 2> run(const op::Attention& op, Primitive query, Primitive key, Primitive value,
                                      std::optional<Primitive> mask);
  static std::array<Primitive, 3> run(const op::AttentionBackward& op, Primitive query, Primitive key, Primitive value,
                                      Primitive output, Primitive log_sums, Primitive grad,
                                      std::optional<Primitive> mask);
  static Primitive run(const op::Rope& op, Primitive x, Primitive positions);
  static std::array<Primitive, 2> run(const op::Recurrence& op, Primitive inputs, Primitive initial, Primitive weight,
                                      Primitive bias, std::optional<Primitive> is_valid);
  static std::array<Primitive, 3> run(const op::RecurrenceBackward& op, Primitive inputs, Primitive initial,
                                      Primitive weight, Primitive bias, Primitive states, Primitive from_hidden,
                                      Primitive grad, std::optional<Primitive> is_valid);

  static std::array<Primitive, 3> run(const op::AdamStep& op, Primitive parameter, Primitive grad, Primitive mean,
                                      Primitive square);
};

template <>
inline constexpr bool detail::has_compiled_autodiff<Cpu> = true;

extern template const detail::Runner& detail::runner_of<Cpu>();

}  // namespace kiln
