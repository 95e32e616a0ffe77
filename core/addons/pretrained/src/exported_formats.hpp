#pragma once

#include "kiln/graph/capture.hpp"
#include "kiln/pretrained/exported_model.hpp"

namespace kiln::detail {

/// What this library needs of `kiln::onnx`.
struct OnnxSupport {
  using Captured = graph::Capture::Primitive;
  /// Makes the weights inputs of the recorder, and runs the model.
  using Forward = std::function<Captured(graph::Recorder& recorder, const Captured& input)>;

  pretrained::ExportedModel::Pointer (*open)(const std::string& path);
  pretrained::ExportedModel::Pointer (*open_bytes)(std::span<const std::byte> bytes);
  /// Exports a model from `input` to "logits".
  void (*write)(const std::string& path, const graph::Input& input, const StateDict& weights, const Forward& forward,
                const io::Metadata& metadata);
};

const OnnxSupport& onnx_support();

/// What it needs of `kiln::pt2`.
struct Pt2Support {
  pretrained::ExportedModel::Pointer (*open)(const std::string& path);
  pretrained::ExportedModel::Pointer (*open_bytes)(std::span<const std::byte> bytes);
};

}  // namespace kiln::detail

extern "C" const kiln::detail::OnnxSupport* kiln_onnx_support();
extern "C" const kiln::detail::Pt2Support* kiln_pt2_support();
