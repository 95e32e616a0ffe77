#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "kiln/ops/elementwise.hpp"
#include "kiln/ops/int8.hpp"
#include "kiln/ops/loss.hpp"
#include "kiln/ops/recurrence.hpp"
#include "kiln/ops/window.hpp"

/// The innermost loops. They are compiled once for each instruction set, take plain pointers, and run on one thread.
namespace kiln::detail::cpu {

using Index = std::int64_t;

/// An activation function, as the loops take it.
struct Nonlinearity {
  enum class Kind : std::uint8_t { none, clamp, leaky_relu, elu, gelu, gelu_tanh, silu, softplus };

  Kind kind = Kind::none;
  /// The bounds of `clamp`, by default ReLU's. No value compares above NaN, not even infinity.
  float low = 0;
  float high = std::numeric_limits<float>::quiet_NaN();
  /// Of `leaky_relu` and `elu`.
  float slope = 0;

  explicit operator bool() const { return kind != Kind::none; }
  bool is_clamp() const { return kind == Kind::clamp; }
  /// A clamp is done in registers by the loop that computes its input. The others need a pass of their own.
  bool needs_own_pass() const { return kind > Kind::clamp; }
};

/// A fused epilogue: activation(x * scale + shift + residual). Parts that are null are left out.
struct Finish {
  const float* scale = nullptr;
  const float* shift = nullptr;
  const float* residual = nullptr;
  Nonlinearity activation = {};

