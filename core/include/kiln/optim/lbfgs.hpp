#pragma once

#include <deque>

#include "kiln/optim/optimizer.hpp"

namespace kiln {
namespace optim {

/// The options of `LBFGS`, with PyTorch's names and defaults.
struct LBFGSOptions {
  static constexpr std::string_view type_name = "LBFGSOptions";
  double lr = 1;                    ///< The length at which each line search starts.
  std::int64_t max_iter = 20;       ///< The most iterations in one `step`.
  double tolerance_grad = 1e-7;     ///< A step ends once no element of the gradient is larger.
  double tolerance_change = 1e-9;   ///< Or once an iteration changes the loss, or every parameter, by less.
  std::int64_t history_size = 100;  ///< How many iterations it remembers. Each takes 16 bytes for each weight.
};

}  // namespace optim

namespace detail {

/// L-BFGS on all the weights as one vector. It works on the host in f64, whatever the model's dtype.
class Lbfgs {
 public:
  using Numbers = std::vector<double>;
  struct Evaluation {
    double loss;
    Numbers gradient;
  };
  using Objective = std::function<Evaluation(const Numbers& x)>;

  explicit Lbfgs(const optim::LBFGSOptions& options);

  /// Moves `x` downhill, and returns the loss there. If `objective` throws, `x` is where the last iteration ended.
  double minimize(Numbers& x, const Objective& objective);

 private:
  /// What one iteration did to the weights and to the gradient.
  struct Change {
    Numbers weights;
    Numbers gradient;
    double curvature;
  };

  Numbers direction_from(Numbers gradient) const;
  void remember(Change change);

  optim::LBFGSOptions options_;
  std::deque<Change> history_;
};

}  // namespace detail

namespace optim {

/// `torch.optim.LBFGS` with `line_search_fn="strong_wolfe"`, for a loss without noise, such as that of a whole data
/// set. It serves one model.
template <AutodiffBackend B>
class LBFGS {
 public:
  /// Throws if an option is invalid.
  explicit LBFGS(const LBFGSOptions& options = {}) : lbfgs_(options) {}

  /// Takes up to `max_iter` iterations on `model`, which may also be a single `Parameter`, and returns the loss after
  /// them. `loss()` computes the loss from the model as it then is, and calls no `backward`. A trial whose loss is NaN
  /// or infinite counts as too long. If `loss` throws, the model keeps the weights of the last iteration.
  template <class Model, class Loss>
  double step(Model& model, const Loss& loss) {
    static_assert(std::is_invocable_r_v<Tensor<B, 0>, Loss>,
                  "LBFGS takes a closure that returns the loss: step(model, [&] { return mse_loss(...); })");
    const detail::NamedLeaves<B> named = detail::named_leaves<B>(model);
    std::vector<std::pair<std::uint64_t, std::string_view>> leaves;
    for (const auto& [name, parameter] : named) leaves.emplace_back(B::leaf_id(*parameter), name);
    detail::require_distinct_leaves(std::move(leaves));

    Numbers x;
    each_trained(model, [&](const auto& parameter) { append(x, parameter.data()); });
    try {
      const double reached = lbfgs_.minimize(x, [&](const Numbers& trial) {
        assign(model, trial);
        return evaluate(model, loss());
      });
      assign(model, x);
      return reached;
    } catch (...) {
      assign(model, x);
      throw;
    }
  }

 private:
  using Numbers = detail::Lbfgs::Numbers;

  static void each_trained(auto& model, const auto& visit) {
    nn::walk(model, [&](const std::string&, nn::AnyParameter auto& parameter) {
      if (!parameter.is_frozen()) visit(parameter);
    });
  }

  static void append(Numbers& all, const TensorData& data) {
    const Numbers own = data.to_vector<double>();
    all.insert(all.end(), own.begin(), own.end());
  }

  static void assign(auto& model, const Numbers& x) {
    auto next = x.begin();
    each_trained(model, [&](auto& parameter) {
      const auto first = std::exchange(next, next + parameter.shape().numel());
      parameter.set(parameter.from(Numbers(first, next), parameter.shape(), parameter.options()));
    });
  }

  static detail::Lbfgs::Evaluation evaluate(const auto& model, const Tensor<B, 0>& loss) {
    const Gradients<B> gradients = loss.backward();
    detail::require(!nn::gradients_of(model, gradients).empty(),
                    "LBFGS: the loss depends on no parameter of the model; the closure must compute it anew, from the "
                    "model itself and not from a copy");
    Numbers all;
    each_trained(model, [&](const auto& parameter) {
      if (const auto gradient = gradients.find(parameter))
        append(all, gradient->data());
      else
        all.resize(all.size() + parameter.shape().numel());
    });
    return {loss.item(), std::move(all)};
  }

  detail::Lbfgs lbfgs_;
};

}  // namespace optim
}  // namespace kiln
