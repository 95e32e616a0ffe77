// Saves a ResNet-18 to the file that is named, loads it again, and classifies an image.

#include <iostream>
#include <kiln/cpu.hpp>
#include <kiln/graph/compile.hpp>
#include <kiln/kiln.hpp>
#include <kiln/models/resnet.hpp>

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  const auto make = [] { return kiln::models::ResNet18<kiln::Cpu>::make({{3, 224, 224}, 1000}); };
  const auto image = kiln::Tensor<kiln::Cpu, 4>::ones({1, 3, 224, 224});
  kiln::save(make(), argv[1]);
  auto model = kiln::nn::without_initial_values(make);
  kiln::load(model, argv[1]);
  const auto logits = kiln::compile(model).forward(image);
  std::cout << "class " << argmax(logits, 1).item() << '\n';
  return max(abs(logits - model.forward(image))).item() < 1e-3 ? 0 : 1;
}
