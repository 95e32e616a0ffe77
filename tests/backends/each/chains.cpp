#include <catch2/catch_get_random_seed.hpp>

#include "support.hpp"
#ifdef KILN_ALSO_CPU
#include "kiln/cpu.hpp"
#endif

// Random chains of ops, views and the patterns that Cpu fuses. Each is a function of its seed alone, so it can be run
// again in another dtype and on another backend.
namespace kiln::test {
namespace {

template <class B>
class Chain {
 public:
  using Images = Tensor<Autodiff<B>, 4>;

  Chain(std::uint64_t seed, DType dtype) : random_(seed), dtype_(dtype) {
    const std::int64_t batch = 2 + random_.below(2);
    const std::int64_t channels = std::array{3, 16, 20}[random_.below(3)];
    const std::int64_t height = 5 + random_.below(8);
    Images x = leaf<4>({batch, channels, height, 5 + random_.below(8)});
    for (int i = 0; i < 7; ++i) {
      // Most values have no other owner, so they may be written over or fused away. Some are read again later.
      if (random_.below(3) == 0) kept_.push_back(x);
      x = next(std::move(x));
    }
    kept_.push_back(std::move(x));
  }

  /// The kept values, then the gradient of each leaf.
  std::vector<TensorData> results() {
    auto total = Tensor<Autodiff<B>, 0>::zeros({}, {dtype_});
    for (const Images& x : kept_) total = total + sum(x * Images::from(noise(x.shape())));
    const auto gradients = total.backward();
    std::vector<TensorData> all;
    all.reserve(kept_.size() + leaves_.size());
    for (const Images& x : kept_) all.push_back(x.data());
    for (const auto& leaf : leaves_) all.push_back(B::read(*detail::find_gradient(gradients, leaf)));
    return all;
  }

  const std::string& steps() const { return steps_; }
  /// How near a value came to a point where rounding decides its gradient.
  double distance_to_a_kink() const { return distance_to_a_kink_; }

 private:
  TensorData noise(const Shape& shape) {
    return op::Random{.distribution = Distribution::normal, .seed = random_.bits(), .shape = shape}.generate().cast(
        dtype_);
  }

  template <std::size_t Rank>
  Tensor<Autodiff<B>, Rank> leaf(const Shape& shape) {
    auto x = Tensor<Autodiff<B>, Rank>::from(noise(shape)).require_grad();
    leaves_.push_back(x.primitive());
    return x;
  }

  /// Only in f64, since a look at a value would keep it from being fused.
  Images rectified(Images x) {
    if (dtype_ == DType::f64)
      distance_to_a_kink_ = std::min(distance_to_a_kink_, item<double>(min(where(x == 0, 1, abs(x)))));
    return relu(std::move(x));
  }

  Images convolved(Images x, std::int64_t smallest = 1) {
    const std::int64_t channels = x.size(1);
    const std::int64_t groups = random_.below(3) == 0 ? channels : 1;
    const std::int64_t size = std::max(smallest, 1 + 2 * random_.below(2));
    const Images weight = leaf<4>({channels, channels / groups, size, size});
    return conv2d(std::move(x), weight / std::sqrt(weight.shape().from(1).numel()),
                  {.padding = "same", .groups = groups});
  }

  Images next(Images x) {
    const std::int64_t channels = x.size(1);
    const std::int64_t step = random_.below(16);
    steps_ += fmt::format("{} of {}; ", step, x.shape());
    const auto per_channel = [&] { return leaf<1>({channels}); };
    switch (step) {
      case 0: return convolved(std::move(x));
      case 1: return rectified(convolved(x) + x);
      case 2: {
        const auto scale = per_channel();
        // The norm would undo a depthwise 1x1 conv, whose gradient is then nothing but rounding.
        Images normalised = batch_norm(convolved(x, 3), scale, scale).output;
        return rectified(std::move(normalised) + std::move(x));
      }
      case 3: {
        const auto scale = per_channel();
        return rectified(batch_norm_inference(convolved(std::move(x)), scale, scale * 2, scale, square(scale) + 1));
      }
      case 4: {
        const auto scale = per_channel();
        const Images noisy = std::move(x) + leaf<4>({1, channels, 1, 1});
        return max_pool2d(rectified(group_norm(noisy, 1, scale, scale)), {.kernel_size = 3, .stride = 1, .padding = 1});
      }
      case 5: return avg_pool2d(std::move(x), {.kernel_size = 3, .stride = {1, 2}, .padding = 1});
      case 6: return transpose(std::move(x));
      case 7: return flip(std::move(x), random_.below(4));
      case 8: return x.size(2) < 4 ? x : slice(std::move(x), 2, 1, INT64_MAX, 2);
      case 9: return concat({x, tanh(x)}, 3);
      case 10: return reshape(x, {x.size(0), channels, x.size(3), -1});
      case 11: return x + softmax(x, random_.below(4));
      case 12: return x * sigmoid(leaf<4>({1, channels, 1, x.size(3)}));
      case 13: return x - expand(mean(x, 2, keepdim), {-1, -1, x.size(2), -1}) * 0.5;
      case 14: return linear(x, leaf<2>({x.size(3), x.size(3)}) / std::sqrt(x.size(3)));
      default: return slice_assign(x, {.dim = 0, .stop = 1}, gelu(slice(x, 0, 1, 2)));
    }
  }

  Generator random_;
  DType dtype_;
  std::vector<Images> kept_;
  std::vector<Primitive<Autodiff<B>>> leaves_;
  std::string steps_;
  double distance_to_a_kink_ = 1;
};

/// Some gradients are 0 but for rounding, as that of a shift before a norm, and have no scale to compare by.
void check_results(const std::vector<TensorData>& found, const std::vector<TensorData>& expected, double tolerance) {
  REQUIRE(found.size() == expected.size());
  for (std::size_t i = 0; i < found.size(); ++i) {
    INFO("result " << i);
    const Floats values = expected[i].to_vector<float>();
    if (std::ranges::any_of(values, [](float value) { return std::abs(value) > 1e-9; }))
      CHECK(error_of(found[i], expected[i]) < tolerance);
  }
}

}  // namespace

TEST_CASE("random chains of ops give the values and gradients of f64, on each backend", "[chains]") {
  Generator seeds(Catch::getSeed());
  for (int compared = 0; compared < 60;) {
    const std::uint64_t seed = seeds.bits();
    Chain<Base> exact(seed, DType::f64);
    if (exact.distance_to_a_kink() < 2e-5) continue;
    ++compared;
    INFO(exact.steps());
    const std::vector<TensorData> expected = exact.results();
    check_results(Chain<Base>(seed, DType::f32).results(), expected, 5e-4);
#ifdef KILN_ALSO_CPU
    check_results(Chain<Cpu>(seed, DType::f64).results(), expected, 1e-10);
    check_results(Chain<Cpu>(seed, DType::f32).results(), expected, 5e-4);
#endif
  }
}

}  // namespace kiln::test
