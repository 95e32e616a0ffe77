#pragma once

#include "kiln/ops/activation.hpp"

namespace kiln {

/// How a loss combines its elements' losses, like PyTorch's `reduction`.
enum class Reduction : std::uint8_t { mean, sum, none };
constexpr auto names_of(Reduction) { return names("mean", "sum", "none"); }

/// The losses of `op::PointLoss`, named as in `torch.nn.functional`.
enum class PointLossKind : std::uint8_t {
  mse_loss,
  l1_loss,
  huber_loss,
  binary_cross_entropy,
  binary_cross_entropy_with_logits
};
constexpr auto names_of(PointLossKind) {
  return names("mse_loss", "l1_loss", "huber_loss", "binary_cross_entropy", "binary_cross_entropy_with_logits");
}

/// The label that losses skip by default, as in PyTorch.
inline constexpr std::int64_t default_ignore_index = -100;

namespace detail {

template <class B>
Value<B> reduce_loss(const Value<B>& losses, Reduction reduction) {
  if (reduction == Reduction::none) return losses;
  return reduction == Reduction::sum ? losses.sum() : losses.mean();
}

/// Labels with `ignore_index` replaced by 0, and each label's weight: its class's, or 0 if it is ignored.
template <class B>
struct WeightedLabels {
  WeightedLabels(const Value<B>& labels, const std::optional<Value<B>>& class_weight, std::int64_t ignore_index,
                 DType dtype)
      : counted(labels != ignore_index),
        classes(where(counted, labels, 0)),
        weights(class_weight ? where(counted, class_weight->index_select(0, classes), 0) : counted.cast(dtype)) {}

  /// A mean divides by the sum of the weights.
  Value<B> reduce(const Value<B>& losses, Reduction reduction) const {
    const Value<B> kept = where(counted, losses, 0);
    if (reduction != Reduction::mean) return reduce_loss(kept, reduction);
    return (kept.widened().sum() / weights.widened().sum()).cast(losses.dtype());
  }

  Value<B> counted;
  Value<B> classes;
  Value<B> weights;
};

}  // namespace detail

namespace op {

/// `F.nll_loss`: log-probabilities `x` [N, C, ...], `labels` [N, ...] and an optional class `weight` [C].
struct NllLoss {
  static constexpr std::string_view name = "nll_loss";
  static constexpr Gradient gradient = Gradient::rule;
  static constexpr std::size_t index_operand = 1;
  Reduction reduction = Reduction::mean;             ///< How the losses are combined.
  std::int64_t ignore_index = default_ignore_index;  ///< A label that adds no loss and no gradient.

  TensorMeta infer(const TensorMeta& x, const TensorMeta& labels, const OptionalMeta& weight) const;
  IndexRange index_range(const TensorMeta& x) const { return {name, "label", x.shape[1], ignore_index}; }

  template <class B>
  Result<B, NllLoss> decompose(const Value<B>& x, const Value<B>& labels, const std::optional<Value<B>>& weight) const {
    const detail::WeightedLabels<B> weighed(labels, weight, ignore_index, x.dtype());
    const Value<B> picked = x.gather(1, weighed.classes.unsqueeze(1)).reshape(labels.shape());
    return weighed.reduce(-picked * weighed.weights, reduction);
  }
};

/// The gradient of the input of `NllLoss`. Only the shape of `x` is used.
struct NllLossBackward {
  static constexpr std::string_view name = "nll_loss_backward";
  static constexpr Gradient gradient = Gradient::decompose;
  static constexpr std::size_t index_operand = 1;
  NllLoss options;  ///< The forward op's attributes.

  TensorMeta infer(const TensorMeta& x, const TensorMeta& labels, const TensorMeta& grad,
                   const OptionalMeta& weight) const;
  IndexRange index_range(const TensorMeta& x) const { return {name, "label", x.shape[1], options.ignore_index}; }

  template <class B>
  Result<B, NllLossBackward> decompose(const Value<B>& x, const Value<B>& labels, const Value<B>& grad,
                                       const std::optional<Value<B>>& weight) const {
    const detail::WeightedLabels<B> weighed(labels, weight, options.ignore_index, x.dtype());
    Value<B> shares = weighed.weights.widened();
    if (options.reduction == Reduction::mean) shares = shares / shares.sum();
    const Value<B> parts = where(weighed.counted, -grad * shares.cast(x.dtype()), 0);
    return Value<B>::full(x.meta(), 0).scatter_add(1, weighed.classes.unsqueeze(1), parts.unsqueeze(1));
  }
};

/// `F.cross_entropy`: `NllLoss` of the log-softmax over axis 1 of `logits` [N, C, ...].
struct CrossEntropy {
  static constexpr std::string_view name = "cross_entropy";
  static constexpr Gradient gradient = Gradient::decompose;
  static constexpr std::size_t index_operand = 1;
  Reduction reduction = Reduction::mean;             ///< How the losses are combined.
  std::int64_t ignore_index = default_ignore_index;  ///< A label that adds no loss and no gradient.
  double label_smoothing = 0;  ///< The share of the target that is spread evenly over all classes.

  TensorMeta infer(const TensorMeta& logits, const TensorMeta& labels, const OptionalMeta& weight) const;
  IndexRange index_range(const TensorMeta& logits) const { return {name, "label", logits.shape[1], ignore_index}; }

