#pragma once

#include "kiln/ops/conv.hpp"

/// TensorFlow's 3-D convs: activations are [N, D, H, W, C] and filters [D, H, W, in, out]. They lower to Kiln's.
namespace kiln {

/// TensorFlow's "VALID", for no padding, and "SAME", for an output of ceil(input / stride).
enum class TfPadding : std::uint8_t { valid, same };
constexpr auto names_of(TfPadding) { return names("VALID", "SAME"); }

/// The attributes of `tf.nn.conv3d`.
struct TfConv3dOptions {
  static constexpr std::string_view type_name = "TfConv3dOptions";
  Dims strides = {1, 1, 1, 1, 1};        ///< For [N, D, H, W, C], with 1 at both ends.
  TfPadding padding = TfPadding::valid;  ///< "VALID" or "SAME".
  Dims dilations = {1, 1, 1, 1, 1};      ///< For [N, D, H, W, C], with 1 at both ends.

  /// Checks the operands, and returns the equivalent options of Kiln's conv. Errors name `op`.
  ConvOptions<3> lower(const TensorMeta& input, const TensorMeta& filter, std::string_view op) const;
};

namespace detail {

inline const op::Permute tf_activation_order{{0, 4, 1, 2, 3}};
inline const op::Permute tf_filter_order{{4, 3, 0, 1, 2}};

template <class B, class Backward>
Primitive<B> tf_backprop(const TfConv3dOptions& options, const Value<B>& input, const Value<B>& filter,
                         const Value<B>& out_backprop) {
  return apply<B>(Backward{options.lower(input.meta(), filter.meta(), Backward::name)},
                  apply<B>(tf_activation_order, input), apply<B>(tf_filter_order, filter),
                  apply<B>(tf_activation_order, out_backprop));
}

}  // namespace detail

namespace op {

/// `tf.nn.conv3d`: `input` [N, D, H, W, C] and `filter` [D, H, W, C / groups, K] give [N, D', H', W', K].
struct TfConv3d {
  static constexpr std::string_view name = "conv3d";
  static constexpr Gradient gradient = Gradient::decompose;
  TfConv3dOptions options;  ///< Strides, padding and dilations.

  TensorMeta infer(const TensorMeta& input, const TensorMeta& filter) const;

  template <class B>
  Result<B, TfConv3d> decompose(const Value<B>& input, const Value<B>& filter) const {
    const Conv<3> conv{options.lower(input.meta(), filter.meta(), name)};
    return apply<B>(detail::tf_activation_order.inverse(),
                    apply<B>(conv, apply<B>(detail::tf_activation_order, input),
                             apply<B>(detail::tf_filter_order, filter), std::nullopt));
  }
};

/// The gradient of the input of `TfConv3d`. Only the shape of `input` is used.
struct TfConv3dBackpropInput {
  static constexpr std::string_view name = "conv3d_backprop_input";
  static constexpr Gradient gradient = Gradient::decompose;
  TfConv3dOptions options;  ///< The forward op's attributes.

  TensorMeta infer(const TensorMeta& input, const TensorMeta& filter, const TensorMeta& out_backprop) const;

  template <class B>
  Result<B, TfConv3dBackpropInput> decompose(const Value<B>& input, const Value<B>& filter,
                                             const Value<B>& out_backprop) const {
    return apply<B>(detail::tf_activation_order.inverse(),
                    detail::tf_backprop<B, ConvBackwardInput<3>>(options, input, filter, out_backprop));
  }
};

/// The gradient of the filter of `TfConv3d`. Only the shape of `filter` is used.
struct TfConv3dBackpropFilter {
  static constexpr std::string_view name = "conv3d_backprop_filter";
  static constexpr Gradient gradient = Gradient::decompose;
  TfConv3dOptions options;  ///< The forward op's attributes.

  TensorMeta infer(const TensorMeta& input, const TensorMeta& filter, const TensorMeta& out_backprop) const;

  template <class B>
  Result<B, TfConv3dBackpropFilter> decompose(const Value<B>& input, const Value<B>& filter,
                                              const Value<B>& out_backprop) const {
    return apply<B>(detail::tf_filter_order.inverse(),
                    detail::tf_backprop<B, ConvBackwardWeight<3>>(options, input, filter, out_backprop));
  }
};

}  // namespace op
}  // namespace kiln
