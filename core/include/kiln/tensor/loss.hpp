#pragma once

#include "kiln/ops/activation.hpp"
#include "kiln/ops/loss.hpp"
#include "kiln/tensor/checked.hpp"
#include "kiln/tensor/elementwise.hpp"
#include "kiln/tensor/loss_weights.hpp"

/// A loss is the mean unless another reduction is given. `Reduction::none` changes the result's rank, so the
/// reduction is a template argument: `cross_entropy<Reduction::none>(logits, labels)`.
namespace kiln {

/// The result of a loss: rank `Rank` with `Reduction::none`, else rank 0.
template <Reduction R, class B, std::size_t Rank>
using LossTensor = Tensor<B, R == Reduction::none ? Rank : 0>;

/// The options of `cross_entropy`.
template <class B>
struct CrossEntropyOptions {
  /// One weight for each class. A mean then divides by the sum of the labels' weights.
  std::optional<Tensor<B, 1>> weight = {};
  /// Labels with this value add nothing to the loss, and do not count in its mean.
  std::int64_t ignore_index = default_ignore_index;
  /// The fraction of the target's probability that is spread evenly over all classes.
  double label_smoothing = 0;
};

/// The options of `nll_loss`.
template <class B>
struct NllLossOptions {
  /// One weight for each class. A mean then divides by the sum of the labels' weights.
  std::optional<Tensor<B, 1>> weight = {};
  /// Labels with this value add nothing to the loss, and do not count in its mean.
  std::int64_t ignore_index = default_ignore_index;
};

/// The options of `binary_cross_entropy_with_logits`.
template <class B>
struct BinaryCrossEntropyOptions {
  /// How much the positive part of each loss counts. It broadcasts along the last axis.
  std::optional<Tensor<B, 1>> pos_weight = {};
};

namespace detail {

/// The loss at each place of `logits` [N, C, ...], against probabilities of the same shape.
template <class B>
Value<B> soft_cross_entropy(const Value<B>& logits, const Value<B>& target, const std::optional<Value<B>>& weight,
                            double smoothing) {
  require(target.shape() == logits.shape(), "the probabilities are {}, but the logits {}", target.shape(),
          logits.shape());
  require(smoothing >= 0 && smoothing <= 1, "label_smoothing is {}, but must be from 0 to 1", smoothing);
  const Value<B> logs = apply<B>(op::Softmax{SoftmaxKind::log_softmax, 1}, logits);
  Value<B> shares = target * (1 - smoothing) + logs.scalar(smoothing) / logs.size(1);
  if (weight) shares = shares * weight->per_channel(logs.rank());
  return -(logs * shares).sum({1});
}

/// What a `pos_weight` adds to each loss of `binary_cross_entropy_with_logits`.
template <class B>
Value<B> extra_positive_loss(const Value<B>& logits, const Value<B>& target, const Value<B>& pos_weight) {
  return (pos_weight - 1) * target * Value<B>(apply<B>(op::Activation{ActivationKind::softplus}, -logits));
}

template <Reduction R, class O, class B, std::size_t Rank>
LossTensor<R, B, Rank - 1> class_loss(const O& op, Tensor<B, Rank> x, const Tensor<B, Rank - 1, Int>& labels,
                                      const OptionalTensor<B, 1>& weight) {
  auto loss = call<LossTensor<R, B, Rank - 1>>(op, std::move(x), labels, weight);
  if constexpr (R == Reduction::mean)
    LossWatcher::note<B>(labels.primitive(), map_operand(PrimitiveOf{}, weight), op.ignore_index);
  return loss;
}

}  // namespace detail

/// `F.cross_entropy` of `logits` [N, C, ...] against class indices `labels` [N, ...].
template <Reduction R = Reduction::mean, class B, std::size_t Rank>
LossTensor<R, B, Rank - 1> cross_entropy(Tensor<B, Rank> logits, Tensor<B, Rank - 1, Int> labels,
                                         const CrossEntropyOptions<std::type_identity_t<B>>& options = {}) {
  return detail::class_loss<R>(op::CrossEntropy{R, options.ignore_index, options.label_smoothing}, std::move(logits),
                               labels, options.weight);
}

/// The same against `probabilities` [N, C, ...], as after mixup. A mean is over all places, whatever the weights.
template <Reduction R = Reduction::mean, class B, std::size_t Rank>
LossTensor<R, B, Rank - 1> cross_entropy(const Tensor<B, Rank>& logits, const Tensor<B, Rank>& probabilities,
                                         const CrossEntropyOptions<std::type_identity_t<B>>& options = {}) {
  return detail::result_of<LossTensor<R, B, Rank - 1>>("cross_entropy", [&] {
    detail::require(options.ignore_index == default_ignore_index, "probabilities have no ignore_index");
    const auto weight = options.weight ? std::optional(detail::checked(*options.weight)) : std::nullopt;
    return detail::reduce_loss(detail::soft_cross_entropy(detail::checked(logits), detail::checked(probabilities),
                                                          weight, options.label_smoothing),
                               R);
  });
}

/// `cross_entropy(linear(x, weight), labels)` for `x` [N, D], `weight` [C, D] and `labels` [N], without ever holding
/// all the logits. It suits the many classes of a language model.
template <class B>
Tensor<B, 0> linear_cross_entropy(Tensor<B, 2> x, Tensor<B, 2> weight, const Tensor<B, 1, Int>& labels,
                                  std::int64_t ignore_index = default_ignore_index) {
  auto loss = call<Tensor<B, 0>>(op::LinearCrossEntropy{ignore_index}, std::move(weight), std::move(x), labels);
  detail::LossWatcher::note<B>(labels.primitive(), std::nullopt, ignore_index);
  return loss;
}

/// `F.nll_loss` of `log_probabilities` [N, C, ...] against class indices `labels` [N, ...].
template <Reduction R = Reduction::mean, class B, std::size_t Rank>
LossTensor<R, B, Rank - 1> nll_loss(Tensor<B, Rank> log_probabilities, Tensor<B, Rank - 1, Int> labels,
                                    const NllLossOptions<std::type_identity_t<B>>& options = {}) {
  return detail::class_loss<R>(op::NllLoss{R, options.ignore_index}, std::move(log_probabilities), labels,
                               options.weight);
}

namespace detail {
template <Reduction R, class B, std::size_t Rank>
LossTensor<R, B, Rank> point_loss(PointLossKind kind, Tensor<B, Rank> x, Tensor<B, Rank> target, double delta = 1) {
  return call<LossTensor<R, B, Rank>>(op::PointLoss{kind, R, delta}, std::move(x), std::move(target));
}
}  // namespace detail

/// `F.mse_loss`: the squared difference of two tensors of one shape.
template <Reduction R = Reduction::mean, class B, std::size_t Rank>
LossTensor<R, B, Rank> mse_loss(Tensor<B, Rank> x, Tensor<B, Rank> target) {
  return detail::point_loss<R>(PointLossKind::mse_loss, std::move(x), std::move(target));
}

/// `F.l1_loss`: the absolute difference of two tensors of one shape.
template <Reduction R = Reduction::mean, class B, std::size_t Rank>
LossTensor<R, B, Rank> l1_loss(Tensor<B, Rank> x, Tensor<B, Rank> target) {
  return detail::point_loss<R>(PointLossKind::l1_loss, std::move(x), std::move(target));
}

/// `F.huber_loss` of two tensors of one shape: quadratic up to a difference of `delta`, and linear beyond.
template <Reduction R = Reduction::mean, class B, std::size_t Rank>
LossTensor<R, B, Rank> huber_loss(Tensor<B, Rank> x, Tensor<B, Rank> target, double delta = 1) {
  return detail::point_loss<R>(PointLossKind::huber_loss, std::move(x), std::move(target), delta);
}

/// `F.smooth_l1_loss`: `huber_loss` with `beta` as its delta, divided by `beta`. A `beta` of 0 gives `l1_loss`.
template <Reduction R = Reduction::mean, class B, std::size_t Rank>
LossTensor<R, B, Rank> smooth_l1_loss(Tensor<B, Rank> x, Tensor<B, Rank> target, double beta = 1) {
  return beta == 0 ? l1_loss<R>(std::move(x), std::move(target))
                   : huber_loss<R>(std::move(x), std::move(target), beta) / beta;
}

/// `F.kl_div` of two tensors of one shape: `target * (log(target) - log_probabilities)`. With `log_target`, the target
/// holds logarithms too. As in PyTorch the mean is over all elements, so "batchmean" is `kl_div<Reduction::sum>(x, y) /
/// x.size(0)`.
template <Reduction R = Reduction::mean, class B, std::size_t Rank>
LossTensor<R, B, Rank> kl_div(const Tensor<B, Rank>& log_probabilities, const Tensor<B, Rank>& target,
                              bool log_target = false) {
  detail::require(detail::MetaOf<B>{}(target.primitive()) == detail::MetaOf<B>{}(log_probabilities.primitive()),
                  "kl_div: the target is {}, but must be {}", target.meta(), log_probabilities.meta());
  const Value<B> given = Value<B>(target.primitive()).widened();
  const Value<B> p = log_target ? exp(given) : given;
  // A class of probability 0 adds nothing, also where it is masked out by a logarithm of -inf.
  const Value<B> gap =
      (log_target ? given : log(where(p == 0, 1, p))) - Value<B>(log_probabilities.primitive()).widened();
  return LossTensor<R, B, Rank>(detail::reduce_loss(p * where(p == 0, 0, gap), R).cast(target.dtype()));
}

/// `F.binary_cross_entropy` of two tensors of one shape. A probability outside [0, 1] gives NaN.
template <Reduction R = Reduction::mean, class B, std::size_t Rank>
LossTensor<R, B, Rank> binary_cross_entropy(Tensor<B, Rank> probabilities, Tensor<B, Rank> target) {
  return detail::point_loss<R>(PointLossKind::binary_cross_entropy, std::move(probabilities), std::move(target));
}

/// `F.binary_cross_entropy_with_logits`: `binary_cross_entropy` of `sigmoid(logits)`, computed stably.
template <Reduction R = Reduction::mean, class B, std::size_t Rank>
LossTensor<R, B, Rank> binary_cross_entropy_with_logits(
    Tensor<B, Rank> logits, Tensor<B, Rank> target,
    const BinaryCrossEntropyOptions<std::type_identity_t<B>>& options = {}) {
  constexpr PointLossKind kind = PointLossKind::binary_cross_entropy_with_logits;
  if (!options.pos_weight) return detail::point_loss<R>(kind, std::move(logits), std::move(target));
  using detail::checked;
  const auto each = checked(detail::point_loss<Reduction::none>(kind, logits, target));
  return detail::result_of<LossTensor<R, B, Rank>>("binary_cross_entropy_with_logits", [&] {
    const auto extra = detail::extra_positive_loss(checked(logits), checked(target), checked(*options.pos_weight));
    detail::require(extra.shape() == each.shape(), "pos_weight {} does not fit {}", options.pos_weight->shape(),
                    each.shape());
    return detail::reduce_loss(each + extra, R);
  });
}

/// The soft Dice loss of `probabilities` and `target` [N, C, ...], which is [N, C] before the reduction: `1 - (2 *
/// sum(p * t) + smooth) / (sum(p) + sum(t) + smooth)`.
template <Reduction R = Reduction::mean, class B, std::size_t Rank>
LossTensor<R, B, 2> dice_loss(const Tensor<B, Rank>& probabilities, const Tensor<B, Rank>& target,
                              double smooth = 1e-5) {
  static_assert(Rank >= 3, "wrong rank: dice_loss takes [N, C] and at least one spatial axis");
  detail::require(detail::MetaOf<B>{}(target.primitive()) == detail::MetaOf<B>{}(probabilities.primitive()),
                  "dice_loss: the target is {}, but must be {}", target.meta(), probabilities.meta());
  detail::require(smooth >= 0, "dice_loss: smooth is {}, but must not be negative", smooth);
  const Value<B> p = Value<B>(probabilities.primitive()).widened();
  const Value<B> t = Value<B>(target.primitive()).widened();
  const Dims plane = Dims::range(2, Rank);
  const Value<B> overlap = ((p * t).sum(plane) * 2 + smooth) / ((p + t).sum(plane) + smooth);
  return LossTensor<R, B, 2>(detail::reduce_loss(1 - overlap, R).cast(target.dtype()));
}

/// \cond
// Without these, a loss over two backends would give a page of candidates that do not match.
#define KILN_REFUSE_MIXED_BACKENDS(loss)                                                                         \
  template <Reduction = Reduction::mean, AnyTensor X, AnyTensor Target,                                          \
            class Options = CrossEntropyOptions<typename X::Backend>>                                            \
    requires(!std::same_as<typename X::Backend, typename Target::Backend>)                                       \
  Tensor<typename X::Backend, 0> loss(const X&, const Target&, const Options& = {}) {                            \
    static_assert(detail::never<X>,                                                                              \
                  "the operands are on different backends; make the target on the model's, as with from_inner"); \
  }
KILN_REFUSE_MIXED_BACKENDS(cross_entropy)
KILN_REFUSE_MIXED_BACKENDS(nll_loss)
KILN_REFUSE_MIXED_BACKENDS(mse_loss)
KILN_REFUSE_MIXED_BACKENDS(l1_loss)
KILN_REFUSE_MIXED_BACKENDS(huber_loss)
KILN_REFUSE_MIXED_BACKENDS(smooth_l1_loss)
KILN_REFUSE_MIXED_BACKENDS(kl_div)
KILN_REFUSE_MIXED_BACKENDS(binary_cross_entropy)
KILN_REFUSE_MIXED_BACKENDS(binary_cross_entropy_with_logits)
KILN_REFUSE_MIXED_BACKENDS(dice_loss)
#undef KILN_REFUSE_MIXED_BACKENDS
/// \endcond

}  // namespace kiln
