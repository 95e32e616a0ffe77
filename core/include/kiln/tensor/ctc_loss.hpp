#pragma once

#include "kiln/tensor/checked.hpp"
#include "kiln/tensor/loss.hpp"

namespace kiln {

/// The options of `ctc_loss`.
struct CtcLossOptions {
  static constexpr std::string_view type_name = "CtcLossOptions";
  std::int64_t blank = 0;      ///< The class that stands between labels.
  bool zero_infinity = false;  ///< Whether a target that is too long for its input has the loss 0, and not infinity.
};

namespace detail {

template <class B>
void require_lengths(std::string_view what, const Value<B>& lengths, std::int64_t count, std::int64_t longest) {
  require(lengths.size(0) == count, "there are {} {} for {} samples", lengths.size(0), what, count);
  for (const std::int64_t length : B::read(lengths).template to_vector<std::int64_t>())
    require(length >= 0 && length <= longest, "one of the {} is {}, but must be from 0 to {}", what, length, longest);
}

/// The loss of each sample. A state is a label, or the blank before or after one. From frame to frame, a path stays,
/// moves to the next state, or skips the blank between two different labels.
template <class B>
Value<B> ctc_losses(const Value<B>& log_probabilities, const Value<B>& targets, const Value<B>& input_lengths,
                    const Value<B>& target_lengths, const CtcLossOptions& options) {
  // It stands for the logarithm of 0, whose gradient would be NaN.
  constexpr double impossible = -1e30;
  const std::int64_t frames = log_probabilities.size(0);
  const std::int64_t count = log_probabilities.size(1);
  require(targets.size(0) == count, "the targets {} do not fit {}", targets.shape(), log_probabilities.shape());
  require_lengths("input_lengths", input_lengths, count, frames);
  require_lengths("target_lengths", target_lengths, count, targets.size(1));

  const Value<B> last_state = target_lengths.unsqueeze(1) * 2;
  const Value<B> states = Value<B>::arange(0, 2 * targets.size(1) + 1, targets.device());
  const Value<B> labels = Value<B>::stack({targets, targets}, 2).flatten(1).append(1, 0);
  const Value<B> classes = where((states % 2 == 1) & (states < last_state), labels, options.blank);
  const auto earlier = [&](const Value<B>& x, std::int64_t by, Scalar fill) {
    return Value<B>::concat({Value<B>::full(x.meta().with({count, by}), fill), x}, 1).slice(1, 0, states.size(0));
  };
  const Value<B> may_skip = classes != earlier(classes, 2, options.blank);
  const Value<B> emitted =
      at_least(log_probabilities.widened().gather(2, classes.expand(Shape{frames} + classes.shape())), impossible);
  const auto log_sum_exp = [](const Value<B>& x) { return Value<B>(apply<B>(op::LogSumExp{{-1}}, x)); };

  Value<B> paths = where(states == 0, 0, emitted.scalar(impossible)).expand(classes.shape());
  for (std::int64_t t = 0; t < frames; ++t) {
    const Value<B> skipping = where(may_skip, earlier(paths, 2, impossible), impossible);
    const Value<B> arriving = log_sum_exp(Value<B>::stack({paths, earlier(paths, 1, impossible), skipping}, 2));
    paths = where(input_lengths.unsqueeze(1) > t, arriving + select(emitted, 0, t), paths);
  }
  const Value<B> losses = -log_sum_exp(where((states == last_state) | (states == last_state - 1), paths, impossible));
  return where(losses > -impossible / 2, options.zero_infinity ? 0 : std::numeric_limits<double>::infinity(), losses);
}

}  // namespace detail

/// `F.ctc_loss` of `log_probabilities` [T, N, C] against `targets` [N, S], which are padded with anything. As in
/// PyTorch, the mean first divides each sample's loss by its target's length. It reads the lengths on the host.
template <Reduction R = Reduction::mean, class B>
LossTensor<R, B, 1> ctc_loss(const Tensor<B, 3>& log_probabilities, const Tensor<B, 2, Int>& targets,
                             const Tensor<B, 1, Int>& input_lengths, const Tensor<B, 1, Int>& target_lengths,
                             const CtcLossOptions& options = {}) {
  using detail::checked;
  return detail::result_of<LossTensor<R, B, 1>>("ctc_loss", [&] {
    auto losses = detail::ctc_losses(checked(log_probabilities), checked(targets), checked(input_lengths),
                                     checked(target_lengths), options);
    if (R == Reduction::mean) losses = losses / at_least(checked(target_lengths), 1).cast(losses.dtype());
    return detail::reduce_loss(losses, R).cast(log_probabilities.dtype());
  });
}

}  // namespace kiln
