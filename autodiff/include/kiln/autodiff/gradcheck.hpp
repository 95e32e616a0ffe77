#pragma once

#include "kiln/autodiff/decorator.hpp"

namespace kiln {

/// The options of `gradcheck`.
struct GradcheckOptions {
  static constexpr std::string_view type_name = "GradcheckOptions";
  double step = 1e-6;  ///< The step of the central differences.
  /// The greatest error allowed is `tolerance * (1 + |numerical gradient|)`.
  double tolerance = 1e-6;
};

/// What `gradcheck` found.
struct GradcheckResult {
  /// Empty if all gradients agree; else it names the first element that does not.
  std::string mismatch;

  /// Whether the check passed.
  explicit operator bool() const { return mismatch.empty(); }
};

namespace detail {

/// A function of host arrays, and its gradients for a given weighting of the output.
struct Differentiable {
  Differentiable() = default;
  Differentiable(const Differentiable&) = delete;
  Differentiable& operator=(const Differentiable&) = delete;
  virtual ~Differentiable() = default;

  virtual TensorData value(const std::vector<TensorData>& inputs) const = 0;
  virtual std::vector<TensorData> gradients(const std::vector<TensorData>& inputs, const TensorData& seed) const = 0;
};

GradcheckResult compare_with_differences(const Differentiable& function, std::vector<TensorData> inputs,
                                         const GradcheckOptions& options);

template <class Function, class... Inputs>
class TensorFunction final : public Differentiable {
 public:
  TensorFunction(const Function& function, Device device) : function_(function), options_{.device = device} {}

  TensorData value(const std::vector<TensorData>& inputs) const override {
    return std::apply(function_, leaves(inputs)).data();
  }

  std::vector<TensorData> gradients(const std::vector<TensorData>& inputs, const TensorData& seed) const override {
    const auto of_leaves = [&](const Inputs&... leaf) {
      const auto y = function_(leaf...);
      using Output = std::remove_const_t<decltype(y)>;
      const auto found =
          y.is_tracked() ? y.backward(Output::from(seed, options_)) : Gradients<typename Output::Backend>();
      return std::vector{(found.find(leaf) ? found.at(leaf).data() : TensorData::full(leaf.shape(), 0, DType::f64))...};
    };
    return std::apply(of_leaves, leaves(inputs));
  }

 private:
  std::tuple<Inputs...> leaves(const std::vector<TensorData>& inputs) const {
    auto next = inputs.begin();
    return {Inputs::from(*next++, options_).require_grad()...};
  }

  const Function& function_;
  TensorOptions options_;
};

}  // namespace detail

/// Like `torch.autograd.gradcheck`: compares the gradients of `function(inputs...)` with central differences, element
/// by element, for a random weighting of its output. The inputs are f64 tensors on an `Autodiff` backend.
template <class Function, AutodiffBackend B, std::size_t... Rank>
GradcheckResult gradcheck(const GradcheckOptions& options, const Function& function, const Tensor<B, Rank>&... inputs) {
  const detail::TensorFunction<Function, Tensor<B, Rank>...> wrapped(function, std::array{inputs.device()...}[0]);
  return detail::compare_with_differences(wrapped, {inputs.data()...}, options);
}

/// `gradcheck` with the default options.
template <class Function, AutodiffBackend B, std::size_t... Rank>
GradcheckResult gradcheck(const Function& function, const Tensor<B, Rank>&... inputs) {
  return gradcheck(GradcheckOptions{}, function, inputs...);
}

}  // namespace kiln
