#pragma once

#include "kiln/ops/value.hpp"

namespace kiln {

/// What a norm's statistics cover: a channel over the whole batch, a group of channels in one sample, or the last
/// axes, as many as the weight has.
enum class NormKind : std::uint8_t { batch_norm, group_norm, layer_norm };
constexpr auto names_of(NormKind) { return names("batch_norm", "group_norm", "layer_norm"); }

/// Describes any norm as a reduction over `dims` of its input reshaped to `view`.
struct NormGeometry {
  Shape view;  ///< The input as three axes.
  Dims dims;   ///< The axes of `view` that the statistics reduce.
  /// The weight's shape, so that it broadcasts against the input.
  Shape affine;
  /// The shape of the mean and of the inverse standard deviation.
  Shape statistics;
};

namespace op {

/// `F.batch_norm` in training, `F.group_norm` or `F.layer_norm`. It returns the output, the mean, and 1 / sqrt(variance
/// + eps). The two statistics have no gradient, and are f32 for 16-bit inputs.
struct Norm {
  static constexpr std::string_view name = "norm";
  static constexpr Gradient gradient = Gradient::rule;
  static constexpr bool named_by_kind = true;
  NormKind kind = NormKind::batch_norm;  ///< Which norm.
  double eps = 1e-5;                     ///< Added to the variance.
  std::int64_t groups = 1;               ///< The number of groups of channels; 1 except for group norm.

  std::array<TensorMeta, 3> infer(const TensorMeta& x, const TensorMeta& weight, const TensorMeta& bias) const;
  /// Checks `x` and `weight`, and works out the shapes of the reduction.
  NormGeometry geometry(const TensorMeta& x, const TensorMeta& weight) const;

  /// The input normalized but not yet scaled and shifted, its mean and its inverse standard deviation, in `norm.view`.
  template <class B>
  std::array<Value<B>, 3> standardize(const Value<B>& x, const NormGeometry& norm) const {
    const Value<B> wide = x.widened().reshape(norm.view);
    const Value<B> mean = wide.mean(norm.dims, true);
    const Value<B> deviation = wide - mean;
    const Value<B> inverse_std = rsqrt((deviation * deviation).mean(norm.dims, true) + eps);
    return {deviation * inverse_std, mean, inverse_std};
  }

  template <class B>
  Result<B, Norm> decompose(const Value<B>& x, const Value<B>& weight, const Value<B>& bias) const {
    const NormGeometry norm = geometry(x.meta(), weight.meta());
    const auto [standard, mean, inverse_std] = standardize(x, norm);
    const Value<B> y =
        standard.reshape(x.shape()) * weight.widened().reshape(norm.affine) + bias.widened().reshape(norm.affine);
    return {y.cast(x.dtype()), mean.reshape(norm.statistics), inverse_std.reshape(norm.statistics)};
  }
};

/// The gradients of a norm's input, weight and bias. `mean` and `inverse_std` must be the forward op's.
struct NormBackward {
  static constexpr std::string_view name = "norm_backward";
  static constexpr Gradient gradient = Gradient::decompose;
  Norm options;  ///< The forward op's attributes.

  std::array<TensorMeta, 3> infer(const TensorMeta& x, const TensorMeta& weight, const TensorMeta& mean,
                                  const TensorMeta& inverse_std, const TensorMeta& grad) const;

  // The statistics are computed again, since a second derivative must see that they depend on `x`.
  template <class B>
  Result<B, NormBackward> decompose(const Value<B>& x, const Value<B>& weight, const Value<B>& /*mean*/,
                                    const Value<B>& /*inverse_std*/, const Value<B>& grad) const {
    const NormGeometry norm = options.geometry(x.meta(), weight.meta());
    const auto [standard, mean, inverse_std] = options.standardize(x, norm);
    const Value<B> scaled = (grad.widened() * weight.widened().reshape(norm.affine)).reshape(norm.view);
    const Value<B> centred =
        scaled - scaled.mean(norm.dims, true) - standard * (scaled * standard).mean(norm.dims, true);
    const auto like = [](Value<B> value, const Value<B>& model) {
      return std::move(value).reshape(model.shape()).cast(model.dtype());
    };
    return {like(centred * inverse_std, x),
            like((grad.widened() * standard.reshape(x.shape())).sum_to(norm.affine), weight),
            like(grad.widened().sum_to(norm.affine), weight)};
  }
};

/// `F.rms_norm`: divides `x` by the root mean square of its last axes, whose shape `weight` has, and scales it.
struct RmsNorm {
  static constexpr std::string_view name = "rms_norm";
  static constexpr Gradient gradient = Gradient::rule;
  /// Added to the mean square. By default it is the machine epsilon of f32, or of f64 for an f64 input.
  std::optional<double> eps = {};