  template <class B>
  Result<B, CrossEntropy> decompose(Value<B> logits, const Value<B>& labels,
                                    const std::optional<Value<B>>& weight) const {
    const Value<B> x = apply<B>(Softmax{SoftmaxKind::log_softmax, 1}, std::move(logits));
    Value<B> loss = apply<B>(NllLoss{reduction, ignore_index}, x, labels, weight);
    if (label_smoothing == 0) return loss;
    const Value<B> over_all_classes = -(weight ? x * weight->per_channel(x.rank()) : x).mean({1});
    const detail::WeightedLabels<B> weighed(labels, weight, ignore_index, x.dtype());
    return loss * (1 - label_smoothing) + weighed.reduce(over_all_classes, reduction) * label_smoothing;
  }
};

/// The mean `CrossEntropy` of the logits `x` [N, D] times the transposed `weight` [C, D], against `labels` [N]. The
/// logits exist only for a few rows at a time, which matters for a language model's many classes.
struct LinearCrossEntropy {
  static constexpr std::string_view name = "linear_cross_entropy";
  static constexpr Gradient gradient = Gradient::rule;
  static constexpr std::size_t index_operand = 2;
  std::int64_t ignore_index = default_ignore_index;  ///< A label that adds no loss and no gradient.
  std::int64_t logits_at_once = 1 << 24;             ///< How many logits may exist at a time; at least one row's do.

  TensorMeta infer(const TensorMeta& weight, const TensorMeta& x, const TensorMeta& labels) const;
  IndexRange index_range(const TensorMeta& weight) const { return {name, "label", weight.shape[0], ignore_index}; }

  /// Returns the loss. For each piece, it calls `visit(first, last, log_probabilities)`.
  template <class B>
  Value<B> in_pieces(const Value<B>& weight, const Value<B>& x, const Value<B>& labels, const auto& visit) const {
    const std::int64_t rows = std::max<std::int64_t>(1, logits_at_once / weight.size(0));
    const std::optional<Primitive<B>> none;
    Value<B> total = Value<B>::full({{}, accumulator_of(x.dtype()), x.device()}, 0);
    for (std::int64_t first = 0; first == 0 || first < x.size(0); first += rows) {
      Value<B> piece = apply<B>(Linear{}, x.slice(0, first, first + rows), weight, none);
      piece = apply<B>(Softmax{SoftmaxKind::log_softmax, 1}, piece.widened());
      total =
          total + apply<B>(NllLoss{Reduction::sum, ignore_index}, piece, labels.slice(0, first, first + rows), none);
      visit(first, first + rows, std::move(piece));
    }
    return (total / (labels != ignore_index).cast(total.dtype()).sum()).cast(x.dtype());
  }

  template <class B>
  Result<B, LinearCrossEntropy> decompose(const Value<B>& weight, const Value<B>& x, const Value<B>& labels) const {
    return in_pieces(weight, x, labels, [](std::int64_t, std::int64_t, const Value<B>&) {});
  }
};

/// An elementwise loss, such as `F.mse_loss`, between `x` and a `target` of the same shape.
struct PointLoss {
  static constexpr std::string_view name = "point_loss";
  static constexpr Gradient gradient = Gradient::rule;
  static constexpr bool named_by_kind = true;
  /// Binary cross-entropy clamps its logarithms to at least this, as PyTorch does.
  static constexpr double lowest_log = -100;
  PointLossKind kind = PointLossKind::mse_loss;  ///< Which loss.
  Reduction reduction = Reduction::mean;         ///< How the losses are combined.
  double delta = 1;                              ///< Where the Huber loss changes from quadratic to linear.

  TensorMeta infer(const TensorMeta& x, const TensorMeta& target) const;

  template <class B>
  Result<B, PointLoss> decompose(const Value<B>& x, const Value<B>& target) const {
    return detail::reduce_loss(each(x.widened(), target.widened()), reduction).cast(x.dtype());
  }

  /// The gradient of each element's loss, given that of the result.
  template <class B>
  Value<B> share(const Value<B>& grad, SymInt count) const {
    return reduction == Reduction::mean ? mean_share(grad, count) : grad;
  }

 private:
  template <class B>
  Value<B> each(const Value<B>& x, const Value<B>& target) const {
    if (kind == PointLossKind::binary_cross_entropy_with_logits) {
      return at_least(x, 0) - x * target + log1p(exp(-abs(x)));
    }
    if (kind == PointLossKind::binary_cross_entropy) {
      return (target - 1) * at_least(log1p(-x), lowest_log) - target * at_least(log(x), lowest_log);
    }
    const Value<B> gap = abs(x - target);
    if (kind == PointLossKind::huber_loss) return where(gap < delta, gap * gap * 0.5, (gap - delta / 2) * delta);
    return kind == PointLossKind::mse_loss ? gap * gap : gap;
  }
};

/// The gradient of the input `x` of `PointLoss`.
struct PointLossBackward {
  static constexpr std::string_view name = "point_loss_backward";
  static constexpr Gradient gradient = Gradient::decompose;
  PointLoss options;  ///< The forward op's attributes.

  TensorMeta infer(const TensorMeta& x, const TensorMeta& target, const TensorMeta& grad) const;

  template <class B>
  Result<B, PointLossBackward> decompose(const Value<B>& x, const Value<B>& target, const Value<B>& grad) const {
    return (slope(x.widened(), target.widened()) * options.share(grad.widened(), x.numel())).cast(x.dtype());
  }

 private:
  template <class B>
  Value<B> slope(const Value<B>& x, const Value<B>& target) const {
    if (options.kind == PointLossKind::binary_cross_entropy_with_logits) return sigmoid(x) - target;
    const Value<B> gap = x - target;
    if (options.kind == PointLossKind::binary_cross_entropy) return gap / at_least(x * (1 - x), 1e-12);
    if (options.kind == PointLossKind::huber_loss)
      return where(abs(gap) > options.delta, sign(gap) * options.delta, gap);
    return options.kind == PointLossKind::mse_loss ? gap * 2 : sign(gap);
  }
};

}  // namespace op
}  // namespace kiln
