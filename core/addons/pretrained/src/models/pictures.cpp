#include "built_in.hpp"
#include "kiln/models.hpp"
#include "kiln/pretrained/add_architecture.hpp"

std::vector<kiln::pretrained::Registered> kiln::detail::picture_rows() {
  using namespace models;
  return rows_of<Mlp, Cnn, Cnn3d, ResNet18, ResNet50, MobileNetV2, Vit, UNet2d, UNet3d>();
}