  /// The same for the channels from `first` on.
  Finish from_channel(Index first) const {
    const auto moved = [first](const float* values) { return values == nullptr ? nullptr : values + first; };
    return {moved(scale), moved(shift), moved(residual), activation};
  }
};

/// c[c_rows[i] + j] = the sum over k of a[a_rows[i] + a_depth[k]] * b[k * b_stride + j].
/// With offsets from tables, this one loop is a matrix product, a conv, and both of a conv's gradients.
template <class T>
struct PanelProduct {
  Index rows;
  /// At most `panel_width`.
  Index columns;
  Index depth;
  const T* a = nullptr;
  const Index* a_rows = nullptr;
  const Index* a_depth = nullptr;
  const T* b;
  /// Each row must be readable up to whole vectors.
  Index b_stride;
  T* c;
  const Index* c_rows;
  bool accumulates;
  /// Applied before the store, except for an activation that needs its own pass. The residual is laid out like `c`.
  const Finish* finish = nullptr;
  /// Memory that a later product will read, which this one prefetches as it goes.
  std::span<const T> upcoming = {};
  /// If not 0, only the cache lines this many elements apart are wanted.
  Index upcoming_stride = 0;
};

/// c[i * c_stride + j] = the sum over k of a[i * a_stride + k] * b[j * b_stride + k].
struct DotProducts {
  Index rows;
  Index columns;
  Index depth;
  const float* a;
  Index a_stride;
  const float* b;
  Index b_stride;
  float* c;
  Index c_stride;
};

/// The rows that a panel product computes at once.
inline constexpr Index tile_rows = 6;
/// The side of one of AMX's registers, and of the block of sums that its product computes at once.
inline constexpr Index amx_side = 16;
inline constexpr Index amx_block = 2 * amx_side;

/// `count` consecutive floats at offset `from`, which are copied to offset `to`.
struct Run {
  Index from;
  Index count;
  Index to;
};

inline constexpr Index int8_group = RoundingScheme::group;
/// The bytes along the depth that one lane multiplies at a time.
inline constexpr Index int8_word = 4;
inline constexpr std::int32_t word_of_ones = 0x01010101;
/// Of one group in a row of the left matrix.
inline constexpr Index int8_left_words = int8_group / int8_word + 2;
inline constexpr Index int8_panel_vectors = 2;
/// What is added to the right matrix, since the instructions take one operand unsigned.
inline constexpr int int8_shift = 128;

/// c = a b in integers, where the depth is cut into groups.
struct Int8Product {
  Index rows;
  Index columns;
  Index groups;
  /// For each row and group, `int8_left_words`: the values, then their sum times minus what was added to `b`, then the
  /// scale. A product in i32 reads only the values.
  const std::int32_t* a;
  /// For each panel and group: for each word of the depth that of each column, and then each column's scale as bf16.
  /// With 4 bits there are half as many words, whose high nibbles are the second half of the group.
  const std::byte* b;
  /// Floats with the scales applied, or i32 without them.
  void* c;
  Index c_stride;
};

/// What did not fit in one word of a left row, as such a word.
struct Excess {
  std::uint32_t word;  ///< Its place along the depth.
  std::int32_t values;
};

/// A row of unsigned bytes is the signed ones that were stored for it, plus `shift`, plus the `excess`.
struct ShiftedRow {
  std::uint32_t sum = 0;  ///< Of the unsigned bytes.
  std::uint8_t shift = 0;
  std::vector<Excess> excess = {};
};

/// The kernels for an exact product of bytes, in i32.
struct ByteKernels {
  /// Stores a row of the left matrix.
  ShiftedRow (*shift_left_row)(Index depth, const std::uint8_t* x, std::int32_t* words) = nullptr;
  void (*product)(const Int8Product& product) = nullptr;
};

/// What the sums of one `ShiftedRow` with some columns lack. All of it wraps around.
struct RowOfSums {
  std::span<const Excess> excess;
  /// The row's shift and the sum of its bytes, both with its zero point taken off.
  std::uint32_t shift;
  std::uint32_t sum;
  /// As in `Int8Product`.
  Index groups;
  const std::byte* b;
  const std::uint8_t* b_zero;
  const std::uint32_t* column_sums;
  /// Whether the sums then become floats, in the same place.
  bool makes_floats;
};

/// The kernels for the weights of one `Rounding`.
struct QuantizedKernels {
  /// Rounds one group of `count` values as `op::RoundWeights` does, and returns the scale. The `bytes` are in the order
  /// of the depth, and have `int8_shift` added or hold the numbers of two levels.
  float (*round_weights)(Index count, const float* x, std::uint8_t* bytes) = nullptr;
  void (*round_left_row)(Index depth, const float* x, std::int32_t* words) = nullptr;
  void (*product)(const Int8Product& product) = nullptr;
};

struct AdamCoefficients {
  float beta1, share1, beta2, share2, eps, step_size, inverse_root_correction, gradient_decay, shrink;
};

/// One line of a max pool's input, or of its output's gradient together with each maximum's index in its window.
struct PoolLine {
  const float* values;
  const std::uint8_t* taps;
  /// The number, within the window, of the first tap along this line.
  int first_tap;
};

/// For one tap of a depthwise conv, the offsets in floats of its first input pixel and of its weights.
struct DepthwiseTap {
  Index source;
  Index weight;
};

/// A run of a depthwise conv's output pixels that all use the same taps. Offsets and steps count floats.
struct DepthwiseRun {
  Index pixels;
  Index channels;
  Index source_step;
  Index result_start;
  Index result_step;
  std::span<const DepthwiseTap> taps;
};

/// A layer norm over rows of `width`, or without `centres` an RMS norm. `bias` may be null.
struct RowNorm {
  Index width;
  bool centres;
  float eps;
  const float* weight;
  const float* bias = nullptr;
};

struct RowMoments {
  float mean;
  float inverse_std;
};

/// One sample's step through a recurrent cell: the two parts of its gates, and the state before.
struct CellStep {
  CellKind kind;
  Index width;
  const float* from_input;
  const float* from_hidden;
  const float* previous;
  /// The hidden units to compute.
  Index first = 0;
  Index last = width;
};

struct SimdKernels {
  std::string_view target;
  /// The floats in a vector, and in a row of a panel.
  Index lanes;
  Index panel_width;

