#pragma once

#include "kiln/graph/capture.hpp"
#include "kiln/graph/execute.hpp"
#include "kiln/io/stored_tensors.hpp"
#include "kiln/nn/convert.hpp"
#include "kiln/nn/module.hpp"

namespace kiln {
namespace onnx {

/// An input of a model that is exported.
struct Input {
  std::string name;  ///< Its name in the file.
  /// With -1 for an open size. Open sizes on the same axis of different inputs are equal, as a batch's and a length
  /// are.
  Dims shape;
  DType dtype = DType::f32;  ///< Its dtype.
};

/// Named tensors of a model that is being traced. `Tensor<graph::Capture, Rank>(values.at(name))` is one of them.
using Traced = graph::Values<graph::Capture>;

}  // namespace onnx

namespace detail::onnx {

/// `record` makes the `weights` inputs of the recorder, and runs the model.
void export_recording(const std::string& path, std::vector<graph::Input> inputs, const StateDict& weights,
                      const std::function<kiln::onnx::Traced(graph::Recorder&, const kiln::onnx::Traced&)>& record,
                      const io::Metadata& metadata = {});

}  // namespace detail::onnx

namespace onnx {

/// `torch.onnx.export`: writes `model` in evaluation mode, with opset 18. `forward(model, inputs)` gets the model on
/// `graph::Capture` and its inputs as `Traced`, and returns the outputs so.
///
/// What the model computes from an open size is written as a formula. If it uses one as a plain number or loops over
/// it, that is an error which names the size. If it compares one, the file refuses sizes that would give another
/// answer.
template <nn::Model M, class Forward>
void export_model(const M& model, const std::string& path, const std::vector<Input>& inputs, const Forward& forward) {
  auto captured = [&] {
    const graph::Recorder discarded;
    return to_backend<graph::Capture>(model);
  }();
  nn::set_training(captured, false);
  // Quantized weights are written as the floats that they stand for.
  nn::walk(captured, [](const std::string&, nn::AnyParameter auto& parameter) { parameter.set_frozen(false); });
  std::vector<graph::Input> ports;
  ports.reserve(inputs.size());
  for (const auto& [name, shape, dtype] : inputs) ports.push_back({name, shape, dtype});
  detail::onnx::export_recording(path, ports, nn::state_dict(model),
                                 [&](graph::Recorder& recorder, const Traced& given) {
                                   recorder.make_inputs(captured);
                                   return forward(std::as_const(captured), given);
                                 });
}

/// The same for a model whose `forward` maps "input" to "logits": `export_model<4>(net, "net.onnx", {-1, 3, 32, 32})`,
/// or for token ids `export_model<2, Int>(gpt, "gpt.onnx", {-1, -1})`.
template <std::size_t Rank, class Kind = Float, nn::Model M>
void export_model(const M& model, const std::string& path, const Dims& shape) {
  export_model(
      model, path, {{"input", shape, dtype_of<typename Kind::Element>}},
      [](const auto& captured, const Traced& inputs) {
        return Traced{{"logits", captured.forward(Tensor<graph::Capture, Rank, Kind>(inputs.at("input"))).primitive()}};
      });
}

}  // namespace onnx
}  // namespace kiln
