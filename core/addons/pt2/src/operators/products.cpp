// Matrix products and their relatives.

#include "kiln/tensor/distance.hpp"
#include "kiln/tensor/einsum.hpp"
#include "operators.hpp"

namespace kiln::detail::pt2 {
namespace {

Array product_of(Promoted a, Promoted b) { return product(a, b); }

/// With a `beta` of 0, not even a NaN in `x` counts.
Array added_to(const Array& x, const Array& term, Scalar beta, Scalar alpha) {
  return beta.real() == 0 ? scaled(term, alpha) : scaled(x, beta) + scaled(term, alpha);
}

Array added_product(Promoted x, Promoted a, Promoted b, Scalar beta, Scalar alpha) {
  const bool is_linear = beta.real() == 1 && alpha.real() == 1 && is_float(a.dtype()) && a.rank() == 2 &&
                         b.rank() == 2 && x.shape().is_identical(b.shape().from(1));
  return is_linear ? run(op::Linear{}, a, b.mT(), std::optional<AnyHandle>(x))
                   : added_to(x, product(a, b), beta, alpha);
}

Array linear_layer(Promoted x, Promoted weight, std::optional<Promoted> bias) {
  const bool is_usual =
      is_float(x.dtype()) && weight.rank() == 2 && (!bias || bias->shape() == weight.shape().before(1));
  if (is_usual) return run(op::Linear{}, Array(std::move(x)), weight, handle_of(bias));
  const Array y = product(x, weight.rank() == 1 ? Array(weight) : weight.mT());
  return bias ? y + *bias : y;
}

Array contracted(Promoted a, Promoted b, Dims of_a, Dims of_b) {
  require(of_a.size() == of_b.size(), "the dims {} and {} do not pair up", of_a, of_b);
  for (std::size_t i = 0; i < of_a.size(); ++i) {
    const SymInt size = combine_sizes(SizeOp::broadcast, a.size(of_a[i]), b.size(of_b[i]));
    a = {a.expand(a.shape().with(a.shape().axis(of_a[i]), size))};
    b = {b.expand(b.shape().with(b.shape().axis(of_b[i]), size))};
  }
  const auto as_rows = [](const Array& x, const Dims& dims) {
    return dims.empty() ? x.unsqueeze(-1) : merged_at_end(x, dims);
  };
  const Array left = as_rows(a, of_a);
  const Array right = as_rows(b, of_b);
  const Shape shape = left.shape().before(left.rank() - 1) + right.shape().before(right.rank() - 1);
  return product(left.as_rows(), right.as_rows().mT()).reshape(shape);
}

Array kronecker_product(Operand left, Operand right) {
  const Array a = with_rank(left, right.rank());
  const Array b = with_rank(right, left.rank());
  Array outer = flat(a).unsqueeze(1) * flat(b);
  // One axis at a time, so that there are never many.
  Dims sizes;
  for (std::size_t axis = 0; axis < a.rank(); ++axis) {
    const SymInt own_a = a.shape().dims().sym(axis);
    const SymInt own_b = b.shape().dims().sym(axis);
    const Shape parts{Shape(sizes).sym_numel(), own_a, a.shape().from(axis + 1).sym_numel(), own_b,
                      b.shape().from(axis + 1).sym_numel()};
    outer = outer.reshape(parts).transpose(2, 3);
    sizes.push_back(own_a * own_b);
  }
  return outer.reshape(sizes);
}

Array crossed(Operand a, Operand b, std::optional<std::int64_t> dim) {
  const Shape shape = a.shape();
  return cross<Interpreted>(a, b, dim ? *dim : std::ranges::find(shape, 3) - shape.begin());
}

}  // namespace

void add_products(OperatorTable& table) {
  table.add("matmul|linalg_matmul|vdot(self, other)", product_of);
  table.add("mm|bmm(self, mat2)", product_of);
  table.add("mv(self, vec)", product_of);
  table.add("dot(self, tensor)", product_of);
  table.add("linear(input, weight, bias=None)", linear_layer);
  table.add("addmm(self, mat1, mat2, beta=1, alpha=1)", added_product);
  table.add("addmv(self, mat, vec, beta=1, alpha=1)", added_product);
  table.add("baddbmm(self, batch1, batch2, beta=1, alpha=1)", added_product);
  table.add("addbmm(self, batch1, batch2, beta=1, alpha=1)",
            [](Promoted x, Promoted a, Promoted b, Scalar beta, Scalar alpha) {
              return added_to(x, product(a, b).sum({0}).cast(x.dtype()), beta, alpha);
            });
  table.add("addr(self, vec1, vec2, beta=1, alpha=1)", [](Operand x, Operand a, Operand b, Scalar beta, Scalar alpha) {
    return added_to(x, a.unsqueeze(1) * b, beta, alpha);
  });
  table.add("outer|ger(self, vec2)", [](Operand a, Operand b) { return a.unsqueeze(1) * b; });
  table.add("inner(self, other)", [](Promoted a, Promoted b) {
    return a.rank() == 0 || b.rank() == 0 ? a * b : contracted(a, b, {-1}, {-1});
  });
  table.add("linalg_vecdot(x, y, dim=-1)",
            [](Operand a, Operand b, std::int64_t dim) { return at_least_1d(a * b).sum({dim}); });
  table.add("tensordot(self, other, dims_self, dims_other)", contracted);
  table.add("kron(self, other)", kronecker_product);
  table.add("cross(self, other, dim=None)", crossed);
  table.add("linalg_cross(self, other, dim=-1)", crossed);
  table.add("linalg_multi_dot(tensors)", [](Arrays all) {
    require(!all.empty(), "there is nothing to multiply");
    for (std::size_t i = 1; i < all.size(); ++i) all[0] = product(all[0], all[i]);
    return all[0];
  });
  table.add("einsum(equation, tensors)", [](std::string equation, std::vector<Promoted> all) {
    return einsum_of<Interpreted>(std::move(equation), {all.begin(), all.end()});
  });
  table.add("bilinear(input1, input2, weight, bias=None)", [](Array a, Array b, Array weight, MaybeArray bias) {
    const Array y = einsum_of<Interpreted>("...i,oij,...j->...o", {a, weight, b});
    return bias ? y + *bias : y;
  });
}

}  // namespace kiln::detail::pt2
