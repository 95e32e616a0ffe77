// A classifier with its own data set type and its own loop: which of three spiral arms is a point on?

#include <cmath>
#include <kiln/data.hpp>

#include "backend.hpp"

using namespace kiln;

namespace {

struct Spirals {
  std::int64_t count;

  std::int64_t size() const { return count; }

  std::pair<TensorData, std::int64_t> get(std::int64_t index) const {
    Generator generator = Generator::stream(0, static_cast<std::uint64_t>(index));
    const std::int64_t arm = index % 3;
    const double radius = 0.1 + generator.uniform();
    const double angle = 2 * std::numbers::pi * static_cast<double>(arm) / 3 + 4 * radius + 0.1 * generator.normal();
    return {TensorData::from<double>({radius * std::cos(angle), radius * std::sin(angle)}, {2}).cast(DType::f32), arm};
  }
};

template <Backend B>
struct Net {
  nn::Linear<B> hidden{{2, 64}};
  nn::BatchNorm1d<B> norm{{64}};
  nn::Dropout<B> dropout{{.p = 0.05}};
  nn::Linear<B> out{{64, 3}};

  Tensor<B, 2> forward(const Tensor<B, 2>& points) const {
    return out.forward(dropout.forward(relu(norm.forward(hidden.forward(points)))));
  }
};

double accuracy(const Net<Base>& net, const auto& loader) {
  std::int64_t right = 0;
  for (const auto& [points, arms] : loader.epoch(0)) {
    right += sum(argmax(net.forward(Tensor<Base, 2>::from(points)), 1) == Tensor<Base, 1, Int>::from(arms)).item();
  }
  return static_cast<double>(right) / static_cast<double>(loader.sample_count());
}

}  // namespace

int main() {
  return run_example([] {
    const auto [kept, held_out] = data::split(Spirals{3000}, 0.2);
    const data::Loader train(kept, {.batch_size = 60, .shuffle = true});
    const data::Loader validation(held_out);

    Net<Training> net;
    optim::AdamW<Training> optimizer{{.lr = 0.03}};
    fmt::print("{}", nn::summary(net));
    for (int epoch = 0; epoch < 10; ++epoch) {
      optimizer.set_lr_factor(optim::CosineSchedule{10}(epoch));
      for (const auto& [points, arms] : train.epoch(epoch)) {
        const auto loss =
            cross_entropy(net.forward(Tensor<Training, 2>::from(points)), Tensor<Training, 1, Int>::from(arms));
        optimizer.step(net, loss.backward());
      }
      fmt::println("epoch {}: validation accuracy {:.3f}", epoch + 1, accuracy(inner(net), validation));
    }
    return accuracy(inner(net), validation) > 0.95;
  });
}
