#include "kiln/models.hpp"
#include "on_gpu.hpp"

namespace kiln::test {
namespace {

/// The output, and all gradients of its squares in one array. The weights and the input are the same on each device.
std::array<TensorData, 2> trained_once(Device device, DType products, const auto& make_model, const auto& forward) {
  const RunningOn running(device, products);
  seed(1);
  const auto model = make_model();
  const auto y = forward(model);
  const auto gradients = sum(y * y).backward();
  std::vector<Tensor<AnyBackend, 1>> all;
  nn::walk(model, [&](const std::string&, const nn::AnyParameter auto& weight) {
    all.push_back(reshape(gradients.at(weight.get()), {-1}));
  });
  return {y.data(), concat(all).data()};
}

void check_like_cpu(const auto& make_model, const auto& forward) {
  const auto expected = trained_once(Device::cpu(), DType::f32, make_model, forward);
  for (const auto& [products, tolerance] : {std::pair(DType::f32, 1e-4), std::pair(DType::bf16, 0.05)}) {
    CAPTURE(products);
    const auto found = trained_once(Device::cuda(1), products, make_model, forward);
    CHECK(found[0].dtype() == DType::f32);
    CHECK(error_of(found[0], expected[0]) < tolerance);
    CHECK(error_of(found[1], expected[1]) < tolerance);
  }
}

}  // namespace

TEST_CASE("transformers, conv nets and LSTMs compute on a GPU what they do on a CPU", "[cuda]") {
  const auto on_tokens = [](const auto& model) { return model.forward(reshape(arange<Dynamic>(24), {2, 12})); };
  check_like_cpu(
      [] {
        return models::Llama<Dynamic>::make({.vocab_size = 32,
                                             .hidden_size = 64,
                                             .intermediate_size = 48,
                                             .num_hidden_layers = 2,
                                             .num_attention_heads = 4,
                                             .num_key_value_heads = 2,
                                             .sliding_window = 5});
      },
      on_tokens);
  check_like_cpu(
      [] {
        return models::Gpt2<Dynamic>::make({.vocab_size = 32,
                                            .n_embd = 32,
                                            .n_layer = 2,
                                            .n_head = 2,
                                            .resid_pdrop = 0,
                                            .embd_pdrop = 0,
                                            .attn_pdrop = 0});
      },
      on_tokens);
  check_like_cpu([] { return models::Cnn<Dynamic>::make({{1, 12, 12}, 4}); },
                 [](const auto& model) { return model.forward(Tensor<Dynamic, 4>::randn({32, 1, 12, 12})); });
  check_like_cpu(
      [] { return nn::LSTM<Dynamic>{{.input_size = 5, .hidden_size = 6, .num_layers = 2, .bidirectional = true}}; },
      [](const auto& lstm) {
        const auto [output, state] = lstm.forward(Tensor<Dynamic, 3>::randn({7, 3, 5}));
        return sum(output, 2) + sum(sum(state.c, 2), 0);
      });
}

TEST_CASE("between products, activations stay in bf16, but count as f32 and are added in f32", "[cuda]") {
  const RunningOn gpu(Device::cuda(), DType::bf16);
  using Matrix = Tensor<Dynamic, 2>;
  const auto weight = Matrix::full({16, 16}, 0.25);
  const auto hidden = linear(Matrix::full({4, 16}, 0.25), weight);
  take_counts();
  const auto y = linear(silu(hidden) * reshape(transpose(hidden), {4, 16}), weight);
  CHECK(take_counts().casts == 1);  // the weight's
  CHECK(y.dtype() == DType::f32);

  auto total = hidden;
  for (int i = 0; i < 1000; ++i) total = total + hidden;
  CHECK(max(total).item() == 1001);
  CHECK(max(hidden * 1.001).item() == 1.001F);
}

TEST_CASE("one sum of two products stays in bf16, and a chain of sums does not, even through views", "[cuda]") {
  const RunningOn gpu(Device::cuda(), DType::bf16);
  using Matrix = Tensor<Dynamic, 2>;
  const auto weight = Matrix::full({16, 16}, 0.25);
  const auto hidden = linear(Matrix::full({16, 16}, 0.25), weight);
  take_counts();
  linear(relu(relu(hidden + hidden) + hidden), weight);
  CHECK(take_counts().casts == 1);  // the weight's

  auto total = hidden;
  for (int i = 0; i < 1000; ++i) total = transpose(total) + hidden;
  CHECK(max(total).item() == 1001);
}

TEST_CASE("both passes of a linear layer round its input, its weight and its gradient once each", "[cuda]") {
  const RunningOn gpu(Device::cuda(), DType::bf16);
  const auto x = Tensor<Dynamic, 2>::randn({32, 16}).require_grad();
  const auto weight = Tensor<Dynamic, 2>::randn({24, 16}).require_grad();
  take_counts();
  const auto gradients = sum(linear(x, weight)).backward();
  CHECK(take_counts().casts == 3);
}

TEST_CASE("a batch that goes to a GPU in pieces arrives whole", "[cuda]") {
  const auto x = reshape(arange<Base, Float>(5'000'001), {3, -1});
  take_counts();
  const auto uploaded = x.to(Device::cuda());
  CHECK(take_counts().uploads == 3);
  CHECK(uploaded.data() == x.data());
}

TEST_CASE("the square of a product in f16 does not overflow", "[cuda]") {
  const RunningOn gpu(Device::cuda(), DType::f16);
  const auto y = linear(Tensor<Dynamic, 2>::full({1, 16}, 20), Tensor<Dynamic, 2>::ones({1, 16}));
  CHECK((y * y).item() == 102400);
  CHECK((y * relu(y)).item() == 102400);
}

TEST_CASE("attention takes a view that is not aligned, and a fused layer serves a graph that is kept", "[cuda]") {
  const RunningOn gpu(Device::cuda());
  const auto whole = Tensor<Dynamic, 4>::randn({1, 2, 9, 18}).require_grad();
  const auto x = slice(whole, 3, 1, 17);
  const nn::LSTM<Dynamic> lstm{{.input_size = 32, .hidden_size = 4}};
  const auto total = sum(lstm.forward(merge_heads(scaled_dot_product_attention(x, x, x, {.dropout_p = 0.5}))).output);
  const TensorData first = total.backward({.keep_graph = true}).at(whole).data();
  CHECK(error_of(total.backward().at(whole).data(), first) < 1e-6);
  CHECK(take_counts().of("_scaled_dot_product_efficient_attention_backward") == 2);
}

TEST_CASE("a second derivative of attention sees the dropout of its forward pass", "[cuda]") {
  const RunningOn gpu(Device::cuda());
  using Twice = Autodiff<Training>;
  const auto x = Tensor<Twice, 4>::randn({1, 2, 9, 16});
  const auto values = Tensor<Twice, 4>::randn({1, 2, 9, 16}).require_grad();
  const auto total = sum(square(scaled_dot_product_attention(x, x, values, {.dropout_p = 0.5})));
  CHECK(sum(total.backward().at(values) * values.inner()).item() == Approx(2 * total.item()).epsilon(1e-4));
}

}  // namespace kiln::test
