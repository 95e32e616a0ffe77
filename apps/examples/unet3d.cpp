// A 3D U-Net that learns a mask from random patches of one volume, and predicts another by sliding window.
// Usage: example.unet3d [VOLUMES.npz], with train_scan, train_mask, test_scan and test_mask, each u8 [D, H, W].
// Without a file it trains briefly on noisy balls.

#include <kiln/io/npz.hpp>
#include <kiln/train.hpp>

#include "backend.hpp"

using namespace kiln;

namespace {

template <Backend B>
auto double_conv(std::int64_t in, std::int64_t out) {
  const auto conv = [&](std::int64_t from) {
    return nn::Conv3d<B>{{.in_channels = from, .out_channels = out, .kernel_size = 3, .padding = 1, .bias = false}};
  };
  const auto norm = [&] { return nn::InstanceNorm<B>{{.num_features = out, .affine = true}}; };
  return nn::Sequential(conv(in), norm(), nn::ReLU{}, conv(out), norm(), nn::ReLU{});
}

template <Backend B>
struct UNet {
  using Block = decltype(double_conv<B>(1, 1));
  Block down1 = double_conv<B>(1, 8);
  Block down2 = double_conv<B>(8, 16);
  Block bottom = double_conv<B>(16, 32);
  nn::ConvTranspose3d<B> grow2{{.in_channels = 32, .out_channels = 16, .kernel_size = 2, .stride = 2}};
  Block up2 = double_conv<B>(32, 16);
  nn::ConvTranspose3d<B> grow1{{.in_channels = 16, .out_channels = 8, .kernel_size = 2, .stride = 2}};
  Block up1 = double_conv<B>(16, 8);
  nn::Conv3d<B> head{{.in_channels = 8, .out_channels = 2, .kernel_size = 1}};

  Tensor<B, 5> forward(const Tensor<B, 5>& scan) const {
    const auto fine = down1.forward(scan);
    const auto coarse = down2.forward(max_pool3d(fine, {.kernel_size = 2}));
    auto x = bottom.forward(max_pool3d(coarse, {.kernel_size = 2}));
    x = up2.forward(concat({coarse, grow2.forward(x)}, 1));
    return head.forward(up1.forward(concat({fine, grow1.forward(x)}, 1)));
  }
};

struct Patches {
  /// Scan and mask as two channels, so that they are cropped and flipped together.
  TensorData both;
  std::int64_t side;
  std::int64_t count;

  std::int64_t size() const { return count; }

  data::Example get(std::int64_t) const {
    Generator generator = next_generator();
    TensorData patch = data::random_crop(both, {side, side, side}, generator);
    for (const std::int64_t dim : {1, 2, 3}) patch = generator.below(2) == 1 ? patch.flip(dim) : patch;
    return {data::to_float(patch.rows(0, 1)), patch.row(1).cast(DType::i64)};
  }
};

template <Backend B>
Tensor<B, 0> dice_and_cross_entropy(const UNet<B>& net, const data::Example& batch) {
  const auto logits = net.forward(Tensor<B, 5>::from(batch.input));
  const auto mask = Tensor<B, 4, Int>::from(batch.target);
  return cross_entropy(logits, mask) + dice_loss(slice(softmax(logits, 1), 1, 1), unsqueeze(cast<Float>(mask), 1), 1);
}

/// Windows of `side` along axis `dim` and the later ones, half overlapping. Their votes for the mask are added up.
Tensor<Base, 5> votes(const UNet<Base>& net, const Tensor<Base, 5>& scan, std::int64_t side, std::int64_t dim = 2) {
  if (dim == 5) return slice(softmax(net.forward(scan), 1), 1, 1) - 0.5;
  auto total = zeros_like(scan);
  for (std::int64_t next = 0; next < scan.size(dim) - side / 2; next += side / 2) {
    const std::int64_t start = std::min(next, scan.size(dim) - side);
    auto window =
        slice(total, dim, start, start + side) + votes(net, slice(scan, dim, start, start + side), side, dim + 1);
    total = slice_assign(std::move(total), {dim, start, start + side}, std::move(window));
  }
  return total;
}

StateDict noisy_balls() {
  const auto wave = cos(linspace<Base>(0, 12, 40));
  StateDict volumes;
  for (const std::string split : {"train", "test"}) {
    const auto mask =
        cast<Float>(reshape(wave, {-1, 1, 1}) + reshape(wave, {-1, 1}) + (split == "test" ? -wave : wave) > 0.5);
    volumes[split + "_scan"] = clamp(100 + 50 * mask + 35 * randn_like(mask), 0, 255).data().cast(DType::u8);
    volumes[split + "_mask"] = mask.data().cast(DType::u8);
  }
  return volumes;
}

}  // namespace

int main(int argc, char** argv) {
  return run_example([&] {
    const bool is_brief = argc < 2;
    const StateDict volumes = is_brief ? noisy_balls() : io::read_npz(argv[1]);
    const std::int64_t side = is_brief ? 16 : 32;
    const Patches patches{TensorData::stack(std::vector{volumes.at("train_scan"), volumes.at("train_mask")}), side,
                          is_brief ? 40 : 400};

    UNet<Training> net;
    optim::Adam<Training> adam{{.lr = 1e-2}};
    const auto objective = [](const auto& model, const data::Example& batch) {
      return dice_and_cross_entropy(model, batch);
    };
    const auto cosine = [](std::int64_t step, std::int64_t steps) { return optim::CosineSchedule{steps}(step); };
    train::Trainer(net, adam, objective, {.epochs = 4, .schedule = cosine})
        .fit(data::Loader(patches, {.batch_size = 4}));

    const auto whole = [&](const TensorData& volume) {
      return Tensor<Base, 5>::from(volume.reshape(Shape{1, 1} + volume.shape()));
    };
    const auto predicted = cast<Float>(votes(inner(net), whole(data::to_float(volumes.at("test_scan"))), side) > 0);
    const double dice = 1 - dice_loss(predicted, whole(volumes.at("test_mask"))).item();
    fmt::println("Dice on the unseen volume: {:.3f}", dice);
    return dice >= 0.83;
  });
}
