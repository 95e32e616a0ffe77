#include <torch/torch.h>

#include "contestants.hpp"

namespace {

using Tensors = std::vector<torch::Tensor>;

std::function<Tensors(const Tensors&)> forward_of(Model model) {
  namespace nn = torch::nn;
  if (model == Model::lstm) {
    return [cell = nn::LSTMCell(1, lstm_width), head = nn::Linear(lstm_width, 1)](const Tensors& x) mutable {
      const auto [h, c] = cell(x[0][0], std::tuple(x[1][0], x[2][0]));
      return Tensors{head(h), h, c};
    };
  }
  nn::Sequential layers;
  if (model == Model::mlp) {
    layers = nn::Sequential(nn::Linear(16, 64), nn::ReLU(), nn::Linear(64, 64), nn::ReLU(), nn::Linear(64, 1));
  } else {
    for (const std::int64_t dilation : dilations) {
      const std::int64_t channels = layers->is_empty() ? 1 : conv_channels;
      layers->push_back(nn::Conv1d(nn::Conv1dOptions(channels, conv_channels, 3).dilation(dilation)));
      layers->push_back(nn::Tanh());
    }
    layers->push_back(nn::Conv1d(conv_channels, 1, 1));
  }
  return [layers](const Tensors& x) mutable { return Tensors{layers->forward(x[0])}; };
}

}  // namespace

Call call_with_torch(Model model, Buffers& buffers) {
  torch::set_num_threads(1);
  Tensors inputs;
  for (Buffer& x : buffers.inputs) inputs.push_back(torch::from_blob(x.values.data(), x.shape));
  return [forward = forward_of(model), inputs, &buffers] {
    const torch::InferenceMode without_gradients;
    const Tensors outputs = forward(inputs);
    for (std::size_t i = 0; i < outputs.size(); ++i)
      std::copy_n(outputs[i].data_ptr<float>(), outputs[i].numel(), buffers.outputs[i].values.begin());
  };
}
