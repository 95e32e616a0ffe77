#include <future>

#include "kiln/autocast.hpp"
#include "kiln/graph/compile.hpp"
#include "support.hpp"

// What docs/serving.md calls safe across threads. The preset sanitize-threads runs these under the thread sanitizer.
namespace kiln::test {
namespace {

template <Backend B>
struct ServedNet {
  nn::Conv2d<B> conv{{.in_channels = 16, .out_channels = 32, .kernel_size = 3, .padding = 1}};
  nn::BatchNorm2d<B> norm{{32}};
  nn::Linear<B> hidden{{32 * 6 * 6, 64}};

  Tensor<B, 2> forward(const Tensor<B, 4>& x) const {
    return hidden.forward(flatten(max_pool2d(relu(norm.forward(conv.forward(x))), {.kernel_size = 2})));
  }
};

/// The threads come first, so that they also race to fill the caches.
void check_from_threads(const std::function<TensorData(int)>& request) {
  constexpr int kinds = 3;
  std::vector<std::future<std::vector<TensorData>>> threads;
  while (threads.size() < 4) {
    threads.push_back(std::async(std::launch::async, [&] {
      std::vector<TensorData> answers;
      while (answers.size() < std::size_t{2} * kinds)
        answers.push_back(request(static_cast<int>(answers.size() % kinds)));
      Base::sync(Device::cpu());
      return answers;
    }));
  }
  for (auto& thread : threads) {
    const std::vector<TensorData> answers = thread.get();
    for (int i = 0; i < 2 * kinds; ++i) CHECK(error_of(answers[i], request(i % kinds)) < 1e-5);
  }
}

template <class B>
Tensor<B, 4> batch_of(int kind) {
  return Tensor<B, 4>::from(op::Random{.shape = {1 + 4 * kind, 16, 12, 12}}.generate());
}

}  // namespace

TEST_CASE("threads share a model, also a compiled, quantized or mixed one", "[serving]") {
  ServedNet<Base> net;
  check_from_threads([&](int kind) { return net.forward(batch_of<Base>(kind)).data(); });
  const auto compiled = compile(net);
  check_from_threads([&](int kind) { return compiled.forward(batch_of<Base>(kind)).data(); });
  const auto mixed = to_backend<Autocast<Base>>(net);
  check_from_threads([&](int kind) { return mixed.forward(batch_of<Autocast<Base>>(kind)).data(); });
  nn::quantize(net);
  check_from_threads([&](int kind) { return net.forward(batch_of<Base>(kind)).data(); });
}

TEST_CASE("threads share a tensor that has not been computed yet", "[serving]") {
  const ServedNet<Base> net;
  const Tensor<Base, 4> features = relu(net.norm.forward(net.conv.forward(batch_of<Base>(1))));
  check_from_threads([&](int kind) {
    if (kind == 0) return from_memory<Base, 4>(memory_of(features)).data();
    return max_pool2d(features, {.kernel_size = kind + 1}).data();
  });
}

TEST_CASE("threads take gradients of one model, and draw random numbers", "[serving]") {
  const ServedNet<Training> net;
  check_from_threads([&](int kind) {
    const auto nothing = Tensor<Training, 0>::rand({}) * 0;
    return (sum(net.forward(batch_of<Training>(kind))) + nothing).backward().at(net.hidden.weight.get()).data();
  });
}

}  // namespace kiln::test
