#include <cmath>

#include "backend.hpp"
#include "runs.hpp"
#include "strided.hpp"

namespace kiln::detail::realtime {
namespace {

/// `kernel` is a `cpu::RunKernel`.
template <class Kernel, class... Operand>
Place mapped(const TensorMeta& meta, Kernel kernel, const Operand&... operands) {
  const Operation operation({operands...});
  const std::array layouts{&operands.array...};
  Place result = operation.result(meta, cpu::strides_like(meta.shape, layouts));
  const Array out = operation.use(result);
  const auto is_laid_out_alike = [&](const Array* x) {
    return x->shape() == meta.shape && x->has_strides_of(out.strides);
  };
  if (std::ranges::all_of(layouts, is_laid_out_alike)) {
    const std::array<const void*, sizeof...(operands)> sources{operation.use(operands).data...};
    operation.then([kernel, count = out.numel(), y = out.data, sources] { kernel(count, y, sources.data()); });
  } else {
    operation.then([kernel, out, ... in = operation.use(operands)] {
      cpu::map_into(out, std::array{&in...}, kernel, cpu::on_this_thread);
    });
  }
  return result;
}

}  // namespace

Place Preparing::run(const op::Cast& op, const Place& x) {
  return x.dtype() == op.dtype ? x : mapped(op.infer(meta(x)), cpu::CastRun{x.dtype(), op.dtype}, x);
}

Place Preparing::run(const op::Unary& op, const Place& x) {
  const DType wide = cpu::arithmetic_dtype(x.dtype());
  return converted(mapped(meta(x).with(wide), cpu::UnaryRun{op.kind, wide}, converted(x, wide)), x.dtype());
}

Place Preparing::run(const op::Binary& op, const Place& a, const Place& b) {
  const DType wide = cpu::arithmetic_dtype(a.dtype());
  const TensorMeta result = op.infer(meta(a), meta(b)).with(wide);
  return converted(mapped(result, cpu::BinaryRun{op.kind, wide}, converted(a, wide), converted(b, wide)), a.dtype());
}

Place Preparing::run(const op::Special& op, const Place& x) {
  const auto kernel = [op](Index count, void* out, const void* const* in) {
    for (Index i = 0; i < count; ++i) static_cast<double*>(out)[i] = op.compute(static_cast<const double*>(in[0])[i]);
  };
  return converted(mapped(meta(x).with(DType::f64), kernel, converted(x, DType::f64)), x.dtype());
}

Place Preparing::run(const op::SpecialBinary& op, const Place& a, const Place& b) {
  const auto kernel = [op](Index count, void* out, const void* const* in) {
    for (Index i = 0; i < count; ++i)
      static_cast<double*>(out)[i] =
          op.compute(static_cast<const double*>(in[0])[i], static_cast<const double*>(in[1])[i]);
  };
  const TensorMeta result = op.infer(meta(a), meta(b)).with(DType::f64);
  return converted(mapped(result, kernel, converted(a, DType::f64), converted(b, DType::f64)), a.dtype());
}

Place Preparing::run(const op::Compare& op, const Place& a, const Place& b) {
  return mapped(op.infer(meta(a), meta(b)), cpu::CompareRun{op.kind, accumulator_of(a.dtype())}, widened(a),
                widened(b));
}

Place Preparing::run(const op::Where& op, const Place& condition, const Place& a, const Place& b) {
  return mapped(op.infer(meta(condition), meta(a), meta(b)), cpu::WhereRun{a.dtype()}, a, b, condition);
}

Place Preparing::run(const op::Activation& op, const Place& x) {
  if (x.dtype() != DType::f32) return op.decompose<Preparing>(x);
  return mapped(meta(x), cpu::ActivationRun{cpu::nonlinearity_of(op)}, x);
}

Place Preparing::run(const op::ActivationBackward& op, const Place& x, const Place& grad) {
  if (x.dtype() != DType::f32) return op.decompose<Preparing>(x, grad);
  return mapped(meta(x), cpu::ActivationBackwardRun{cpu::nonlinearity_of(op.options)}, x, grad);
}

}  // namespace kiln::detail::realtime
