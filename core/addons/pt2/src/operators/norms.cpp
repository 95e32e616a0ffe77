// The norms of layers.

#include "kiln/tensor/distance.hpp"
#include "operators.hpp"

namespace kiln::detail::pt2 {
namespace {

using MaybePromoted = std::optional<Promoted>;

Array or_filled(const MaybePromoted& given, const Shape& shape, int value, const Array& x) {
  if (given) return static_cast<const Array&>(*given);
  return filled(shape, value, x.dtype());
}

/// The output, the mean and the inverse standard deviation.
Arrays normalized(const op::Norm& norm, Array x, const Shape& affine, const MaybePromoted& weight,
                  const MaybePromoted& bias) {
  const Array scale = or_filled(weight, affine, 1, x);
  const Array shift = or_filled(bias, affine, 0, x);
  const auto results = apply<Interpreted>(norm, std::move(x), scale, shift);
  return {results.begin(), results.end()};
}

Arrays layer_normalized(Promoted x, Dims shape, MaybePromoted weight, MaybePromoted bias, double eps) {
  Arrays results = normalized({NormKind::layer_norm, eps}, std::move(x), shape, weight, bias);
  for (Array& statistic : std::span(results).subspan(1))
    statistic = statistic.reshape(statistic.shape() + Dims::filled(shape.size(), 1));
  return results;
}

Arrays group_normalized(Promoted x, std::int64_t groups, MaybePromoted weight, MaybePromoted bias, double eps) {
  const Shape channels{x.size(1)};
  return normalized({NormKind::group_norm, eps, groups}, std::move(x), channels, weight, bias);
}

/// Of all the norms, PyTorch gives only this one's statistics a gradient.
Arrays group_normalized_with_statistics(const Call& call, Promoted x, MaybePromoted weight, MaybePromoted bias,
                                        SymInt /*N*/, SymInt /*C*/, SymInt /*HxW*/, std::int64_t groups, double eps) {
  if (!call.wants(1) && !call.wants(2))
    return group_normalized(std::move(x), groups, std::move(weight), std::move(bias), eps);
  const Shape channels{x.size(1)};
  const auto results = op::Norm{NormKind::group_norm, eps, groups}.decompose<Interpreted>(
      x, or_filled(weight, channels, 1, x), or_filled(bias, channels, 0, x));
  return {results.begin(), results.end()};
}

/// The arguments that batch norm and instance norm share.
struct RunningNorm {
  const Call& call;
  Promoted x;
  MaybePromoted weight;
  MaybePromoted bias;
  MaybeArray mean;
  MaybeArray variance;
  double eps;

  Shape channels() const { return {x.size(1)}; }
  bool has_statistics() const { return mean && variance; }

  /// A model in evaluation mode, or whose statistics are frozen, uses those.
  bool uses_the_input(bool as_exported) const {
    if (!has_statistics()) return true;
    const std::optional<std::string>& buffer = call.step.running_mean;
    return call.trains(as_exported) && (!buffer || call.switches.changing.contains(*buffer));
  }

  Array by_statistics() const {
    return run(op::BatchNormInference{eps}, x, or_filled(weight, channels(), 1, x), or_filled(bias, channels(), 0, x),
               mean->cast(x.dtype()), variance->cast(x.dtype()));
  }

