// Matrix products.

#include "kiln/linalg/formulas.hpp"
#include "kiln/tensor/einsum.hpp"
#include "operators.hpp"

namespace kiln::detail::onnx {
namespace {

Array scaled(const Array& x, double factor) { return factor == 1 ? x : as_floats(x) * factor; }

Array matrix_product(Call& node) {
  const std::optional<Array> exact = product_of_dequantized(node[0], node[1], false, std::nullopt);
  return exact ? *exact : product(node[0], node[1]);
}

Array general_product(Call& node) {
  require(node[0].rank() == 2 && node[1].rank() == 2, "it takes matrices, not {} and {}", node[0].shape(),
          node[1].shape());
  const Array a = node.integer("transA") != 0 ? node[0].transpose(0, 1) : node[0];
  const bool transposes_b = node.integer("transB") != 0;
  const bool is_linear = node.real("alpha") == 1 && node.real("beta") == 1 && is_float(a.dtype()) &&
                         (!node.has(2) || node[2].shape() == Shape{node[1].size(transposes_b ? 0 : 1)});
  if (is_linear) {
    if (std::optional<Array> exact = product_of_dequantized(a, node[1], transposes_b, node.optional(2))) return *exact;
    if (transposes_b) return run(op::Linear{}, a, node[1], node.optional(2));
  }
  Array y = scaled(product(a, transposes_b ? node[1].transpose(0, 1) : node[1]), node.real("alpha"));
  if (!node.has(2) || node.real("beta") == 0) return y;
  const Array c = scaled(node[2], node.real("beta")).expand(y.shape());
  return y.dtype() == c.dtype() ? y + c : as_floats(y) + as_floats(c);
}

Array einstein_sum(Call& node) {
  Arrays operands;
  while (operands.size() < node.size()) operands.push_back(node[operands.size()]);
  return einsum_of(node.string("equation"), operands);
}

}  // namespace

void add_products(KernelTable& table) {
  table["MatMul"] = one(matrix_product);
  table["Gemm"] = one(general_product);
  table["Einsum"] = one(einstein_sum);
  table["Det"] = one([](Call& node) { return linalg::Lu(node[0].widened(), false).determinant(); });
}

}  // namespace kiln::detail::onnx
