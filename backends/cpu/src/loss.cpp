#include <numeric>

#include "deferred.hpp"
#include "simd/kernels.hpp"
#include "strided.hpp"

namespace kiln {

using namespace detail::cpu;

namespace {

bool has_nll_kernel(const TensorMeta& x) { return x.dtype == DType::f32 && x.shape.numel() > 0; }

/// The logarithms of plain binary cross-entropy may be of 0, which only the decomposition takes.
bool has_point_kernel(const op::PointLoss& loss, const TensorMeta& x) {
  return x.dtype == DType::f32 && x.shape.numel() > 0 && loss.kind != PointLossKind::binary_cross_entropy &&
         loss.reduction != Reduction::none;
}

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

Handle Cpu::run(const op::PointLoss& op, Primitive x, Primitive target) {
  if (!has_point_kernel(op, meta(x))) return op.decompose<Cpu>(std::move(x), std::move(target));
  Array values = take(std::move(x));
  if (!values.is_dense()) values = contiguous(std::move(values));
  const Array wanted = with_strides(take(std::move(target)), values.strides);
  const Index parts = parts_for(values.numel(), 2);
  std::vector<double> sums(static_cast<std::size_t>(parts));
  split(values.numel(), parts, [&](Index part, Index first, Index last) {
    std::array<float, 1024> losses;
    for (Index at = first; at < last; at += std::ssize(losses)) {
      const Index count = std::min(std::ssize(losses), last - at);
      simd().point_loss(op.kind, static_cast<float>(op.delta), count, values.as<float>() + at, wanted.as<float>() + at,
                        losses.data());
      sums[part] += simd().sum(count, losses.data());
    }
  });
  const double total = std::accumulate(sums.begin(), sums.end(), 0.0);
  return run(
      op::Full{{}, op.reduction == Reduction::mean ? total / static_cast<double>(values.numel()) : total, DType::f32});
}

Handle Cpu::run(const op::PointLossBackward& op, Primitive x, Primitive target, Primitive grad) {
  const op::PointLoss& loss = op.options;
  if (!has_point_kernel(loss, meta(x))) return op.decompose<Cpu>(std::move(x), std::move(target), std::move(grad));
  const Array values = take(std::move(x));
  const Array wanted = take(std::move(target));
  const float factor = *take(loss.share<Cpu>(std::move(grad), values.numel())).as<float>();
  return wrap(map(
      values.meta, {&values, &wanted},
      [&](Index count, void* dx, const void* const* operands) {
        simd().point_slope(loss.kind, static_cast<float>(loss.delta), factor, count,
                           static_cast<const float*>(operands[0]), static_cast<const float*>(operands[1]),
                           static_cast<float*>(dx));
      },
      2));
}

}  // namespace kiln
