#include "decomposition.hpp"

namespace kiln::detail::onnx {
namespace {

using DecomposedOps = WithSpatial<op::ConvBackwardWeight, op::MaxPoolWithIndicesBackward,
                                  op::AdaptiveMaxPoolWithIndices, op::AdaptiveMaxPoolBackward, op::AvgPoolBackward,
                                  op::AdaptiveAvgPoolBackward, op::InterpolateBackward, op::PadBackward>::
    And<op::ActivationBackward, op::HardtanhBackward, op::GeluTanhBackward, op::SoftmaxBackward, op::Norm,
        op::NormBackward, op::RmsNormBackward, op::AttentionBackward, op::Recurrence, op::RecurrenceBackward,
        op::NllLoss, op::NllLossBackward, op::CrossEntropy, op::LinearCrossEntropy, op::PointLoss,
        op::PointLossBackward, op::TfConv3d, op::TfConv3dBackpropInput, op::TfConv3dBackpropFilter>;

}  // namespace

std::optional<std::vector<graph::Capture::Primitive>> record_decomposition(
    const graph::AnyOp& op, std::vector<graph::Capture::Primitive> operands) {
  std::optional<std::vector<graph::Capture::Primitive>> results;
  const auto try_as = [&]<class O>(const O* known) {
    if (known == nullptr) return;
    results = call_flat(OperandMetas<O>{}, std::span(operands), op.absent_operands(),
                        [&](const auto&... each) { return known->template decompose<graph::Capture>(each...); });
  };
  [&]<class... O>(TypeList<O...>) { (try_as(op.as<O>()), ...); }(DecomposedOps{});
  return results;
}

}  // namespace kiln::detail::onnx
