// Activations. The rarer ones run as the functions that the standard gives.

#include "operators.hpp"

namespace kiln::detail::onnx {
namespace {

Array activated(ActivationKind kind, Array x, std::optional<double> alpha = {}) {
  return run(op::Activation{kind, alpha}, std::move(x));
}

/// Before opset 13, these take all the axes from `axis` on as one.
Array along_axis(const Call& node, const std::function<Array(const Array&, std::int64_t)>& function) {
  const Array& x = node[0];
  if (node.opset() >= 13) return function(x, node.integer("axis"));
  const std::size_t axis = axis_or_end(node.integer("axis"), x.rank());
  if (axis + 1 == x.rank()) return function(x, -1);
  return function(x.reshape({x.shape().before(axis).sym_numel(), x.shape().from(axis).sym_numel()}), 1)
      .reshape(x.shape());
}

Array hard_max(const Array& x, std::int64_t dim) {
  return x.argmax(dim) == counting(x.size(dim)).per_channel(x.rank() - x.shape().axis(dim) + 1);
}

Array gaussian_unit(Call& node) {
  if (choice(node, "approximate", {"none", "tanh"}) == 0) return activated(ActivationKind::gelu, node.take(0));
  const Array x = node[0].widened();
  return x * sigmoid((x * x * 0.044715 + 1) * x * std::sqrt(8 / std::numbers::pi));
}

Arrays drop_out(Call& node) {
  const Array& x = node[0];
  const double ratio = node.has(1) ? real_of(node[1]) : 0.5;
  const DType mask_type = node.opset() < 10 ? x.dtype() : DType::boolean;
  if (!node.has(2) || int_of(node[2]) == 0 || ratio == 0)
    return {x, node.wants(1) ? Array::full({x.shape(), mask_type}, 1) : Array()};
  const Array scales = run(op::DropoutMask{.p = ratio, .seed = node.seed()}, x);
  return {x * scales, scales != 0};
}

}  // namespace

void add_activations(KernelTable& table) {
  using enum ActivationKind;
  table["Relu"] =
      one([](Call& node) { return is_float(node[0].dtype()) ? activated(relu, node.take(0)) : at_least(node[0], 0); });
  table["LeakyRelu"] = one([](Call& node) { return activated(leaky_relu, node.take(0), node.real("alpha")); });
  table["PRelu"] = one([](Call& node) { return where(node[0] > 0, node[0], node[0] * node[1]); });
  table["Elu"] = one([](Call& node) { return activated(elu, node.take(0), node.real("alpha")); });
  table["Selu"] = one([](Call& node) { return activated(elu, node.take(0), node.real("alpha")) * node.real("gamma"); });
  table["Softplus"] = one([](Call& node) { return activated(softplus, node.take(0)); });
  table["Mish"] = one([](Call& node) { return node[0] * tanh(activated(softplus, node[0])); });
  table["Gelu"] = one(gaussian_unit);
  table["HardSigmoid"] =
      one([](Call& node) { return clamped(node.take(0) * node.real("alpha") + node.real("beta"), 0, 1); });
  table["HardSwish"] = one([](Call& node) { return node[0] * clamped(node[0] / 6 + 0.5, 0, 1); });
  for (const auto& [name, kind] :
       {std::pair("Softmax", SoftmaxKind::softmax), {"LogSoftmax", SoftmaxKind::log_softmax}}) {
    table[name] = one([kind](Call& node) {
      return along_axis(node, [&](const Array& x, std::int64_t dim) { return run(op::Softmax{kind, dim}, x); });
    });
  }
  table["Hardmax"] = one([](Call& node) { return along_axis(node, hard_max); });
  table["Dropout"] = drop_out;
}

}  // namespace kiln::detail::onnx
