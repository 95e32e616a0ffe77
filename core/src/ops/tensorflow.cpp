#include "kiln/ops/tensorflow.hpp"

#include "check.hpp"

namespace kiln {
namespace {

using detail::Check;

PerAxis<3> spatial_entries(const Check& check, std::string_view option, const Dims& values) {
  check(values.size() == 5 && values[0] == 1 && values[4] == 1,
        "{} is {}, but must have five entries with 1 at both ends", option, values);
  return {values[1], values[2], values[3]};
}

TensorMeta tf_output(const TfConv3dOptions& options, const TensorMeta& input, const TensorMeta& filter,
                     std::string_view op) {
  const op::Conv<3> conv{options.lower(input, filter, op)};
  return detail::in_context(op, [&] {
    const TensorMeta y =
        conv.infer(detail::tf_activation_order.infer(input), detail::tf_filter_order.infer(filter), {});
    return detail::tf_activation_order.inverse().infer(y);
  });
}

}  // namespace

ConvOptions<3> TfConv3dOptions::lower(const TensorMeta& input, const TensorMeta& filter, std::string_view op) const {
  const Check check(op);
  check.has_rank("input", input, 5);
  check.has_rank("filter", filter, 5);
  check(filter.shape[3] > 0 && input.shape[4] % filter.shape[3] == 0,
        "the input {} has {} channels, which is no multiple of the {} that the filter {} expects", input.shape,
        input.shape[4], filter.shape[3], filter.shape);
  return {.stride = spatial_entries(check, "strides", strides),
          .padding = padding == TfPadding::same ? "same" : "valid",
          .dilation = spatial_entries(check, "dilations", dilations),
          .groups = input.shape[4] / filter.shape[3]};
}

namespace op {

TensorMeta TfConv3d::infer(const TensorMeta& input, const TensorMeta& filter) const {
  return tf_output(options, input, filter, name);
}

TensorMeta TfConv3dBackpropInput::infer(const TensorMeta& input, const TensorMeta& filter,
                                        const TensorMeta& out_backprop) const {
  Check(name).matches("out_backprop", out_backprop, tf_output(options, input, filter, name));
  return input;
}

TensorMeta TfConv3dBackpropFilter::infer(const TensorMeta& input, const TensorMeta& filter,
                                         const TensorMeta& out_backprop) const {
  Check(name).matches("out_backprop", out_backprop, tf_output(options, input, filter, name));
  return filter;
}

}  // namespace op
}  // namespace kiln
