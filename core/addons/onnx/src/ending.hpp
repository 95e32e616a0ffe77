#pragma once

#include "proto.hpp"

namespace kiln::detail::onnx {

/// The nodes at the end of a model's first output.
struct Tail {
  kiln::onnx::Ending ending = kiln::onnx::Ending::logits;
  /// For a softmax or a sigmoid: the places in the graph of its node and of those after it.
  std::vector<int> nodes = {};

  static Tail of(const proto::ModelProto& model);
};

/// Whether it is one of the standard's own operators.
bool is_standard(const proto::NodeProto& node);
/// Whether the node gives its first input's values unchanged, in any shape.
bool only_reshapes(const proto::NodeProto& node);
/// Whether it gives them in another type.
bool only_converts(const proto::NodeProto& node);
/// Whether it is a product with weights, such as a linear layer or a conv.
bool is_layer(const proto::NodeProto& node);

}  // namespace kiln::detail::onnx
