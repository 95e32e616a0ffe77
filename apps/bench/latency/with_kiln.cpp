#include <kiln/kiln.hpp>
#include <kiln/onnx.hpp>
#include <kiln/realtime.hpp>

#include "contestants.hpp"

using namespace kiln;

namespace {

template <Backend B>
struct Mlp {
  nn::Linear<B> first{{16, 64}};
  nn::Linear<B> second{{64, 64}};
  nn::Linear<B> last{{64, 1}};

  auto forward(const Tensor<B, 2>& x) const {
    return std::tuple(last.forward(relu(second.forward(relu(first.forward(x))))));
  }
};

template <Backend B>
struct Lstm {
  nn::LSTM<B> lstm{{.input_size = 1, .hidden_size = lstm_width}};
  nn::Linear<B> head{{lstm_width, 1}};

  auto forward(const Tensor<B, 3>& x, const Tensor<B, 3>& h, const Tensor<B, 3>& c) const {
    const auto [output, state] = lstm.forward(x, nn::LSTMState<B>{h, c});
    return std::tuple(head.forward(output), state.h, state.c);
  }
};

template <Backend B>
struct Convs {
  std::vector<nn::Conv1d<B>> layers;
  nn::Conv1d<B> head{{.in_channels = conv_channels, .out_channels = 1, .kernel_size = 1}};

  auto forward(Tensor<B, 3> x) const {
    for (const nn::Conv1d<B>& layer : layers) x = tanh(layer.forward(x));
    return std::tuple(head.forward(x));
  }
};

template <std::size_t Rank>
using Captured = Tensor<graph::Capture, Rank>;

template <std::size_t... Rank>
Call prepared(const auto& model, Buffers& buffers, const std::string& onnx_file, const Tensor<Cpu, Rank>&... examples) {
  const auto plan = std::make_shared<RealtimePlan>(prepare_realtime(model, examples...));
  std::vector<onnx::Input> ports;
  for (const TensorData& x : {examples.data()...}) {
    ports.push_back({"input_" + std::to_string(ports.size()), x.shape().dims()});
    buffers.inputs.push_back({{x.shape().begin(), x.shape().end()}, x.to_vector<float>()});
  }
  for (const TensorMeta& y : plan->outputs())
    buffers.outputs.push_back({{y.shape.begin(), y.shape.end()}, std::vector<float>(y.shape.numel())});

  onnx::export_model(model, onnx_file, ports, [](const auto& twin, const onnx::Traced& given) {
    auto next = given.begin();
    const std::tuple inputs{Captured<Rank>(next++->second)...};
    onnx::Traced outputs;
    const auto add = [&](const auto&... y) {
      (outputs.emplace("output_" + std::to_string(outputs.size()), y.primitive()), ...);
    };
    std::apply(add, std::apply([&](const auto&... x) { return twin.forward(x...); }, inputs));
    return outputs;
  });

  std::vector<RealtimePlan::Input> inputs;
  std::vector<RealtimePlan::Output> outputs;
  for (const Buffer& x : buffers.inputs) inputs.emplace_back(x.values);
  for (Buffer& y : buffers.outputs) outputs.emplace_back(y.values);
  return [plan, inputs, outputs] { plan->run(inputs, outputs); };
}

}  // namespace

Call call_with_kiln(Model model, Buffers& buffers, const std::string& onnx_file) {
  if (model == Model::mlp) return prepared(Mlp<Cpu>(), buffers, onnx_file, Tensor<Cpu, 2>::randn({1, 16}));
  if (model == Model::lstm) {
    const auto state = Tensor<Cpu, 3>::randn({1, 1, lstm_width});
    return prepared(Lstm<Cpu>(), buffers, onnx_file, Tensor<Cpu, 3>::randn({1, 1, 1}), state, state);
  }
  Convs<Cpu> convs;
  for (const std::int64_t dilation : dilations) {
    const std::int64_t channels = convs.layers.empty() ? 1 : conv_channels;
    convs.layers.push_back(
        {{.in_channels = channels, .out_channels = conv_channels, .kernel_size = 3, .dilation = dilation}});
  }
  return prepared(convs, buffers, onnx_file, Tensor<Cpu, 3>::randn({1, 1, history + block}));
}
