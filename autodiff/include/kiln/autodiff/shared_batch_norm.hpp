#pragma once

#include "kiln/autodiff/decorator.hpp"
#include "kiln/nn/shared_batch.hpp"

namespace kiln::detail {

/// Batch norm over a `SharedBatch`. It runs the backend's own kernels on this process's part, and corrects the results.
template <class B>
struct SharedBatchNorm<Autodiff<B>> {
  using Tracked = Primitive<Autodiff<B>>;
  using Result = SharedNormResult<Tracked>;

  static Result run(SharedBatch& batch, const Tracked& x, const Tracked& weight, const Tracked& bias, double eps) {
    if constexpr (has_compiled_autodiff<B>)
      return compiled(batch, x, weight, bias, eps);
    else if constexpr (AutodiffBackend<B>)
      fail("batch_norm: statistics that processes share have no second derivative");
    else
      return record(batch, x, weight, bias, eps);
  }

  /// `record`, as a function that only instantiate.hpp defines.
  static Result compiled(SharedBatch& batch, const Tracked& x, const Tracked& weight, const Tracked& bias, double eps);

 private:
  using V = Value<B>;

  /// The processes add up through host memory, so a GPU is waited for, but only once in each pass.
  static TensorData read_together(const V& a, const V& b) { return B::read(V::stack({a, b}, 0)); }

  /// What the backward pass needs.
  struct Saved {
    op::Norm norm;
    V x;
    V weight;
    V own_mean;
    V own_inverse_std;
    SharedStatistics statistics;
    V stretch = {};

    /// The three rows of `values`, beside `x`.
    std::array<V, 3> rows_of(const TensorData& values) const {
      const V all = V::from(values.cast(x.dtype()), x.device());
      return {select(all, 0, 0), select(all, 0, 1), select(all, 0, 2)};
    }

    std::array<V, 3> gradients(V grad) const {
      // One value does not vary, so a batch norm over it alone passes nothing on.
      std::array<Primitive<B>, 3> own;
      if (x.shape().numel() == weight.shape().numel())
        own = {V::full(x.meta(), 0), V::full(weight.meta(), 0), grad.reshape(weight.shape())};
      else
        own = apply<B>(op::NormBackward{norm}, x, weight * stretch, own_mean, own_inverse_std, std::move(grad));
      const auto [slope, offset, of_weight] = rows_of(statistics.correction(read_together(own[1], own[2])));
      V lacking =
          apply<B>(op::BatchNormInference{0}, x, weight * slope, weight * offset, own_mean, V::full(weight.meta(), 1));
      return {std::move(lacking) + V(std::move(own[0])), of_weight, V(std::move(own[2]))};
    }
  };

  static Result record(SharedBatch& batch, const Tracked& given, const Tracked& scale, const Tracked& shift,
                       double eps) {
    const std::array dtypes{B::meta(given.inner).dtype, B::meta(scale.inner).dtype, B::meta(shift.inner).dtype};
    op::BatchNormInference{eps}.infer(B::meta(given.inner), B::meta(scale.inner), B::meta(shift.inner),
                                      B::meta(scale.inner), B::meta(scale.inner));
    const op::Norm norm{NormKind::batch_norm, eps};
    const V x = V(given.inner).widened();
    const V weight = V(scale.inner).widened();
    const V bias = V(shift.inner).widened();
    const std::int64_t count = x.shape().numel() / weight.shape().numel();
    require(count > 0, "batch_norm: a process's part of a shared batch is empty");
    const std::array<Primitive<B>, 3> own =
        count == 1 ? std::array<Primitive<B>, 3>{x, x.reshape(weight.shape()), V::full(weight.meta(), 1)}
                   : apply<B>(norm, x, weight, bias);
    Saved saved{norm, x, weight, own[1], own[2], {batch, count, read_together(own[1], own[2]), eps}};

    const auto [mean, variance, stretch] = saved.rows_of(saved.statistics.whole());
    saved.stretch = stretch;
    const V y = apply<B>(op::BatchNormInference{0}, x, weight, bias, mean, variance);
    Result result{Autodiff<B>::from_inner(y.cast(dtypes[0])), Autodiff<B>::from_inner(mean),
                  Autodiff<B>::from_inner(rsqrt(variance)), saved.statistics.count()};
    if (!given.node && !scale.node && !shift.node) return result;
    Backward<B> backward = [saved = std::move(saved), dtypes](V grad, Sink<B> sink) {
      grad = grad.widened();
      const std::array<V, 3> gradients = saved.gradients(std::move(grad));
      for (std::size_t i = 0; i < gradients.size(); ++i) sink.give(i, gradients[i].cast(dtypes[i]));
    };
    result.output.node = std::move(backward).into_node({given.node, scale.node, shift.node});
    return result;
  }
};

}  // namespace kiln::detail