  /// These return false if they have no loop for the kind, or for some of the values.
  bool (*unary)(UnaryKind kind, Index count, const float* x, float* y);
  bool (*binary)(BinaryKind kind, Index count, const float* a, const float* b, float* y);
  void (*add_scaled)(Index count, const float* a, float scale, const float* b, float* y);
  void (*activate)(const Nonlinearity& function, Index count, const float* x, float* y);
  /// For a clamp, `x` may be the output.
  void (*activate_backward)(const Nonlinearity& function, Index count, const float* x, const float* grad, float* dx);
  /// The loss of each element, and its derivative times `factor`. `kind` is not `binary_cross_entropy`.
  void (*point_loss)(PointLossKind kind, float delta, Index count, const float* x, const float* target, float* y);
  void (*point_slope)(PointLossKind kind, float delta, float factor, Index count, const float* x, const float* target,
                      float* dx);
  float (*sum)(Index count, const float* x);
  float (*extreme)(bool greatest, Index count, const float* x);
  void (*softmax)(bool takes_log, Index count, const float* x, float* y);
  void (*softmax_backward)(bool takes_log, Index count, const float* y, const float* grad, float* dx);
  void (*adam)(const AdamCoefficients& with, Index count, const float* parameter, const float* grad, float* mean,
               float* square, float* updated);
  /// to[j * to_stride + i] = from[i * from_stride + j].
  void (*transpose)(Index rows, Index columns, const float* from, Index from_stride, float* to, Index to_stride);

  /// The softmax of `scale * x` in place, or zeros if all are -inf. Returns the logarithm of its denominator.
  float (*attention_softmax)(Index count, float scale, float* x);
  /// Turns the gradient of the weights into that of the scores before their scaling, in place.
  void (*attention_softmax_backward)(Index count, float scale, const float* weights, float* grad);
  /// Turns each pair of `x[i]` and `x[half + i]`.
  void (*rotate)(Index half, const float* x, const float* cosines, const float* sines, float* y);
  RowMoments (*row_norm)(const RowNorm& norm, const float* x, float* y);
  /// Adds the weight's gradient to `sums`, and the bias's after it.
  void (*row_norm_backward)(const RowNorm& norm, const float* x, const float* grad, float* dx, float* sums);
  void (*cell)(const CellStep& step, float* next);
  /// `carried` is the gradient of `next`. It becomes that of the state before, but for the path through the weight.
  void (*cell_backward)(const CellStep& step, const float* next, float* carried, float* of_input, float* of_hidden);

  // These go over `pixels` times `channels` floats.
  void (*finish)(Index pixels, Index channels, const float* x, const Finish& finish, float* y);
  /// Adds the sums of `u` and of `u * (x - centre)`, where `u` is `other`, or `x - centre` if that is null.
  void (*channel_sums)(Index pixels, Index channels, const float* x, const float* centre, const float* other,
                       float* sums, float* products);
  /// dx = grad * a + (x - centre) * b + c, with `a`, `b` and `c` one after the other in `abc`.
  void (*norm_backward)(Index pixels, Index channels, const float* x, const float* centre, const float* grad,
                        const float* abc, float* dx);
  /// `taps` may be null.
  void (*max_pool)(const WindowAxis& axis, Index channels, std::span<const PoolLine> lines, float* y,
                   std::uint8_t* taps);
  void (*max_unpool)(const WindowAxis& axis, Index channels, std::span<const PoolLine> lines, float* dx);

  /// Applies `finish` as a panel product does.
  void (*depthwise)(const DepthwiseRun& run, const float* source, const float* weight, const Finish& finish,
                    float* result);
  /// Adds to `dw`. `dy` has the layout of the forward result.
  void (*depthwise_weight_gradient)(const DepthwiseRun& run, const float* source, const float* dy, float* dw);

  /// Copies `columns` floats at each offset to a row of a panel, and fills it up with zeros.
  void (*pack_rows)(const float* from, std::span<const Index> offsets, Index columns, float* to);
  void (*product_f32)(const PanelProduct<float>& product);
  void (*product_f64)(const PanelProduct<double>& product);
  void (*dot_products)(const DotProducts& products);

