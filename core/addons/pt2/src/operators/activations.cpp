#include "operators.hpp"

namespace kiln::detail::pt2 {
namespace {

template <ActivationKind Kind>
Array activation(Array x) {
  return is_float(x.dtype()) ? run(op::Activation{Kind}, std::move(x)) : at_least(std::move(x), 0);
}

template <SoftmaxKind Kind>
Array softmax_of(Promoted x, std::int64_t dim) {
  return run(op::Softmax{Kind, dim}, x.rank() == 0 ? at_least_1d(x) : Array(std::move(x)));
}

Array hard_tanh(Array x, Scalar low, Scalar high) {
  return is_float(x.dtype()) ? run(op::Hardtanh{low.real(), high.real()}, std::move(x)) : clamped(x, low, high);
}

Array hard_sigmoid(Operand x) { return hard_tanh(x + 3, 0, 6) / 6; }

Array scaled_elu(Operand x, double alpha, double scale, double input_scale) {
  if (scale == 1 && input_scale == 1) return run(op::Activation{ActivationKind::elu, alpha}, x);
  return where(x > 0, x, expm1(where(x > 0, 0, x) * input_scale) * alpha) * scale;
}

Array soft_plus(Operand x, double beta, double threshold) {
  const Array steep = x * beta;
  return where(steep > threshold, x, activation<ActivationKind::softplus>(steep) / beta);
}

/// A row in which everything is masked gives zeros.
Array safe_softmax(Promoted given, std::int64_t dim) {
  const Array x = at_least_1d(given);
  const Array is_masked = x.detach().max({dim}, true) == -infinity;
  return where(is_masked, 0, run(op::Softmax{SoftmaxKind::softmax, dim}, where(is_masked, 0, x)));
}

}  // namespace

Array log_sigmoid_of(const Array& x) { return -activation<ActivationKind::softplus>(-x); }

void add_activations(OperatorTable& table) {
  table.add("relu(self)", activation<ActivationKind::relu>);
  table.add("silu(self)", activation<ActivationKind::silu>);
  table.add("gelu(self, approximate='none')", [](Array x, std::string approximate) {
    require_one_of(approximate, {"none", "tanh"});
    return approximate == "tanh" ? run(op::GeluTanh{}, std::move(x)) : activation<ActivationKind::gelu>(std::move(x));
  });
  table.add("leaky_relu(self, negative_slope=0.01)",
            [](Array x, double slope) { return run(op::Activation{ActivationKind::leaky_relu, slope}, std::move(x)); });
  table.add("prelu(self, weight)", [](Array x, Array weight) {
    return where(x > 0, x, x * (x.rank() < 2 ? weight.reshape({}) : flat(weight).per_channel(x.rank())));
  });
  table.add("elu(self, alpha=1, scale=1, input_scale=1)", scaled_elu);
  table.add("selu(self, alpha=1.6732632423543772, scale=1.0507009873554805, input_scale=1)", scaled_elu);
  table.add("celu(self, alpha=1)", [](Operand x, double alpha) { return scaled_elu(x, alpha, 1, 1 / alpha); });
  table.add("softplus(self, beta=1, threshold=20)", soft_plus);
  table.add("mish(self)", [](Operand x) { return x * tanh(activation<ActivationKind::softplus>(x)); });
  table.add("log_sigmoid|log_sigmoid_forward(self)", log_sigmoid_of);
  table.add("hardtanh(self, min_val=-1, max_val=1)", hard_tanh);
  table.add("relu6(self, min_val=0, max_val=6)", hard_tanh);
  table.add("hardsigmoid(self)", hard_sigmoid);
  table.add("hardswish(self)", [](Operand x) { return x * hard_sigmoid(x); });
  table.add("hardshrink(self, lambd=0.5)", [](Operand x, double lambda) { return where(abs(x) <= lambda, 0, x); });
  table.add("softshrink(self, lambd=0.5)",
            [](Operand x, double lambda) { return where(abs(x) <= lambda, 0, x - sign(x) * lambda); });
  table.add("threshold(self, threshold, value)",
            [](Operand x, Operand bound, Operand value) { return where(x <= bound, value, x); });
  table.add("glu(self, dim=-1)", [](Array x, std::int64_t dim) {
    const SymInt half = x.size(dim) / 2;
    return x.slice(dim, 0, half) * sigmoid(x.slice(dim, half, INT64_MAX));
  });
  table.add("softmax|_softmax|special_softmax(self, dim)", softmax_of<SoftmaxKind::softmax>);
  table.add("log_softmax|_log_softmax|special_log_softmax(self, dim)", softmax_of<SoftmaxKind::log_softmax>);
  table.add("_safe_softmax(self, dim)", safe_softmax);
}

}  // namespace kiln::detail::pt2
