#include "kiln/graph/compile.hpp"

#include <future>

#include "support.hpp"

namespace kiln::test {
namespace {

template <Backend B>
struct ResidualNet {
  nn::Conv2d<B> conv{{.in_channels = 16, .out_channels = 16, .kernel_size = 3, .padding = 1}};
  nn::BatchNorm2d<B> norm{{16}};
  nn::Dropout<B> dropout{{0.5}};
  nn::Linear<B> head{{16, 5}};

  Tensor<B, 2> forward(const Tensor<B, 4>& x) const {
    return head.forward(dropout.forward(mean(relu6(norm.forward(conv.forward(x)) + x), {2, 3})));
  }
};

/// With running statistics that differ from a new norm's, and in training mode.
ResidualNet<Training> used_net() {
  ResidualNet<Training> net;
  nn::walk(net, [](const std::string&, nn::AnyParameter auto& parameter) { nn::init::normal(parameter, 0, 0.3); });
  net.forward(Tensor<Training, 4>::randn({2, 16, 4, 4}) + 1);
  return net;
}

ResidualNet<Base> evaluating(const ResidualNet<Training>& net) {
  ResidualNet<Base> twin = inner(net);
  nn::set_training(twin, false);
  return twin;
}

}  // namespace

TEST_CASE("a compiled model gives the model's output in evaluation mode, for more shapes than it keeps", "[compile]") {
  const auto net = used_net();
  const auto compiled = compile(net);
  for (int i = 0; i < 40; ++i) {
    const auto x = Tensor<Base, 4>::randn({1 + i % 2, 16, 1 + i % 20, 5});
    CHECK(error_of(compiled.forward(x).data(), evaluating(net).forward(x).data()) < 1e-5);
  }
  CHECK_THROWS_WITH(compiled.forward(Tensor<Base, 4>::zeros({1, 3, 4, 4})), says("channels"));
}

TEST_CASE("a compiled model keeps its weights, and traces once for each shape", "[compile]") {
  nn::Linear<Base> layer{{3, 2}};
  const auto x = Tensor<Base, 2>::ones({1, 3});
  const TensorData expected = layer.forward(x).data();
  int calls = 0;
  const auto compiled = compile(layer, [&calls](const auto& model, const auto& input) {
    ++calls;
    return model.forward(input);
  });
  nn::init::normal(layer.weight, 5, 1);
  for (int i = 0; i < 3; ++i) CHECK(error_of(compiled.forward(x).data(), expected) < 1e-6);
  CHECK(calls == 1);
  CHECK(x.to_vector() == Floats{1, 1, 1});
}

TEST_CASE("a compiled model may branch on values and draw random numbers", "[compile]") {
  const nn::Linear<Base> layer{{1, 1}};
  const auto branching = compile(layer, [](const auto&, const auto& x) { return sum(x).item() > 0 ? x * 2 : x * 3; });
  CHECK(branching.forward(Tensor<Base, 1>::from({1}, {1})).item() == 2);
  CHECK(branching.forward(Tensor<Base, 1>::from({-1}, {1})).item() == -3);

  const auto noisy = compile(layer, [](const auto&, const auto& x) { return x + randn_like(x); });
  const auto zeros = Tensor<Base, 1>::zeros({4});
  seed(3);
  const std::array draws{randn_like(zeros).to_vector(), randn_like(zeros).to_vector()};
  seed(3);
  for (const Floats& draw : draws) CHECK(noisy.forward(zeros).to_vector() == draw);
}

TEST_CASE("a compiled model still checks its indices", "[compile]") {
  const auto compiled = compile(nn::Embedding<Base>{{4, 8}});
  CHECK(compiled.forward(Tensor<Base, 1, Int>::from({3}, {1})).shape() == Shape{1, 8});
  CHECK_THROWS_WITH(compiled.forward(Tensor<Base, 1, Int>::from({4}, {1})), says("4"));
}

TEST_CASE("a compiled model shows its plan, or says why it has none", "[compile]") {
  const nn::Linear<Base> layer{{3, 2}};
  const auto x = Tensor<Base, 2>::ones({4, 3});
  const graph::Graph plan = compile(layer, [](const auto& model, const auto& input) {
                              const auto y = model.forward(input);
                              return y * sigmoid(y);
                            }).plan(x);
  REQUIRE(plan.nodes().size() == 2);
  CHECK(plan.nodes()[1].op.name() == "silu");
  CHECK(plan.value("output_0").shape == Shape{4, 2});
  CHECK_THROWS_WITH(compile(layer, [](const auto&, const auto& input) { return input * sum(input).item(); }).plan(x),
                    says("no plan, since it reads the values of a tensor"));
  CHECK_THROWS_WITH(compile(layer, [](const auto&, const auto& input) { return rand_like(input); }).plan(x),
                    says("no plan, since it draws random numbers"));
}

TEST_CASE("an error that only planning meets is not swallowed", "[compile]") {
  const auto compiled = compile(nn::Linear<Base>{{1, 1}}, []<class B>(const auto&, const Tensor<B, 1>& x) {
    if (!std::same_as<B, Base>) throw Error("only while it is traced");
    return x;
  });
  CHECK_THROWS_WITH(compiled.forward(Tensor<Base, 1>::ones({1})), says("only while it is traced"));
}

TEST_CASE("a call goes on while another thread makes a plan", "[compile]") {
  std::promise<void> is_tracing;
  std::promise<void> has_run;
  std::future_status waited = std::future_status::timeout;
  const auto compiled = compile(nn::Linear<Base>{{1, 1}}, [&](const auto&, const auto& x) {
    // A size is a plain number here, as on any other backend.
    if (std::min(x.size(0), std::int64_t{5}) == 2) {
      is_tracing.set_value();
      waited = has_run.get_future().wait_for(std::chrono::seconds(30));
    }
    return -x;
  });
  auto slow = std::async(std::launch::async, [&] { return compiled.forward(Tensor<Base, 1>::ones({2})).to_vector(); });
  is_tracing.get_future().wait();
  CHECK(compiled.forward(Tensor<Base, 1>::ones({1})).item() == -1);
  has_run.set_value();
  CHECK(slow.get() == Floats{-1, -1});
  CHECK(waited == std::future_status::ready);
}

TEST_CASE("threads share one compiled model", "[compile]") {
  const auto net = used_net();
  const auto compiled = compile(net);
  const auto x = Tensor<Base, 4>::randn({3, 16, 6, 6});
  const auto last_output = [&](std::int64_t rows) {
    for (int i = 0; i < 10; ++i) compiled.forward(slice(x, 0, 0, 1 + i % 3)).data();
    return compiled.forward(slice(x, 0, 0, rows)).data();
  };
  std::vector<std::future<TensorData>> outputs(6);
  for (int i = 0; i < 6; ++i) outputs[i] = std::async(std::launch::async, last_output, 1 + i % 3);
  for (int i = 0; i < 6; ++i)
    CHECK(error_of(outputs[i].get(), evaluating(net).forward(slice(x, 0, 0, 1 + i % 3)).data()) < 1e-5);
}

}  // namespace kiln::test