  /// Rounds to the nearest, and keeps numbers that are too small to be normal.
  void (*to_bf16)(Index count, const float* x, std::uint16_t* y);

  // Winograd's transforms. A transformed tile has 36 planes, `plane` floats apart, which are written in whole vectors.
  /// From 6 by 6 pixels.
  void (*transform_input)(const float* const* pixels, Index channels, float* to, Index plane);
  /// From 4 by 4 pixels of the output's gradient, from channel `first` on.
  void (*transform_gradient)(const float* const* pixels, Index first, Index channels, float* to, Index plane);
  /// To 4 by 4 pixels at `offsets` in `y` and in the residual. A negative offset is outside.
  void (*transform_output)(const float* from, Index plane, Index channels, const Index* offsets, const Finish& finish,
                           float* y);
  /// From 9 taps of `count` floats each, which is a multiple of the panel width.
  void (*transform_weight)(const float* taps, Index count, float* to, Index plane);
  /// To 3 by 3 taps.
  void (*transform_weight_gradient)(const float* from, Index plane, Index count, float* taps, Index row_stride,
                                    Index column_stride);

  // These three are null without bf16 instructions. A pair of bf16 takes the place of a float.
  /// Rounds the `runs` of each row, whose `to` count bf16, and fills the last pair up with a zero.
  void (*round_runs)(const float* from, std::span<const Index> rows, std::span<const Run> runs, Index stride,
                     float* to) = nullptr;
  /// Pairs each even line with the next, or with zeros. Each run is at most a vector, and is written as a whole one.
  void (*pair_lines)(const float* from, std::span<const Index> lines, std::span<const Run> runs, Index stride,
                     float* to) = nullptr;
  void (*product_bf16)(const PanelProduct<float>& product) = nullptr;
  bool has_fast_bf16_vectors = false;

  // These three are null without AMX. A thread claims the unit before its products, and releases it after them.
  void (*claim_amx)() = nullptr;
  void (*release_amx)() = nullptr;
  /// Reads `a` in whole registers, by `a_stride` instead of its offsets. Its rows end in zeros, and `b` is packed.
  void (*product_amx)(const PanelProduct<float>& product, Index a_stride) = nullptr;

  /// In the order of `Rounding`.
  std::array<QuantizedKernels, 2> quantized = {};
  ByteKernels bytes = {};
  /// These leave no excess, but may be slower.
  ByteKernels bytes_without_excess = {};
  /// Arranges a matrix of bytes, whose rows are `stride` apart, as the right one of an `Int8Product` without scales.
  /// It is 0 past the depth.
  void (*pack_bytes)(Index depth, Index columns, const std::uint8_t* b, Index stride, std::byte* panels) = nullptr;
  /// The same for a matrix whose columns are contiguous, and `stride` apart.
  decltype(pack_bytes) pack_transposed_bytes = nullptr;
  /// Adds `excess b + shift column_sums - sum b_zero` to the `sums` of a product of bytes.
  void (*complete_row)(const RowOfSums& row, Index count, std::uint32_t* sums) = nullptr;
  /// The least and the greatest of `x` and 0, or NaN for both if any is not finite.
  std::array<float, 2> (*bounds)(Index count, const float* x) = nullptr;
  /// round(x / scale) + zero_point, clamped to a byte.
  void (*quantize)(Index count, const float* x, float scale, float zero_point, std::uint8_t* y) = nullptr;
  /// Truncates, and returns false if a value is not within the range of a byte. `y` is then of no use.
  bool (*to_bytes)(Index count, const float* x, std::uint8_t* y) = nullptr;
  /// The same for i32.
  bool (*to_words)(Index count, const float* x, std::int32_t* y) = nullptr;
};

/// The kernels for this processor's best instruction set, or for the one that `KILN_CPU_TARGET` names.
const SimdKernels& simd();

}  // namespace kiln::detail::cpu
