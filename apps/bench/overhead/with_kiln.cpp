// With an argument: trains a small conv net, then prints the nanoseconds of one tracked op, forward and backward.

#ifndef TRAINER_ONLY
#include <chrono>
#endif
#include <iostream>
#include <kiln/autodiff.hpp>
#include <kiln/cpu.hpp>
#include <kiln/kiln.hpp>

using B = kiln::Autodiff<kiln::Cpu>;

struct Net {
  kiln::nn::Conv2d<B> conv{{.in_channels = 1, .out_channels = 8, .kernel_size = 3, .padding = 1}};
  kiln::nn::Linear<B> fc{{.in_features = 128, .out_features = 2}};
};

int main(int argc, char**) {
  const auto x = kiln::Tensor<B, 1>::ones({16}).require_grad();
  if (argc < 2) return 0;

  Net net;
  kiln::optim::Adam<B> adam;
  const auto features =
      kiln::max_pool2d(kiln::relu(net.conv.forward(kiln::Tensor<B, 4>::randn({2, 1, 8, 8}))), {.kernel_size = 2});
  adam.step(net, kiln::cross_entropy(net.fc.forward(kiln::flatten(features)), kiln::arange<B>(2)).backward());

#ifndef TRAINER_ONLY
  const auto factor = kiln::Tensor<B, 1>::ones({16});
  const auto start = std::chrono::steady_clock::now();
  for (int round = 0; round < 2000; ++round) {
    auto y = x;
    for (int i = 0; i < 100; ++i) y = y * factor;
    if (kiln::sum(y).backward().empty()) return 1;
  }
  std::cout << (std::chrono::steady_clock::now() - start) / std::chrono::nanoseconds(200'000) << '\n';
#endif
}