  TensorMeta infer(const TensorMeta& x, const TensorMeta& weight) const;
  /// `eps`, or its default for `dtype`.
  double eps_for(DType dtype) const { return eps.value_or(dtype == DType::f64 ? 0x1p-52 : 0x1p-23); }

  template <class B>
  Result<B, RmsNorm> decompose(const Value<B>& x, const Value<B>& weight) const {
    const Value<B> wide = x.widened();
    const Dims dims = Dims::range(x.rank() - weight.rank(), x.rank());
    return (wide * rsqrt((wide * wide).mean(dims, true) + eps_for(x.dtype())) * weight.widened()).cast(x.dtype());
  }
};

/// The gradients of an RMS norm's input and weight.
struct RmsNormBackward {
  static constexpr std::string_view name = "rms_norm_backward";
  static constexpr Gradient gradient = Gradient::decompose;
  RmsNorm options;  ///< The forward op's attributes.

  std::array<TensorMeta, 2> infer(const TensorMeta& x, const TensorMeta& weight, const TensorMeta& grad) const;

  template <class B>
  Result<B, RmsNormBackward> decompose(const Value<B>& x, const Value<B>& weight, const Value<B>& grad) const {
    const Value<B> wide = x.widened();
    const Dims dims = Dims::range(x.rank() - weight.rank(), x.rank());
    const Value<B> inverse_rms = rsqrt((wide * wide).mean(dims, true) + options.eps_for(x.dtype()));
    const Value<B> standard = wide * inverse_rms;
    const Value<B> scaled = grad.widened() * weight.widened();
    return {((scaled - standard * (scaled * standard).mean(dims, true)) * inverse_rms).cast(x.dtype()),
            (grad.widened() * standard).sum_to(weight.shape()).cast(x.dtype())};
  }
};

/// `F.batch_norm` in eval mode: normalizes `x` [N, C, ...] by a given `mean` and `variance` [C].
struct BatchNormInference {
  static constexpr std::string_view name = "batch_norm_inference";
  static constexpr Gradient gradient = Gradient::decompose;
  double eps = 1e-5;  ///< Added to the variance.

  TensorMeta infer(const TensorMeta& x, const TensorMeta& weight, const TensorMeta& bias, const TensorMeta& mean,
                   const TensorMeta& variance) const;

  template <class B>
  Result<B, BatchNormInference> decompose(const Value<B>& x, const Value<B>& weight, const Value<B>& bias,
                                          const Value<B>& mean, const Value<B>& variance) const {
    const std::size_t rank = x.rank();
    const Value<B> scale = (weight.widened() * rsqrt(variance.widened() + eps)).per_channel(rank);
    return ((x.widened() - mean.widened().per_channel(rank)) * scale + bias.widened().per_channel(rank))
        .cast(x.dtype());
  }
};

/// Batch norm's running mean and unbiased running variance [C], updated with one batch's statistics.
struct RunningStatistics {
  static constexpr std::string_view name = "running_statistics";
  static constexpr Gradient gradient = Gradient::none;
  double momentum = 0.1;  ///< The weight of the new batch.
  double eps = 1e-5;      ///< The `eps` that went into `inverse_std`.
  SymInt count = 2;       ///< The number of values for each channel in the batch.

  std::array<TensorMeta, 2> infer(const TensorMeta& running_mean, const TensorMeta& running_variance,
                                  const TensorMeta& mean, const TensorMeta& inverse_std) const;
  /// Bessel's correction, `count / (count - 1)`.
  double unbiasing() const { return static_cast<double>(count) / static_cast<double>(count - 1); }

  template <class B>
  Result<B, RunningStatistics> decompose(const Value<B>& running_mean, const Value<B>& running_variance,
                                         const Value<B>& mean, const Value<B>& inverse_std) const {
    const Value<B> variance = at_least(mean.scalar(1) / (inverse_std * inverse_std) - eps, 0) * unbiasing();
    const auto blend = [&](const Value<B>& old, const Value<B>& now) {
      return old * (1 - momentum) + (now * momentum).cast(old.dtype());
    };
    return {blend(running_mean, mean), blend(running_variance, variance)};
  }
};

}  // namespace op
}  // namespace kiln
