// A DCGAN on the embedded sample of Fashion-MNIST. Usage: example.dcgan [PICTURE.png [EPOCHS]]

#include <kiln/data.hpp>
#include <kiln/data/vision.hpp>
#include <kiln/io/image.hpp>

#include "backend.hpp"

using namespace kiln;

namespace {

constexpr std::int64_t noise_size = 64;

template <Backend B>
auto make_generator() {
  return nn::Sequential(
      nn::ConvTranspose2d<B>{{.in_channels = noise_size, .out_channels = 64, .kernel_size = 7, .bias = false}},
      nn::BatchNorm2d<B>{{64}}, nn::ReLU{},
      nn::ConvTranspose2d<B>{
          {.in_channels = 64, .out_channels = 32, .kernel_size = 4, .stride = 2, .padding = 1, .bias = false}},
      nn::BatchNorm2d<B>{{32}}, nn::ReLU{},
      nn::ConvTranspose2d<B>{{.in_channels = 32, .out_channels = 1, .kernel_size = 4, .stride = 2, .padding = 1}},
      nn::Sigmoid{});
}

template <Backend B>
auto make_critic() {
  return nn::Sequential(
      nn::Conv2d<B>{{.in_channels = 1, .out_channels = 32, .kernel_size = 4, .stride = 2, .padding = 1}},
      nn::LeakyReLU{0.2},
      nn::Conv2d<B>{
          {.in_channels = 32, .out_channels = 64, .kernel_size = 4, .stride = 2, .padding = 1, .bias = false}},
      nn::BatchNorm2d<B>{{64}}, nn::LeakyReLU{0.2}, nn::Flatten{}, nn::Linear<B>{{std::int64_t{64} * 7 * 7, 1}});
}

Tensor<Training, 0> loss_for(const Tensor<Training, 2>& logits, double realness) {
  return binary_cross_entropy_with_logits(logits, full_like(logits, realness));
}

}  // namespace

int main(int argc, char** argv) {
  return run_example([&] {
    const data::Loader loader(data::open_splits("").train,
                              {.batch_size = 64, .shuffle = true, .drop_last = true, .workers = 0});
    auto generator = make_generator<Training>();
    auto critic = make_critic<Training>();
    const auto start_small = [](const std::string&, nn::AnyParameter auto& weight) {
      if (weight.rank == 4) nn::init::normal(weight, 0, 0.02);
    };
    nn::walk(generator, start_small);
    nn::walk(critic, start_small);
    optim::Adam<Training> generator_optimizer{{.lr = 1e-3, .beta1 = 0.5}};
    optim::Adam<Training> critic_optimizer{{.lr = 2e-4, .beta1 = 0.5}};

    // How far the average picture is from that of real ones.
    const auto noise = Tensor<Base, 4>::randn({64, noise_size, 1, 1});
    const auto real_mean = mean(Tensor<Base, 4>::from((*loader.epoch(0).begin()).input), 0);
    const auto distance = [&] { return mse_loss(mean(inner(generator).forward(noise), 0), real_mean).item(); };
    const double distance_before = distance();

    for (int epoch = 0; epoch < (argc > 2 ? std::stoi(argv[2]) : 20); ++epoch) {
      for (const data::Example& batch : loader.epoch(epoch)) {
        const auto real = Tensor<Training, 4>::from(batch.input);
        const auto fake = generator.forward(Tensor<Training, 4>::randn({real.size(0), noise_size, 1, 1}));
        critic_optimizer.step(
            critic, (loss_for(critic.forward(real), 0.9) + loss_for(critic.forward(fake.detach()), 0)).backward());
        generator_optimizer.step(generator, loss_for(critic.forward(fake), 1).backward());
      }
      fmt::println("epoch {}: the mean picture is off by {:.4f}, from {:.4f}", epoch + 1, distance(), distance_before);
    }
    io::write_image(argc > 1 ? argv[1] : "dcgan.png", data::make_grid(inner(generator).forward(noise).data(), 8));
    return distance() < distance_before / 4;
  });
}
