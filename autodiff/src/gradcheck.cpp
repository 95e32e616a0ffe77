#include "kiln/autodiff/gradcheck.hpp"

#include <cmath>
#include <numeric>

namespace kiln::detail {

GradcheckResult compare_with_differences(const Differentiable& function, std::vector<TensorData> inputs,
                                         const GradcheckOptions& options) {
  require(options.step > 0 && options.tolerance >= 0, "gradcheck: {} needs a positive step and tolerance", options);
  for (const TensorData& input : inputs) {
    require(input.dtype() == DType::f64, "gradcheck: an input is {}, but differences need f64", input.meta());
  }
  // Every run gets the same random draws, so that a function with dropout can be checked.
  const auto repeatably = [](const auto& work) {
    const LocalSeed same_draws(1);
    return work();
  };
  const TensorData output = repeatably([&] { return function.value(inputs); });
  require(output.dtype() == DType::f64, "gradcheck: the output is {}, but differences need f64", output.meta());
  const TensorData seed =
      op::Random{.distribution = Distribution::normal, .shape = output.shape(), .dtype = DType::f64}.generate();
  const std::vector<TensorData> gradients = repeatably([&] { return function.gradients(inputs, seed); });
  const auto weighted_output = [&] {
    const TensorData y = repeatably([&] { return function.value(inputs); });
    return std::inner_product(y.values<double>().begin(), y.values<double>().end(), seed.values<double>().begin(), 0.0);
  };

  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (gradients[i].meta() != inputs[i].meta()) {
      return {text("input {} is {}, but its gradient is {}", i, inputs[i].meta(), gradients[i].meta())};
    }
    for (std::size_t element = 0; element < inputs[i].values<double>().size(); ++element) {
      const double centre = inputs[i].values<double>()[element];
      const auto moved_to = [&](double value) {
        inputs[i].mutable_values<double>()[element] = value;
        return weighted_output();
      };
      const double numeric = (moved_to(centre + options.step) - moved_to(centre - options.step)) / (2 * options.step);
      inputs[i].mutable_values<double>()[element] = centre;
      const double analytic = gradients[i].values<double>()[element];
      if (std::abs(analytic - numeric) <= options.tolerance * (1 + std::abs(numeric))) continue;
      return {
          text("element {} of input {} has the gradient {}, but differences give {}", element, i, analytic, numeric)};
    }
  }
  return {};
}

}  // namespace kiln::detail
