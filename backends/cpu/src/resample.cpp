#include "deferred.hpp"
#include "simd/kernels.hpp"

namespace kiln::detail::cpu {
namespace {

struct Term {
  Index cell;
  double weight;
};

/// For each output index along one axis, the weighted input indices that are summed.
using Terms = std::vector<std::vector<Term>>;

Terms terms_of(const AxisTaps& taps, bool transposed) {
  Terms terms(static_cast<std::size_t>(transposed ? taps.input : taps.output));
  for (std::size_t i = 0; i < taps.cells.size(); ++i) {
    const Index out_index = static_cast<Index>(i) / taps.width;
    const Index cell = taps.cells[i];
    if (cell >= 0)
      terms[transposed ? cell : out_index].push_back(
          {transposed ? out_index : cell, taps.weights.empty() ? 1 : taps.weights[i]});
  }
  return terms;
}

void add_scaled(Index count, double weight, const float* x, float* sums) {
  simd().add_scaled(count, sums, static_cast<float>(weight), x, sums);
}

void add_scaled(Index count, double weight, const double* x, double* sums) {
  for (Index i = 0; i < count; ++i) sums[i] += weight * x[i];
}

/// `x` is channels-last, so everything after `axis` is one contiguous run.
Array resample_axis(const Array& x, std::size_t axis, const Terms& terms) {
  const Index size = std::ssize(terms);
  const Shape shape = x.shape().with(axis, size);
  Array out = Array::allocate(x.meta.with(shape), channels_last_strides(shape));
  const Index run = x.strides[axis];
  with_real(x.dtype(), [&]<class T>(T) {
    parallel_for(out.numel() / run, run * (std::ssize(terms[0]) + 1), [&](Index first, Index last) {
      for (Index i = first; i < last; ++i) {
        T* sums = out.as<T>() + i * run;
        const T* source = x.as<T>() + i / size * x.shape()[axis] * run;
        std::fill_n(sums, run, T{0});
        for (const Term& term : terms[i % size]) add_scaled(run, term.weight, source + term.cell * run, sums);
      }
    });
  });
  return out;
}

Handle resample_axes(const Taps& taps, Handle x, bool transposed) {
  const DType dtype = Cpu::meta(x).dtype;
  Array values = channels_last(widened(take(std::move(x))));
  // The last axis has the shortest runs, so it is done while the tensor is smallest.
  const bool grows = (taps.back().output > taps.back().input) != transposed;
  for (std::size_t step = 0; step < taps.size(); ++step) {
    const std::size_t i = grows ? taps.size() - 1 - step : step;
    values = resample_axis(values, i + 2, terms_of(taps[i], transposed));
  }
  return wrap(converted(std::move(values), dtype));
}

}  // namespace

Handle resample(const Taps& taps, Handle x) { return resample_axes(taps, std::move(x), false); }
Handle resample_backward(const Taps& taps, Handle grad) { return resample_axes(taps, std::move(grad), true); }

}  // namespace kiln::detail::cpu
