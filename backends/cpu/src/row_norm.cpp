#include "row_norm.hpp"

#include "deferred.hpp"
#include "simd/kernels.hpp"

namespace kiln {

using namespace detail::cpu;

namespace {

/// One element's cost, relative to a simple elementwise operation.
constexpr Index row_norm_work = 3;

Array rows_of_floats(Handle x) { return contiguous(widened(take(std::move(x)))); }

/// The gradients of the input, the weight and the bias.
std::array<Handle, 3> row_norm_gradients(bool centres, double eps, Handle x, Handle weight, Handle grad) {
  const DType dtype = Cpu::meta(x).dtype;
  const Array in = rows_of_floats(std::move(x));
  const Array scale = rows_of_floats(std::move(weight));
  const Array dy = rows_of_floats(std::move(grad));
  const RowNorm norm{scale.numel(), centres, static_cast<float>(eps), scale.as<float>()};
  const Index width = norm.width;
  const Index rows = in.numel() / width;
  Array dx = claim_for_writing(dy) ? dy : Array::allocate(in.meta);

  // Floats add up a few rows, and doubles add up those, so that a long batch loses no small terms.
  constexpr Index rows_per_sum = 128;
  const Index parts = parts_for(rows, row_norm_work * width);
  std::vector<double> totals(static_cast<std::size_t>(parts * 2 * width));
  split(rows, parts, [&](Index part, Index first, Index last) {
    const Buffer<float> sums(2 * width);
    double* own = totals.data() + part * 2 * width;
    for (Index block = first; block < last; block += rows_per_sum) {
      std::fill_n(sums.get(), 2 * width, 0.0F);
      for (Index at = block * width; at < std::min(last, block + rows_per_sum) * width; at += width)
        simd().row_norm_backward(norm, in.as<float>() + at, dy.as<float>() + at, dx.as<float>() + at, sums.get());
      std::transform(own, own + 2 * width, sums.get(), own, std::plus());
    }
  });
  const auto added_up = [&](Index start) {
    Array sum = Array::allocate(scale.meta);
    for (Index j = 0; j < width; ++j) {
      double total = 0;
      for (Index part = 0; part < parts; ++part) total += totals[part * 2 * width + start + j];
      sum.as<float>()[j] = static_cast<float>(total);
    }
    return wrap(converted(std::move(sum), dtype));
  };
  return {wrap(converted(std::move(dx), dtype)), added_up(0), added_up(width)};
}

/// The output, the means and the inverse deviations. Without a bias it is an RMS norm.
std::array<Handle, 3> normalize_rows(double eps, Handle x, Handle weight, std::optional<Handle> bias) {
  const DType dtype = Cpu::meta(x).dtype;
  const Array in = rows_of_floats(std::move(x));
  const Array scale = rows_of_floats(std::move(weight));
  const Array shift = bias ? rows_of_floats(std::move(*bias)) : Array();
  const RowNorm norm{scale.numel(), bias.has_value(), static_cast<float>(eps), scale.as<float>(), shift.as<float>()};
  Array out = claim_for_writing(in) ? in : Array::allocate(in.meta);
  Array means = Array::allocate({in.shape().before(in.rank() - scale.rank())});
  Array inverse_stds = Array::allocate(means.meta);
  parallel_for(means.numel(), row_norm_work * norm.width, [&](Index first, Index last) {
    for (Index row = first; row < last; ++row) {
      const RowMoments found =
          simd().row_norm(norm, in.as<float>() + row * norm.width, out.as<float>() + row * norm.width);
      means.as<float>()[row] = found.mean;
      inverse_stds.as<float>()[row] = found.inverse_std;
    }
  });
  return {wrap(converted(std::move(out), dtype)), wrap(std::move(means)), wrap(std::move(inverse_stds))};
}

}  // namespace

std::array<Handle, 3> detail::cpu::layer_norm(const op::Norm& op, Handle x, Handle weight, Handle bias) {
  return normalize_rows(op.eps, std::move(x), std::move(weight), std::move(bias));
}

std::array<Handle, 3> detail::cpu::layer_norm_backward(const op::Norm& op, Handle x, Handle weight, Handle grad) {
  return row_norm_gradients(true, op.eps, std::move(x), std::move(weight), std::move(grad));
}

Handle Cpu::run(const op::RmsNorm& op, Primitive x, Primitive weight) {
  if (meta(x).dtype == DType::f64) return op.decompose<Cpu>(std::move(x), std::move(weight));
  return std::get<0>(normalize_rows(op.eps_for(DType::f32), std::move(x), std::move(weight), std::nullopt));
}

std::array<Handle, 2> Cpu::run(const op::RmsNormBackward& op, Primitive x, Primitive weight, Primitive grad) {
  if (meta(x).dtype == DType::f64) return op.decompose<Cpu>(std::move(x), std::move(weight), std::move(grad));
  auto [of_x, of_weight, unused] =
      row_norm_gradients(false, op.options.eps_for(DType::f32), std::move(x), std::move(weight), std::move(grad));
  return {std::move(of_x), std::move(of_weight)};
}

}  // namespace kiln