  /// The step's results end in the new statistics, if it updates them.
  Arrays with_statistics(Arrays results, const Array& new_mean, const Array& new_variance) const {
    if (!call.step.updates_statistics) return results;
    results.resize(call.step.results.size() - 2);
    results.insert(results.end(), {new_mean, new_variance});
    return results;
  }
};

Arrays batch_normalized(const Call& call, Promoted given, MaybePromoted weight, MaybePromoted bias, MaybeArray mean,
                        MaybeArray variance, bool training, double momentum, double eps) {
  RunningNorm norm{call, std::move(given), std::move(weight), std::move(bias), std::move(mean), std::move(variance),
                   eps};
  if (!norm.uses_the_input(training)) {
    const Array nothing = filled({0}, 0, norm.x.dtype());
    return norm.with_statistics({norm.by_statistics(), nothing, nothing}, *norm.mean, *norm.variance);
  }
  const Shape channels = norm.channels();
  SymInt count = norm.x.numel() / sym_max(channels.sym_numel(), 1);
  Arrays results;
  if (const auto share = call.switches.shared_batch_norm) {
    const auto whole =
        share({norm.x, or_filled(norm.weight, channels, 1, norm.x), or_filled(norm.bias, channels, 0, norm.x)}, eps);
    results = {whole.output, whole.mean, whole.inverse_std};
    count = whole.count;
  } else {
    results = normalized({NormKind::batch_norm, eps}, std::move(norm.x), channels, norm.weight, norm.bias);
  }
  if (!norm.has_statistics()) return results;
  if (count == 0) return norm.with_statistics(results, *norm.mean, *norm.variance);
  const auto fresh = apply<Interpreted>(op::RunningStatistics{momentum, eps, count}, *norm.mean, *norm.variance,
                                        results[1], results[2]);
  return norm.with_statistics(results, fresh[0], fresh[1]);
}

Arrays instance_normalized(const Call& call, Promoted x, MaybePromoted weight, MaybePromoted bias, MaybeArray mean,
                           MaybeArray variance, bool uses_input, double momentum, double eps) {
  const RunningNorm norm{call, x, weight, bias, mean, variance, eps};
  if (!norm.uses_the_input(uses_input)) return norm.with_statistics({norm.by_statistics()}, *mean, *variance);
  const Array y = group_normalized(x, x.size(1), weight, bias, eps)[0];
  if (!norm.has_statistics()) return {y};
  const Array planes = x.detach().flatten(2);
  const auto blended = [&](const Array& old, const Array& of_samples) {
    return old * (1 - momentum) + of_samples.mean({0}).cast(old.dtype()) * momentum;
  };
  return norm.with_statistics({y}, blended(*mean, planes.mean({2})),
                              blended(*variance, run(op::Variance{{2}}, planes)));
}

Arrays weight_normalized(const Array& direction, const Array& length, std::int64_t dim) {
  const std::size_t axis = direction.shape().axis(dim);
  const Dims others = Dims::range(0, axis) + Dims::range(axis + 1, direction.rank());
  Array norms = abs(direction);
  if (dim == -1)
    norms = p_norm(direction, 2, {}, false);
  else if (!others.empty())
    norms = p_norm(direction, 2, others, true);
  return {direction * (length / norms), norms};
}

}  // namespace

void add_norms(OperatorTable& table) {
  table.add("layer_norm|native_layer_norm(input, normalized_shape, weight=None, bias=None, eps=0.00001)",
            layer_normalized);
  table.add("rms_norm(input, normalized_shape, weight=None, eps=None)",
            [](Promoted x, Dims shape, MaybePromoted weight, std::optional<double> eps) {
              return run(op::RmsNorm{eps}, x, or_filled(weight, shape, 1, x));
            });
  table.add("group_norm(input, num_groups, weight=None, bias=None, eps=0.00001)", group_normalized);
  table.add("native_group_norm(input, weight=None, bias=None, N, C, HxW, group, eps)",
            group_normalized_with_statistics);
  const std::string_view tensors = "input, weight=None, bias=None, running_mean=None, running_var=None";
  table.add(text("batch_norm|native_batch_norm|_native_batch_norm_legit|_native_batch_norm_legit_functional|"
                 "_native_batch_norm_legit_no_training({}, training=False, momentum, eps)",
                 tensors),
            batch_normalized);
  table.add(text("instance_norm({}, use_input_stats, momentum, eps)", tensors), instance_normalized);
  table.add("_weight_norm|_weight_norm_interface(v, g, dim=0)", weight_normalized);
}

}  // namespace kiln::detail::pt2
