// Layers for which a backend may have kernels that no single op reaches.

#include <catch2/generators/catch_generators.hpp>

#include "../cases/checks.hpp"
#include "backends.hpp"

namespace kiln::conformance {

TEST_CASE("a whole LSTM gives the values and gradients of one that goes step by step", "[recurrence]") {
  using Sequences = Tensor<Tracking, 3>;
  const nn::RecurrentOptions options{.input_size = 5,
                                     .hidden_size = 7,
                                     .num_layers = GENERATE(1, 3),
                                     .bias = GENERATE(true, false),
                                     .dropout = GENERATE(0.0, 0.5),
                                     .bidirectional = GENERATE(false, true)};
  INFO(to_json(options).dump());
  const nn::LSTM<Tracking> lstm{options};
  const auto x = Sequences::randn({4, 3, 5}).require_grad();
  const auto first = Sequences::randn({options.num_layers * options.directions(), 3, 7}).require_grad();
  const auto results = [&](const std::optional<Tensor<Tracking, 1, Int>>& lengths) {
    seed(3);
    const auto [output, state] = lstm.forward(x, {{first, first * 2}}, lengths);
    const auto gradients = (sum(square(output)) + sum(state.h * state.c)).backward();
    Arrays all{output.data(), state.h.data(), state.c.data(), gradients.at(x).data(), gradients.at(first).data()};
    nn::walk(lstm, [&](const std::string&, const nn::AnyParameter auto& weight) {
      all.push_back(gradients.at(weight).data());
    });
    return all;
  };
  const Arrays found = results(std::nullopt);
  const Arrays expected = results(Tensor<Tracking, 1, Int>::full({3}, 4));
  for (std::size_t i = 0; i < found.size(); ++i) check_close(found[i], expected[i]);
}

TEST_CASE("batch norm blends the mean and the unbiased variance into its running ones", "[norm]") {
  const nn::BatchNorm2d<Tracking> norm{{.num_features = 2, .momentum = 0.25}};
  const auto x = Tensor<Tracking, 4>::from({1, 3, 5, 5, 2, 6, 5, 5}, {2, 2, 1, 2});
  norm.forward(x);
  check_close(norm.running_mean.get().data(), reals({0.75, 1.25}).cast(DType::f32));
  check_close(norm.running_var.get().data(), reals({0.75 + 0.25 * 14 / 3, 0.75}).cast(DType::f32));
}

}  // namespace kiln::conformance
