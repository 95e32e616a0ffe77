#include "deferred.hpp"

namespace kiln {

using namespace detail::cpu;

namespace {

bool has_nll_kernel(const TensorMeta& x) { return x.dtype == DType::f32 && x.shape.numel() > 0; }

class Labels {
 public:
  Labels(const op::NllLoss& loss, Handle labels, std::optional<Handle> weight)
      : loss_(loss), labels_(contiguous(widened(take(std::move(labels))))) {
    if (weight) weight_ = contiguous(take(std::move(*weight)));
  }

  /// Calls `visit(row, label, weight)` for each label other than `ignore_index`.
  template <class Visit>
  void for_each(const Visit& visit) const {
    const Index count = labels_.numel();
    for (Index row = 0; row < count; ++row) {
      const Index label = labels_.as<Index>()[row];
      if (label != loss_.ignore_index) visit(row, label, weight_ ? weight_->as<float>()[label] : 1.0F);
    }
  }

  /// What the reduction divides by.
  double divisor() const {
    if (loss_.reduction != Reduction::mean) return 1;
    double total = 0;
    for_each([&](Index, Index, float weight) { total += weight; });
    return total;
  }

 private:
  op::NllLoss loss_;
  Array labels_;
  std::optional<Array> weight_;
};

}  // namespace

Handle Cpu::run(const op::NllLoss& op, Primitive x, Primitive labels, std::optional<Primitive> weight) {
  if (!has_nll_kernel(meta(x)) || op.reduction == Reduction::none)
    return op.decompose<Cpu>(std::move(x), std::move(labels), std::move(weight));
  const Array rows = channels_last(take(std::move(x)));
  const Index classes = rows.shape()[1];
  const Labels counted(op, std::move(labels), std::move(weight));
  double total = 0;
  counted.for_each(
      [&](Index row, Index label, float share) { total -= share * rows.as<float>()[row * classes + label]; });
  return run(op::Full{{}, total / counted.divisor(), DType::f32});
}

Handle Cpu::run(const op::NllLossBackward& op, const Primitive& x, Primitive labels, Primitive grad,
                std::optional<Primitive> weight) {
  if (!has_nll_kernel(meta(x)) || op.options.reduction == Reduction::none)
    return op.decompose<Cpu>(x, std::move(labels), std::move(grad), std::move(weight));
  const Shape& shape = meta(x).shape;
  const Array rows = take(run(op::Full{shape, 0, DType::f32})).view(shape, channels_last_strides(shape));
  const Labels counted(op.options, std::move(labels), std::move(weight));
  const double slope = -*take(std::move(grad)).as<float>() / counted.divisor();
  counted.for_each([&](Index row, Index label, float share) {
    rows.as<float>()[row * shape[1] + label] = static_cast<float>(slope * share);
  });
  return wrap(rows);
}

}  // namespace kiln
