#pragma once

#include "kiln/ops/activation.hpp"
#include "kiln/ops/adam.hpp"
#include "kiln/ops/attention.hpp"
#include "kiln/ops/backend.hpp"
#include "kiln/ops/conv.hpp"
#include "kiln/ops/int8.hpp"
#include "kiln/ops/linalg.hpp"
#include "kiln/ops/loss.hpp"
#include "kiln/ops/norm.hpp"
#include "kiln/ops/pool.hpp"
#include "kiln/ops/recurrence.hpp"
#include "kiln/ops/resample.hpp"
#include "kiln/ops/rope.hpp"
#include "kiln/ops/round_weights.hpp"
#include "kiln/ops/special.hpp"
#include "kiln/ops/tensorflow.hpp"

namespace kiln::detail {

template <template <std::size_t> class... Spatial>
struct WithSpatial {
  template <class... Plain>
  using And = TypeList<Plain..., Spatial<1>..., Spatial<2>..., Spatial<3>...>;
};

template <class O, class... All>
constexpr std::size_t position_in(TypeList<All...>) {
  std::size_t position = 0;
  static_cast<void>(((std::same_as<O, All> || (++position, false)) || ...));
  return position;
}

template <class... All>
constexpr std::size_t length_of(TypeList<All...>) {
  return sizeof...(All);
}

}  // namespace kiln::detail

namespace kiln::op {

/// Every op that Kiln defines, and so every op that a graph can hold.
using All = detail::WithSpatial<Conv, ConvBackwardInput, ConvBackwardWeight, ConvTranspose, MaxPool, MaxPoolWithIndices,
                                MaxPoolWithIndicesBackward, AdaptiveMaxPool, AdaptiveMaxPoolWithIndices,
                                AdaptiveMaxPoolBackward, AvgPool, AvgPoolBackward, AdaptiveAvgPool,
                                AdaptiveAvgPoolBackward, Interpolate, InterpolateBackward, Pad, PadBackward>::
    And<Constant, Full, FullLike, Random, DropoutMask, Cast, ToDevice, Detach, Unary, Binary, Compare, Where, AddScaled,
        Reduce, ArgReduce, Variance, LogSumExp, Cumsum, Sort, Reshape, Flatten, Squeeze, Unsqueeze, Permute, Expand,
        Slice, SliceAssign, Concat, Flip, Gather, ScatterAdd, IndexSelect, IndexAdd, OneHot, MatrixProduct, Matmul,
        Linear, Activation, ActivationBackward, Softmax, SoftmaxBackward, ConvWeightLayout, Norm, NormBackward,
        BatchNormInference, RunningStatistics, NllLoss, NllLossBackward, CrossEntropy, PointLoss, PointLossBackward,
        AdamStep, TfConv3d, TfConv3dBackpropInput, TfConv3dBackpropFilter, TopK, Prod, Attention, AttentionBackward,
        RmsNorm, RmsNormBackward, Rope, Recurrence, RecurrenceBackward, LinearCrossEntropy, Hardtanh, HardtanhBackward,
        GeluTanh, GeluTanhBackward, RoundWeights, IntegerProduct, Arange, Special, SpecialBinary, Factorize,
        SolveTriangular, Fft, RealFft, IntegerLinear, QuantizeDynamically>;

}  // namespace kiln::op
