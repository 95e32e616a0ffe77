#include "chain.hpp"
#include "runs.hpp"
#include "strided.hpp"

namespace kiln {

using namespace detail::cpu;

Nonlinearity detail::cpu::nonlinearity_of(const op::Activation& op) {
  using Kind = Nonlinearity::Kind;
  const auto slope = static_cast<float>(op.slope());
  switch (op.kind) {
    case ActivationKind::relu: return {.kind = Kind::clamp};
    case ActivationKind::leaky_relu: return {.kind = Kind::leaky_relu, .slope = slope};
    case ActivationKind::elu: return {.kind = Kind::elu, .slope = slope};
    case ActivationKind::gelu: return {.kind = Kind::gelu};
    case ActivationKind::silu: return {.kind = Kind::silu};
    case ActivationKind::softplus: break;
  }
  return {.kind = Kind::softplus};
}

namespace {

Nonlinearity nonlinearity_of(const op::Hardtanh& op) {
  return {
      .kind = Nonlinearity::Kind::clamp, .low = static_cast<float>(op.min_val), .high = static_cast<float>(op.max_val)};
}

Handle activate(const Nonlinearity& function, Handle x) {
  if (std::optional<Handle> chained = chain_activation(function, x)) return std::move(*chained);
  const DType dtype = Cpu::meta(x).dtype;
  const Array in = widened(take(std::move(x)));
  return wrap(converted(map(in.meta, {&in}, ActivationRun{function}, work_of(function)), dtype));
}

Handle activate_backward(const Nonlinearity& function, Handle x, Handle grad) {
  if (std::optional<Handle> chained = chain_activation_backward(function, x, grad)) return std::move(*chained);
  const DType dtype = Cpu::meta(x).dtype;
  const Array in = widened(take(std::move(x)));
  const Array dy = widened(take(std::move(grad)));
  return wrap(converted(map(in.meta, {&in, &dy}, ActivationBackwardRun{function}, work_of(function)), dtype));
}

bool computes_in_f32(const Handle& x) { return accumulator_of(Cpu::meta(x).dtype) == DType::f32; }

}  // namespace

Handle Cpu::run(const op::Activation& op, Primitive x) {
  if (!computes_in_f32(x)) return op.decompose<Cpu>(std::move(x));
  return activate(nonlinearity_of(op), std::move(x));
}

Handle Cpu::run(const op::ActivationBackward& op, Primitive x, Primitive grad) {
  if (!computes_in_f32(x)) return op.decompose<Cpu>(std::move(x), std::move(grad));
  return activate_backward(nonlinearity_of(op.options), std::move(x), std::move(grad));
}

// A 16-bit output is compared with bounds that are rounded like it, which the decomposition does.
Handle Cpu::run(const op::Hardtanh& op, Primitive x) {
  if (meta(x).dtype != DType::f32) return op.decompose<Cpu>(std::move(x));
  return activate(nonlinearity_of(op), std::move(x));
}

Handle Cpu::run(const op::HardtanhBackward& op, Primitive x, Primitive grad) {
  if (meta(x).dtype != DType::f32) return op.decompose<Cpu>(std::move(x), std::move(grad));
  return activate_backward(nonlinearity_of(op.options), std::move(x), std::move(grad));
}

Handle Cpu::run(const op::GeluTanh& op, Primitive x) {
  if (!computes_in_f32(x)) return op.decompose<Cpu>(std::move(x));
  return activate({.kind = Nonlinearity::Kind::gelu_tanh}, std::move(x));
}

Handle Cpu::run(const op::GeluTanhBackward& op, Primitive x, Primitive grad) {
  if (!computes_in_f32(x)) return op.decompose<Cpu>(std::move(x), std::move(grad));
  return activate_backward({.kind = Nonlinearity::Kind::gelu_tanh}, std::move(x), std::move(grad));
}

}  // namespace kiln
