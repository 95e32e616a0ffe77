// Learns one batch by heart, and meets an error that comes from within the libraries.

#include <kiln/autodiff.hpp>
#include <kiln/cpu.hpp>
#include <kiln/kiln.hpp>

using Training = kiln::Autodiff<kiln::Cpu>;

int main() {
  kiln::nn::Conv2d<Training> conv{{.in_channels = 16, .out_channels = 16, .kernel_size = 8}};
  kiln::optim::Adam<Training> adam;
  const auto images = kiln::Tensor<Training, 4>::randn({4, 16, 8, 8});
  const auto loss = [&] { return cross_entropy(flatten(conv.forward(images)), kiln::arange<Training>(4)); };
  for (int step = 0; step < 50; ++step) adam.step(conv, loss().backward());
  try {
    conv.forward(slice(images, 1, 0, 3));
  } catch (const kiln::Error& error) {
    return loss().item() < 0.1 && std::string(error.what()).find("[4, 3, 8, 8]") != std::string::npos ? 0 : 1;
  }
  return 1;
}
