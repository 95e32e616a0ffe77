// A Fourier neural operator learns to solve u - u'' / 10 = a^2 on a circle, for any smooth a. Its weights belong to
// frequencies and not to grid points, so it is tested on a grid twice as fine as that of its training.

#include <numbers>

#include "backend.hpp"
#include "timed_steps.hpp"

using namespace kiln;
using namespace kiln::indexing;

namespace {

using Functions = Tensor<Training, 2>;  // [N, grid points]
constexpr int channels = 16;
constexpr int modes = 12;

template <Backend B>
struct FourierLayer {
  nn::Parameter<B, 3> real = Tensor<B, 3>::randn({modes, channels, channels}) / channels;
  nn::Parameter<B, 3> imaginary = Tensor<B, 3>::randn({modes, channels, channels}) / channels;
  nn::Linear<B> pointwise{{channels, channels}};

  /// `x` is [N, grid points, channels].
  Tensor<B, 3> forward(const Tensor<B, 3>& x) const {
    // For each mode, a complex matrix mixes the channels. It acts on [re, im] as a real matrix of twice its size.
    const auto low = permute(fft::rfft(x, {.dims = {1}}).index(Slice(), Slice(0, modes)), {1, 0, 3, 2});
    const auto matrices = concat({concat({real.get(), imaginary.get()}, 2), concat({-imaginary, real.get()}, 2)}, 1);
    const auto mixed = permute(reshape(matmul(flatten<2>(low), matrices), low.shape()), {1, 0, 3, 2});
    return gelu(fft::irfft(mixed, {.dims = {1}, .sizes = {x.size(1)}}) + pointwise.forward(x));
  }
};

template <Backend B>
struct FourierOperator {
  nn::Linear<B> lift{{1, channels}};
  nn::Sequential<FourierLayer<B>, FourierLayer<B>> layers;
  nn::Linear<B> project{{channels, 1}};

  Tensor<B, 2> forward(const Tensor<B, 2>& a) const {
    return squeeze(project.forward(layers.forward(lift.forward(unsqueeze(a, -1)))), -1);
  }
};

/// Random sums of the four slowest waves.
Functions sources(int count, int points) {
  const auto spectrum = 0.25 * Tensor<Training, 3>::randn({count, 4, 2});
  return fft::irfft(spectrum, {.sizes = {points}, .norm = fft::Norm::forward});
}

Functions solutions(const Functions& a) {
  const auto spectrum = fft::rfft(square(a));
  const auto frequencies = unsqueeze(arange<Training, Float>(spectrum.size(1)), 1);
  return fft::irfft(spectrum / (1 + square(frequencies) / 10));
}

}  // namespace

int main() {
  return run_example([] {
    FourierOperator<Training> model;
    optim::Adam<Training> adam{{.lr = 0.005}};
    take_steps(600, [&] {
      const Functions a = sources(32, 64);
      const auto loss = mse_loss(model.forward(a), solutions(a));
      adam.step(model, loss.backward());
      return loss.item();
    });

    const Functions fine = sources(200, 128);
    const double error = (norm(model.forward(fine) - solutions(fine)) / norm(solutions(fine))).item();
    fmt::println("on the finer grid, the solutions are off by {:.1f}%", 100 * error);
    return error < 0.1;
  });
}
