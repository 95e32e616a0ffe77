// The same program as with_kiln.cpp, on LibTorch alone.

#include <torch/torch.h>

#ifndef TRAINER_ONLY
#include <chrono>
#endif
#include <iostream>

struct Net : torch::nn::Module {
  torch::nn::Conv2d conv = register_module("conv", torch::nn::Conv2d(torch::nn::Conv2dOptions(1, 8, 3).padding(1)));
  torch::nn::Linear fc = register_module("fc", torch::nn::Linear(128, 2));
};

int main(int argc, char**) {
  const auto x = torch::ones({16}).requires_grad_();
  if (argc < 2) return 0;

  Net net;
  torch::optim::Adam adam(net.parameters());
  const auto features = torch::max_pool2d(torch::relu(net.conv(torch::randn({2, 1, 8, 8}))), 2);
  torch::cross_entropy_loss(net.fc(features.flatten(1)), torch::arange(2)).backward();
  adam.step();

#ifndef TRAINER_ONLY
  const auto factor = torch::ones({16});
  const auto start = std::chrono::steady_clock::now();
  for (int round = 0; round < 2000; ++round) {
    auto y = x;
    for (int i = 0; i < 100; ++i) y = y * factor;
    y.sum().backward();
  }
  std::cout << (std::chrono::steady_clock::now() - start) / std::chrono::nanoseconds(200'000) << '\n';
#endif
}
