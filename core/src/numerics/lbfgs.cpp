#include "kiln/optim/lbfgs.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>

namespace kiln::detail {
namespace {

using Numbers = Lbfgs::Numbers;

Eigen::Map<Eigen::VectorXd> vector_of(Numbers& x) { return {x.data(), std::ssize(x)}; }
Eigen::Map<const Eigen::VectorXd> vector_of(const Numbers& x) { return {x.data(), std::ssize(x)}; }

double dot(const Numbers& a, const Numbers& b) { return vector_of(a).dot(vector_of(b)); }
double largest_of(const Numbers& x) { return vector_of(x).lpNorm<Eigen::Infinity>(); }

Numbers plus_scaled(Numbers a, double scale, const Numbers& b) {
  vector_of(a) += scale * vector_of(b);
  return a;
}

/// A point on the line that is searched.
struct Trial {
  double length;
  double loss;
  double slope;
  Numbers gradient;
};

/// Where the cubic through two trials is lowest. It keeps away from both, so that their interval shrinks.
double length_between(const Trial& a, const Trial& b) {
  const double width = b.length - a.length;
  const double bend = a.slope + b.slope - 3 * (b.loss - a.loss) / width;
  const double root = std::copysign(std::sqrt(bend * bend - a.slope * b.slope), width);
  const double share = 1 - (b.slope + root - bend) / (b.slope - a.slope + 2 * root);
  return a.length + width * (std::isfinite(share) ? std::clamp(share, 0.1, 0.9) : 0.5);
}

/// Looks for a length that meets the strong Wolfe conditions (Nocedal and Wright, Numerical Optimization, 3.5), and
/// else gives the best that it tried, which may be `start`.
Trial search_line(const std::function<Trial(double)>& trial_at, const Trial& start, double length, double resolution) {
  // PyTorch's values.
  constexpr double least_fall = 1e-4;
  constexpr double most_slope = 0.9;
  constexpr int most_trials = 25;
  constexpr double growth = 4;

  Trial best = start;
  std::optional<Trial> beyond;  // once it is known, a good length lies between this and the best
  for (int count = 0; count < most_trials; ++count) {
    Trial trial = trial_at(length);
    const bool is_lower = trial.loss < best.loss && trial.loss <= start.loss + least_fall * length * start.slope;
    if (is_lower && std::isfinite(trial.loss) && std::isfinite(trial.slope)) {
      if (std::abs(trial.slope) <= -most_slope * start.slope) return trial;
      const double onward = beyond ? beyond->length - length : 1;
      if (trial.slope * onward >= 0) beyond = std::move(best);
      best = std::move(trial);
    } else {
      beyond = std::move(trial);
    }
    if (beyond && std::abs(beyond->length - best.length) < resolution) break;
    length = beyond ? length_between(best, *beyond) : length * growth;
  }
  return best;
}

}  // namespace

Lbfgs::Lbfgs(const optim::LBFGSOptions& options) : options_(options) {
  require(options.lr > 0 && options.max_iter > 0 && options.history_size > 0,
          "LBFGS: lr, max_iter and history_size must be positive in {}", options);
  require(options.tolerance_grad >= 0 && options.tolerance_change >= 0, "LBFGS: a tolerance is negative in {}",
          options);
}

// The two-loop recursion, which multiplies by an estimate of the inverse Hessian.
Numbers Lbfgs::direction_from(Numbers gradient) const {
  auto direction = vector_of(gradient);
  direction = -direction;
  Numbers shares(history_.size());
  for (std::size_t i = history_.size(); i-- > 0;) {
    shares[i] = vector_of(history_[i].weights).dot(direction) / history_[i].curvature;
    direction -= shares[i] * vector_of(history_[i].gradient);
  }
  if (!history_.empty()) direction *= history_.back().curvature / vector_of(history_.back().gradient).squaredNorm();
  for (std::size_t i = 0; i < history_.size(); ++i) {
    const double returned = vector_of(history_[i].gradient).dot(direction) / history_[i].curvature;
    direction += (shares[i] - returned) * vector_of(history_[i].weights);
  }
  return gradient;
}

void Lbfgs::remember(Change change) {
  // Without upward curvature, the next direction could lead uphill.
  const double noise = std::numeric_limits<double>::epsilon() * dot(change.gradient, change.gradient);
  if (!(change.curvature > noise)) return;
  if (std::ssize(history_) == options_.history_size) history_.pop_front();
  history_.push_back(std::move(change));
}

double Lbfgs::minimize(Numbers& x, const Objective& objective) {
  require(!x.empty(), "LBFGS: the model has no parameter that trains");
  if (!history_.empty() && history_.back().weights.size() != x.size()) history_.clear();
  Evaluation here = objective(x);
  require(std::isfinite(here.loss), "LBFGS: the loss is {} before the first iteration", here.loss);
  require(vector_of(here.gradient).allFinite(), "LBFGS: a gradient is NaN or infinite before the first iteration");

  for (std::int64_t i = 0; i < options_.max_iter && largest_of(here.gradient) > options_.tolerance_grad; ++i) {
    const Numbers direction = direction_from(here.gradient);
    const auto trial_at = [&](double length) {
      Evaluation there = objective(plus_scaled(x, length, direction));
      return Trial{length, there.loss, dot(there.gradient, direction), std::move(there.gradient)};
    };
    // With no history, nothing tells the scale of the weights.
    const double first = options_.lr / (history_.empty() ? std::max(vector_of(direction).lpNorm<1>(), 1.0) : 1);
    const double resolution = options_.tolerance_change / largest_of(direction);
    Trial found =
        search_line(trial_at, {0, here.loss, dot(here.gradient, direction), here.gradient}, first, resolution);
    if (found.length == 0) {
      // The history may be of another loss, so the gradient alone gets a try.
      if (history_.empty()) break;
      history_.clear();
      continue;
    }
    Change change{plus_scaled(Numbers(x.size()), found.length, direction),
                  plus_scaled(found.gradient, -1, here.gradient), 0};
    change.curvature = dot(change.weights, change.gradient);
    remember(std::move(change));
    x = plus_scaled(std::move(x), found.length, direction);
    const bool has_settled = here.loss - found.loss < options_.tolerance_change || found.length < resolution;
    here = {found.loss, std::move(found.gradient)};
    if (has_settled) break;
  }
  return here.loss;
}

}  // namespace kiln::detail
