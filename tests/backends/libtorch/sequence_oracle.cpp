#include <torch/nn.h>
#undef CHECK  // LibTorch's logging has a macro of this name

#include "kiln/libtorch/interop.hpp"
#include "support.hpp"

namespace kiln::test {
namespace {

namespace tn = torch::nn;
using Sequences = Tensor<Training, 3>;

/// Gives the twin the layer's weights by name, then compares the outputs and all gradients.
void check_sequence_layer(auto layer, auto twin, const auto& forward, const auto& twin_forward) {
  INFO(twin->name());
  nn::walk(layer, [&](const std::string& name, nn::AnyParameter auto& parameter) {
    nn::init::normal(parameter, 0, 0.4);
    twin->named_parameters()[name].data().copy_(to_aten(parameter.inner()));
  });
  CHECK(nn::state_dict(layer).size() == twin->parameters().size());
  const auto x = Sequences::randn({5, 3, 8}).require_grad();
  const at::Tensor twin_x = to_aten(x.inner()).requires_grad_();
  const Sequences y = forward(layer, x);
  const at::Tensor twin_y = twin_forward(twin, twin_x);
  const auto seed = randn_like(y.inner());
  twin_y.backward(to_aten(seed));
  const auto gradients = y.backward(seed);
  CHECK(error_of(y.data(), from_aten<3>(twin_y).data()) < 1e-5);
  CHECK(error_of(gradients.at(x).data(), from_aten<3>(twin_x.grad()).data()) < 1e-4);
  nn::walk(layer, [&]<nn::AnyParameter P>(const std::string& name, const P& parameter) {
    INFO(name);
    CHECK(error_of(gradients.at(parameter).data(), from_aten<P::rank>(twin->named_parameters()[name].grad()).data()) <
          1e-4);
  });
}

/// The last keys of two of the three sequences.
Tensor<Training, 2, Bool> padding() {
  return unsqueeze(arange<Training>(5), 0) >= Tensor<Training, 2, Int>::from({5, 2, 4}, {3, 1});
}

at::Tensor later_positions() { return torch::full({5, 5}, -INFINITY).triu(1); }

}  // namespace

TEST_CASE("MultiheadAttention matches LibTorch's, with masks and with other key widths", "[libtorch]") {
  check_sequence_layer(
      nn::MultiheadAttention<Training>{{8, 2}}, tn::MultiheadAttention(8, 2),
      [](const auto& layer, const Sequences& x) {
        return layer.forward(x, x * 2, x * 3, {.key_padding_mask = padding(), .is_causal = true});
      },
      [](auto& twin, const at::Tensor& x) {
        return std::get<0>(twin->forward(x, x * 2, x * 3, to_aten(padding().inner()), true, later_positions()));
      });
  check_sequence_layer(
      nn::MultiheadAttention<Training>{{.embed_dim = 8, .num_heads = 4, .kdim = 5, .vdim = 5}},
      tn::MultiheadAttention(tn::MultiheadAttentionOptions(8, 4).kdim(5).vdim(5)),
      [](const auto& layer, const Sequences& x) { return layer.forward(x, slice(x, 2, 0, 5), slice(x, 2, 3)); },
      [](auto& twin, const at::Tensor& x) { return std::get<0>(twin->forward(x, x.slice(2, 0, 5), x.slice(2, 3))); });
}

TEST_CASE("transformer layers match LibTorch's", "[libtorch]") {
  const nn::TransformerLayerOptions options{.d_model = 8, .nhead = 2, .dim_feedforward = 6, .dropout = 0};
  check_sequence_layer(
      nn::TransformerEncoderLayer<Training>{options},
      tn::TransformerEncoderLayer(tn::TransformerEncoderLayerOptions(8, 2).dim_feedforward(6).dropout(0)),
      [](const auto& layer, const Sequences& x) { return layer.forward(x, {.key_padding_mask = padding()}); },
      [](auto& twin, const at::Tensor& x) { return twin->forward(x, at::Tensor(), to_aten(padding().inner())); });
  check_sequence_layer(
      nn::TransformerDecoderLayer<Training>{options},
      tn::TransformerDecoderLayer(tn::TransformerDecoderLayerOptions(8, 2).dim_feedforward(6).dropout(0)),
      [](const auto& layer, const Sequences& x) { return layer.forward(x, slice(x, 0, 1), {.is_causal = true}); },
      [](auto& twin, const at::Tensor& x) { return twin->forward(x, x.slice(0, 1), later_positions()); });
}

TEST_CASE("stacked bidirectional recurrent layers match LibTorch's", "[libtorch]") {
  nn::RecurrentOptions options{.input_size = 8, .hidden_size = 4, .num_layers = 2, .bidirectional = true};
  const auto output = [](const auto& layer, const Sequences& x) { return layer.forward(x).output; };
  const auto twin_output = [](auto& twin, const at::Tensor& x) { return std::get<0>(twin->forward(x)); };
  check_sequence_layer(nn::GRU<Training>{options}, tn::GRU(tn::GRUOptions(8, 4).num_layers(2).bidirectional(true)),
                       output, twin_output);
  options.nonlinearity = nn::Nonlinearity::relu;
  options.batch_first = true;
  check_sequence_layer(
      nn::RNN<Training>{options},
      tn::RNN(tn::RNNOptions(8, 4).num_layers(2).bidirectional(true).batch_first(true).nonlinearity(torch::kReLU)),
      output, twin_output);
}

TEST_CASE("an LSTM with lengths matches LibTorch's on a packed sequence", "[libtorch]") {
  const auto lengths = Tensor<Training, 1, Int>::from({2, 5, 3}, {3});
  check_sequence_layer(
      nn::LSTM<Training>{{.input_size = 8, .hidden_size = 4, .num_layers = 2, .bidirectional = true}},
      tn::LSTM(tn::LSTMOptions(8, 4).num_layers(2).bidirectional(true)),
      [&](const auto& layer, const Sequences& x) {
        const auto [output, state] = layer.forward(x, {}, lengths);
        return concat({output, concat({state.h, state.c}, 2)}, 0);
      },
      [&](auto& twin, const at::Tensor& x) {
        const auto [packed, state] = twin->forward_with_packed_input(
            tn::utils::rnn::pack_padded_sequence(x, to_aten(lengths.inner()), false, false));
        return torch::cat({std::get<0>(tn::utils::rnn::pad_packed_sequence(packed)),
                           torch::cat({std::get<0>(state), std::get<1>(state)}, 2)});
      });
}

}  // namespace kiln::test
