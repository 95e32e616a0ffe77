#include <catch2/catch_get_random_seed.hpp>
#include <catch2/catch_template_test_macros.hpp>
#include <fstream>

#include "kiln/debug.hpp"
#include "support.hpp"

namespace kiln::test {
namespace {

/// The most bytes that `work` had in memory at once, beyond what the process had before.
std::int64_t peak_memory_of(const auto& work) {
  const auto status = [](const std::string& key) {
    std::ifstream file("/proc/self/status");
    std::string word;
    while (file >> word && word != key) {
    }
    std::int64_t kilobytes = 0;
    file >> kilobytes;
    return kilobytes * 1024;
  };
  std::ofstream("/proc/self/clear_refs") << 5;  // resets the peak
  const std::int64_t before = status("VmHWM:");
  work();
  return status("VmHWM:") - before;
}

}  // namespace

TEST_CASE("attention over 8,192 positions never holds its scores", "[.large]") {
  constexpr std::int64_t length = 8192;
  const auto q = Tensor<Training, 4>::randn({1, 2, length, 8}).require_grad();
  const std::int64_t peak = peak_memory_of([&] {
    const auto gradients = sum(scaled_dot_product_attention(q, q, q, {.is_causal = true})).backward();
    CHECK(std::isfinite(sum(gradients.at(q)).item()));
  });
  constexpr std::int64_t scores = 2 * length * length * sizeof(float);
  CHECK(peak < scores / 8);
}

TEST_CASE("a key-value cache gives what the whole sequence gives", "[sequence]") {
  const nn::TransformerEncoderLayer<Base> layer{
      {.d_model = 8, .nhead = 2, .dim_feedforward = 6, .dropout = 0, .batch_first = true, .norm_first = true}};
  const auto x = Tensor<Base, 3>::randn({2, 9, 8});
  nn::KeyValueCache<Base> cache;
  std::vector<Tensor<Base, 3>> pieces;
  for (const std::int64_t end : {3, 4, 5, 8, 9})
    pieces.push_back(layer.forward(slice(x, 1, cache.size(), end), {.is_causal = true}, &cache));
  CHECK(error_of(concat(pieces, 1).data(), layer.forward(x, {.is_causal = true}).data()) < 1e-5);
}

TEST_CASE("a copy of a key-value cache goes its own way", "[sequence]") {
  const auto position = [](float value) { return Tensor<Base, 4>::full({1, 1, 1, 1}, value); };
  nn::KeyValueCache<Base> cache;
  for (const float value : {1.F, 2.F, 3.F}) cache.append(position(value), position(value));
  nn::KeyValueCache<Base> copy = cache;
  cache.append(position(4), position(4));
  CHECK(copy.append(position(7), position(7)).first.to_vector() == Floats{1, 2, 3, 7});
  CHECK(cache.append(position(5), position(5)).second.to_vector() == Floats{1, 2, 3, 4, 5});
  CHECK_THROWS_WITH(cache.append(Tensor<Base, 4>::zeros({2, 1, 1, 1}), Tensor<Base, 4>::zeros({2, 1, 1, 1})),
                    says("do not continue"));
}

// Backends keep a packed copy of a weight that is used again.
TEST_CASE("an LSTM is right at each size that it meets in turn, and follows its updates", "[sweep]") {
  nn::LSTM<Base> lstm{{.input_size = 40, .hidden_size = 72, .bidirectional = true}};
  for (int update = 0; update < 2; ++update) {
    const auto exact = to(lstm, DType::f64);
    for (const auto& [steps, batch] : {std::pair(5, 1), {1, 1}, {9, 3}, {2, 70}}) {
      const auto x = Tensor<Base, 3>::randn({steps, batch, 40});
      const auto [output, state] = lstm.forward(x);
      const auto expected = exact.forward(x.to(DType::f64));
      CHECK(error_of(output.data(), expected.output.data()) < 1e-5);
      CHECK(error_of(state.c.data(), expected.state.c.data()) < 1e-5);
      for (int again = 0; again < 2; ++again) CHECK(error_of(lstm.forward(x).output.data(), output.data()) == 0);
    }
    nn::walk(lstm, [](const std::string&, nn::AnyParameter auto& weight) {
      auto value = weight.get();
      weight.set(zeros_like(value));
      weight.set(relu(std::move(value)));  // in place
    });
  }
}

TEMPLATE_TEST_CASE("a recurrent layer reads many tokens of a small vocabulary as it reads their embeddings",
                   "[sequence]", nn::LSTM<Training>, nn::GRU<Training>) {
  const std::optional<std::int64_t> padding = GENERATE(std::optional<std::int64_t>(), std::optional<std::int64_t>(2));
  const nn::Embedding<Training> table{{5, 6, padding}};
  const TestType layer{{.input_size = 6,
                        .hidden_size = 7,
                        .num_layers = 2,
                        .batch_first = GENERATE(true, false),
                        .bidirectional = true}};
  const auto ids = reshape(remainder(arange<Training>(25) * 3 + (arange<Training>(25) > 11), 5), {5, 5});
  const auto lengths = Tensor<Training, 1, Int>::from({5, 2, 4, 5, 1}, {5});
  const auto results = [&](const auto& forward) {
    const Tensor<Training, 3> output = forward(layer.forward(Tensor<Training, 3>::ones({5, 5, 6})).state).output;
    const auto gradients = sum(sin(output)).backward();
    return std::array{output.data(), gradients.at(table.weight).data(), gradients.at(layer.weights[1].weight_ih).data(),
                      gradients.at(*layer.weights[0].bias_ih).data()};
  };
  const auto found = results([&](const auto& first) { return layer.forward_tokens(table, ids, first, lengths); });
  const auto expected = results([&](const auto& first) { return layer.forward(table.forward(ids), first, lengths); });
  for (std::size_t i = 0; i < found.size(); ++i) CHECK(error_of(found[i], expected[i]) < 1e-5);
}

TEST_CASE("a recurrent layer multiplies a small table, and not each of many tokens", "[sequence]") {
  const nn::Embedding<Base> table{{5, 6}};
  const nn::GRU<Base> gru{{.input_size = 6, .hidden_size = 7}};
  const debug::Profiler profiler;
  gru.forward_tokens(table, Tensor<Base, 2, Int>::zeros({20, 10}));
  const std::vector<debug::OpCost> costs = profiler.costs();
  const auto product = std::ranges::find(costs, "linear", &debug::OpCost::op);
  REQUIRE(product != costs.end());
  CHECK(product->bytes == 420);  // 5 tokens, with 3 gates of 7 floats
}

// On LibTorch, f32 is oneDNN's kernel, so this runs under each of the sweep's settings.
TEST_CASE("LSTMs of any size give the values and gradients of f64", "[sweep]") {
  seed(Catch::getSeed());
  Generator sizes(Catch::getSeed());
  for (int draw = 0; draw < 12; ++draw) {
    const std::int64_t samples = 1 + sizes.below(draw % 2 == 0 ? 3 : 20);
    const std::int64_t width = 1 + sizes.below(draw % 3 == 0 ? 4 : 140);
    const auto x = Tensor<Training, 3>::randn({1 + sizes.below(6), samples, 1 + sizes.below(40)});
    const auto first = Tensor<Training, 3>::randn({2, samples, width});
    nn::LSTM<Training> lstm{{.input_size = x.size(2), .hidden_size = width, .bidirectional = true}};
    INFO(to_string(x.shape()) << " to " << width);
    const auto results = [&](DType dtype) {
      nn::walk(lstm, [&](const std::string&, nn::AnyParameter auto& weight) { weight.set(weight.to(dtype)); });
      const auto input = x.to(dtype).require_grad();
      const auto initial = first.to(dtype).require_grad();
      const auto [output, state] = lstm.forward(input, {{initial, initial * 2}});
      const auto gradients = (sum(square(output)) + sum(state.h * state.c)).backward();
      std::vector all{output.data(), state.c.data(), gradients.at(input).data(), gradients.at(initial).data(),
                      inner(lstm).forward(input.inner()).output.data()};
      nn::walk(lstm, [&](const std::string&, const nn::AnyParameter auto& weight) {
        all.push_back(gradients.at(weight).data());
      });
      return all;
    };
    const std::vector<TensorData> found = results(DType::f32);
    const std::vector<TensorData> expected = results(DType::f64);
    for (std::size_t i = 0; i < found.size(); ++i) CHECK(error_of(found[i], expected[i]) < 1e-4);
  }
}

TEST_CASE("a recurrent layer goes on from its state", "[sequence]") {
  const nn::LSTM<Base> lstm{{.input_size = 3, .hidden_size = 4, .num_layers = 2}};
  const auto x = Tensor<Base, 3>::randn({6, 2, 3});
  const auto rest = lstm.forward(slice(x, 0, 4), lstm.forward(slice(x, 0, 0, 4)).state).output;
  CHECK(error_of(rest.data(), slice(lstm.forward(x).output, 0, 4).data()) < 1e-5);
  CHECK_THROWS_WITH(lstm.forward(x, {}, Tensor<Base, 1, Int>::from({6, 7}, {2})), says("length") && says("7"));
}

}  // namespace kiln::test
