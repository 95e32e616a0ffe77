#include "kiln/ops/norm.hpp"

#include "check.hpp"

namespace kiln::op {
namespace {

using detail::Check;

void check_channels(const Check& check, const TensorMeta& x, const TensorMeta& weight, double eps) {
  check.is_float("input", x);
  check.goes_with(x, "weight", weight);
  check(eps >= 0, "eps is {}, but must not be negative", eps);
  check(x.shape.rank() >= 2, "the input {} has no channel axis; expected [N, C, ...]", x.shape);
  check(x.shape.example().from(1).numel() > 0, "the input {} is empty; only its batch axis may be", x.shape);
  check(weight.shape == Shape{x.shape[1]}, "the input {} has {} channels, but the weight is {}", x.shape, x.shape[1],
        weight.shape);
}

/// Returns the number of axes before those that `weight` covers.
std::size_t check_last_axes(const Check& check, const TensorMeta& x, const TensorMeta& weight, double eps) {
  check.is_float("input", x);
  check.goes_with(x, "weight", weight);
  check(eps >= 0, "eps is {}, but must not be negative", eps);
  const std::size_t leading = x.shape.rank() - std::min(weight.shape.rank(), x.shape.rank());
  const Shape covered = weight.shape.example();
  check(covered.rank() > 0 && covered.numel() > 0 && x.shape.example().from(leading) == covered,
        "the input {} does not end in the weight's shape {}, which must not be empty", x.shape, weight.shape);
  return leading;
}

}  // namespace

NormGeometry Norm::geometry(const TensorMeta& x, const TensorMeta& weight) const {
  const Check check(to_string(kind));
  check(groups == 1 || kind == NormKind::group_norm, "it takes no groups");
  if (kind == NormKind::layer_norm) {
    const std::size_t leading = check_last_axes(check, x, weight, eps);
    return {
        {x.shape.before(leading).sym_numel(), 1, weight.shape.sym_numel()}, {2}, weight.shape, x.shape.before(leading)};
  }
  check_channels(check, x, weight, eps);
  const SymInt batch = x.shape.sym_size(0);
  const std::int64_t channels = x.shape[1];
  const SymInt plane = x.shape.from(2).sym_numel();
  const Shape affine = weight.shape + Dims::filled(x.shape.rank() - 2, 1);
  if (kind == NormKind::batch_norm) {
    check((batch * plane).example() != 1, "the input {} has 1 value per channel, but training needs more", x.shape);
    return {{batch, channels, plane}, {0, 2}, affine, {channels}};
  }
  check(groups > 0 && channels % groups == 0, "groups={} does not divide the {} channels of the input {}", groups,
        channels, x.shape);
  return {{batch, groups, channels / groups * plane}, {2}, affine, {batch, groups}};
}

std::array<TensorMeta, 3> Norm::infer(const TensorMeta& x, const TensorMeta& weight, const TensorMeta& bias) const {
  const TensorMeta statistic{geometry(x, weight).statistics, accumulator_of(x.dtype), x.device};
  Check(to_string(kind)).matches("bias", bias, weight);
  return {x, statistic, statistic};
}

std::array<TensorMeta, 3> NormBackward::infer(const TensorMeta& x, const TensorMeta& weight, const TensorMeta& mean,
                                              const TensorMeta& inverse_std, const TensorMeta& grad) const {
  const Check check(name);
  const TensorMeta statistic = options.infer(x, weight, weight)[1];
  check.matches("mean", mean, statistic);
  check.matches("inverse_std", inverse_std, statistic);
  check.matches("gradient", grad, x);
  return {x, weight, weight};
}

TensorMeta RmsNorm::infer(const TensorMeta& x, const TensorMeta& weight) const {
  check_last_axes(Check(name), x, weight, eps_for(x.dtype));
  return x;
}

std::array<TensorMeta, 2> RmsNormBackward::infer(const TensorMeta& x, const TensorMeta& weight,
                                                 const TensorMeta& grad) const {
  Check(name).matches("gradient", grad, options.infer(x, weight));
  return {x, weight};
}

TensorMeta BatchNormInference::infer(const TensorMeta& x, const TensorMeta& weight, const TensorMeta& bias,
                                     const TensorMeta& mean, const TensorMeta& variance) const {
  const Check check(name);
  check_channels(check, x, weight, eps);
  check.matches("bias", bias, weight);
  check.matches("mean", mean, weight);
  check.matches("variance", variance, weight);
  return x;
}

std::array<TensorMeta, 2> RunningStatistics::infer(const TensorMeta& running_mean, const TensorMeta& running_variance,
                                                   const TensorMeta& mean, const TensorMeta& inverse_std) const {
  const Check check(name);
  check(momentum >= 0 && momentum <= 1, "momentum is {}, but must be from 0 to 1", momentum);
  check(count.example() > 1, "count is {}, but a variance needs at least 2 values", count);
  check.is_float("running mean", running_mean);
  check.matches("running variance", running_variance, running_mean);
  check.matches("mean", mean, running_mean.with(accumulator_of(running_mean.dtype)));
  check.matches("inverse_std", inverse_std, mean);
  return {running_mean, running_variance};
}

}  // namespace kiln::op
