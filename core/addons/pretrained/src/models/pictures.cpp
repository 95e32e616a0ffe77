#include "built_in.hpp"
#include "kiln/models/cnn.hpp"
#include "kiln/models/cnn3d.hpp"
#include "kiln/models/dinov2.hpp"
#include "kiln/models/mlp.hpp"
#include "kiln/models/mobilenet.hpp"
#include "kiln/models/resnet.hpp"
#include "kiln/models/transformers_resnet.hpp"
#include "kiln/models/unet.hpp"
#include "kiln/models/vit.hpp"
#include "kiln/pretrained/add_architecture.hpp"

std::vector<kiln::pretrained::Registered> kiln::detail::picture_rows() {
  using namespace models;
  return rows_of<Mlp, Cnn, Cnn3d, ResNet18, ResNet50, ResNet, MobileNetV2, Vit, Dinov2, UNet2d, UNet3d>();
}
