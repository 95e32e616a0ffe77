#include "kiln/tensor/distance.hpp"
#include "kiln/tensor/loss.hpp"
#include "operators.hpp"

namespace kiln::detail::pt2 {
namespace {

using MaybeOperand = std::optional<Operand>;

Reduction reduction_numbered(std::int64_t number) {
  constexpr std::array all{Reduction::none, Reduction::mean, Reduction::sum};
  require(number >= 0 && number < std::ssize(all), "there is no reduction {}", number);
  return all.at(static_cast<std::size_t>(number));
}

Array combined_losses(const Array& each, std::int64_t reduction) {
  return reduce_loss(each, reduction_numbered(reduction));
}

Array point_losses(PointLossKind kind, const Array& x, const Array& target, double delta = 1) {
  const Shape shape = broadcast_shapes(x.shape(), target.shape());
  return run(op::PointLoss{kind, Reduction::none, delta}, x.expand(shape), target.expand(shape));
}

template <PointLossKind Kind>
Array point_loss(Operand x, Operand target, MaybeOperand weight, std::int64_t reduction, double delta) {
  const Array each = point_losses(Kind, x, target, delta);
  return combined_losses(weight ? each * *weight : each, reduction);
}

Array loss_of_logits(Operand x, Operand target, MaybeOperand weight, MaybeOperand positive_weight,
                     std::int64_t reduction) {
  Array each = point_losses(PointLossKind::binary_cross_entropy_with_logits, x, target);
  if (positive_weight) each = each + extra_positive_loss(x, target, *positive_weight);
  return combined_losses(weight ? each * *weight : each, reduction);
}

/// One sample comes without a batch axis.
template <class Loss>
Array loss_of_labels(const Loss& loss, const Array& x, const Array& labels, const MaybeOperand& weight) {
  return run(loss, with_rank(x, 2), at_least_1d(labels.cast(DType::i64)), handle_of(weight));
}

Array cross_entropy_of(Operand x, Array target, MaybeOperand weight, std::int64_t reduction, std::int64_t ignore_index,
                       double smoothing) {
  if (!is_float(target.dtype()))
    return loss_of_labels(op::CrossEntropy{reduction_numbered(reduction), ignore_index, smoothing}, x, target, weight);
  const Array each = soft_cross_entropy(with_rank(x, 2), with_rank(target.cast(x.dtype()), 2),
                                        weight ? MaybeArray(*weight) : std::nullopt, smoothing);
  return combined_losses(each, reduction);
}

Array triplet_loss(Operand anchor, Operand positive, Operand negative, double margin, double p, double eps, bool swaps,
                   std::int64_t reduction) {
  const auto distance = [&](const Array& a, const Array& b) {
    return p_norm(at_least_1d(a - b + eps), p, {-1}, false);
  };
  const Array far =
      swaps ? minimum(distance(anchor, negative), distance(positive, negative)) : distance(anchor, negative);
  return combined_losses(clamped(distance(anchor, positive) - far + margin, 0, {}), reduction);
}

Array poisson_loss(Operand x, Operand target, bool is_logarithm, bool is_full, double eps, std::int64_t reduction) {
  const Array each = is_logarithm ? exp(x) - target * x : x - target * log(x + eps);
  if (!is_full) return combined_losses(each, reduction);
  const Array large = where(target <= 1, 1, target);
  const Array stirling = large * log(large) - large + log(large * (2 * std::numbers::pi)) * 0.5;
  return combined_losses(each + where(target <= 1, 0, stirling), reduction);
}

}  // namespace

void add_losses(OperatorTable& table) {
  using enum PointLossKind;
  const std::string_view usual = "self, target, weight=None, reduction=1, delta=1";
  table.add(text("mse_loss({})", usual), point_loss<mse_loss>);
  table.add(text("l1_loss({})", usual), point_loss<l1_loss>);
  table.add(text("huber_loss({})", usual), point_loss<huber_loss>);
  table.add(text("binary_cross_entropy({})", usual), point_loss<binary_cross_entropy>);
  table.add("binary_cross_entropy_with_logits(self, target, weight=None, pos_weight=None, reduction=1)",
            loss_of_logits);
  table.add("smooth_l1_loss(self, target, reduction=1, beta=1)", [](Operand x, Operand target, std::int64_t reduction,
                                                                    double beta) {
    return combined_losses(
        beta == 0 ? point_losses(l1_loss, x, target) : point_losses(huber_loss, x, target, beta) / beta, reduction);
  });
  table.add("nll_loss|nll_loss_nd|nll_loss2d(self, target, weight=None, reduction=1, ignore_index=-100)",
            [](Operand x, Array labels, MaybeOperand weight, std::int64_t reduction, std::int64_t ignore_index) {
              return loss_of_labels(op::NllLoss{reduction_numbered(reduction), ignore_index}, x, labels, weight);
            });
  table.add("cross_entropy_loss(self, target, weight=None, reduction=1, ignore_index=-100, label_smoothing=0)",
            cross_entropy_of);
  table.add("kl_div(self, target, reduction=1, log_target=False)", [](Operand x, Operand target, std::int64_t reduction,
                                                                      bool is_logarithm) {
    return combined_losses(is_logarithm ? exp(target) * (target - x) : x_log_y(target, target) - target * x, reduction);
  });
  table.add("soft_margin_loss(self, target, reduction=1)", [](Operand x, Operand target, std::int64_t reduction) {
    return combined_losses(-log_sigmoid_of(x * target), reduction);
  });
  table.add("margin_ranking_loss(input1, input2, target, margin=0, reduction=1)",
            [](Operand a, Operand b, Operand target, double margin, std::int64_t reduction) {
              return combined_losses(clamped((b - a) * target + margin, 0, {}), reduction);
            });
  table.add("triplet_margin_loss(anchor, positive, negative, margin=1, p=2, eps=0.000001, swap=False, reduction=1)",
            triplet_loss);
  table.add("poisson_nll_loss(input, target, log_input, full, eps, reduction)", poisson_loss);
}

}  // namespace kiln::detail::pt2
