// Ops of transformers that work on one row at a time.

#include "backend.hpp"

namespace kiln::detail::realtime {
namespace {

bool has_float_rows(const Place& x) { return x.dtype() == DType::f32 && x.array.numel() > 0; }

/// The output, the means and the inverse deviations. Without a bias it is an RMS norm.
std::array<Place, 3> normalized_rows(double eps, const Place& x, const Place& weight, const MaybePlace& bias) {
  const Place in = contiguous(x);
  const Place scale = contiguous(weight);
  const Place shift = contiguous(bias.value_or(scale));
  const Operation operation({in, scale, shift});
  const TensorMeta per_row{x.shape().before(x.shape().rank() - weight.shape().rank())};
  const std::array results{operation.result(x.array.meta), operation.result(per_row), operation.result(per_row)};
  const cpu::RowNorm norm{scale.array.numel(), bias.has_value(), static_cast<float>(eps),
                          operation.use(scale).as<float>(), bias ? operation.use(shift).as<float>() : nullptr};
  operation.then([norm, rows = per_row.shape.numel(), values = operation.use(in).as<float>(),
                  out = results[0].array.as<float>(), means = results[1].array.as<float>(),
                  inverse_stds = results[2].array.as<float>()] {
    for (Index row = 0; row < rows; ++row) {
      const cpu::RowMoments found = cpu::simd().row_norm(norm, values + row * norm.width, out + row * norm.width);
      means[row] = found.mean;
      inverse_stds[row] = found.inverse_std;
    }
  });
  return results;
}

}  // namespace

std::array<Place, 3> Preparing::run(const op::Norm& op, const Place& x, const Place& weight, const Place& bias) {
  if (op.kind != NormKind::layer_norm || !has_float_rows(x)) return op.decompose<Preparing>(x, weight, bias);
  return normalized_rows(op.eps, x, weight, bias);
}

Place Preparing::run(const op::RmsNorm& op, const Place& x, const Place& weight) {
  if (!has_float_rows(x)) return op.decompose<Preparing>(x, weight);
  return normalized_rows(op.eps_for(DType::f32), x, weight, std::nullopt)[0];
}

Place Preparing::run(const op::Rope& op, const Place& x, const Place& positions) {
  if (op.options.interleaved || !has_float_rows(x) || positions.array.numel() > 1)
    return op.decompose<Preparing>(x, positions);
  const Value<Preparing> angles = op.angles<Preparing>(meta(x), positions);
  const Place cosines = contiguous(cos(angles));
  const Place sines = contiguous(sin(angles));
  const Place in = contiguous(x);
  const Operation operation({in, cosines});
  Place y = operation.result(meta(x));
  operation.then([count = x.array.numel(), width = x.shape().size(-1), values = operation.use(in).as<float>(),
                  cosine = operation.use(cosines).as<float>(), sine = operation.use(sines).as<float>(),
                  out = y.array.as<float>()] {
    for (Index at = 0; at < count; at += width) cpu::simd().rotate(width / 2, values + at, cosine, sine, out + at);
  });
  return y;
}

}  // namespace kiln::detail::realtime
