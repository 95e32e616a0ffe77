// Matrix products.

#include <sstream>

#include "kiln/linalg/formulas.hpp"
#include "operators.hpp"

namespace kiln::detail::onnx {
namespace {

Array scaled(const Array& x, double factor) { return factor == 1 ? x : as_floats(x) * factor; }

Array general_product(Call& node) {
  require(node[0].rank() == 2 && node[1].rank() == 2, "it takes matrices, not {} and {}", node[0].shape(),
          node[1].shape());
  const Array a = node.integer("transA") != 0 ? node[0].transpose(0, 1) : node[0];
  const bool is_linear = node.integer("transB") != 0 && node.real("alpha") == 1 && node.real("beta") == 1 &&
                         is_float(a.dtype()) && (!node.has(2) || node[2].shape() == node[1].shape().before(1));
  if (is_linear) return run(op::Linear{}, a, node[1], node.optional(2));
  Array y = scaled(product(a, node.integer("transB") != 0 ? node[1].transpose(0, 1) : node[1]), node.real("alpha"));
  if (!node.has(2) || node.real("beta") == 0) return y;
  const Array c = scaled(node[2], node.real("beta")).expand(y.shape());
  return y.dtype() == c.dtype() ? y + c : as_floats(y) + as_floats(c);
}

/// An operand of an einsum, with a letter for each axis.
struct Lettered {
  Array x;
  std::string letters;

  bool has(char letter) const { return letters.find(letter) != std::string::npos; }

  Shape sizes(std::string_view chosen) const {
    Dims found;
    for (const char letter : chosen) found.push_back(x.shape()[letters.find(letter)]);
    return found;
  }

  Array arranged(std::string_view chosen) const {
    Dims order;
    for (const char letter : chosen) order.push_back(static_cast<std::int64_t>(letters.find(letter)));
    return permute(x, order);
  }

  /// Takes the diagonal where a letter stands twice, and sums over the letters that are not `needed`.
  void simplify(std::string_view needed) {
    for (std::size_t axis = letters.size(); axis-- > 0;) {
      const std::size_t first = letters.find(letters[axis]);
      const auto dim = static_cast<std::int64_t>(axis);
      if (first != axis) {
        require(x.shape()[first] == x.size(dim), "a letter stands for two sizes in {}", x.shape());
        x = select(
            x.gather(dim, counting(x.size(dim)).per_channel(x.rank() - first + 1).expand(x.shape().with(axis, 1))), dim,
            0);
      } else if (needed.find(letters[axis]) == std::string_view::npos) {
        x = x.sum({dim}).cast(x.dtype());
      } else {
        continue;
      }
      letters.erase(axis, 1);
    }
  }
};

Lettered contracted(Lettered a, Lettered b, const std::string& needed) {
  a.simplify(needed + b.letters);
  b.simplify(needed + a.letters);
  std::string batch;
  std::string summed;
  std::string left;
  std::string right;
  for (const char letter : a.letters)
    (!b.has(letter) ? left : needed.find(letter) != std::string::npos ? batch : summed) += letter;
  std::ranges::copy_if(b.letters, std::back_inserter(right), [&](char letter) { return !a.has(letter); });
  const Shape depth = op::Compare{}.infer({a.sizes(summed)}, {b.sizes(summed)}).shape;
  const auto matrices = [&](const Lettered& side, const std::string& own) {
    const Shape outer = side.sizes(batch + own);
    return side.arranged(batch + own + summed)
        .expand(outer + depth)
        .reshape(side.sizes(batch) + Shape{side.sizes(own).numel(), depth.numel()});
  };
  const Array y = product(matrices(a, left), matrices(b, right).transpose(-1, -2));
  return {y.reshape(y.shape().before(batch.size()) + a.sizes(left) + b.sizes(right)), batch + left + right};
}

/// `term` with its ellipsis spelled as the last `count` of 8 digits, so that the terms' axes line up at the end.
std::string spelled_out(std::string term, std::size_t count) {
  const std::size_t dots = term.find("...");
  require(count <= max_rank, "an operand has fewer axes than letters");
  return dots == std::string::npos ? term
                                   : term.replace(dots, 3, std::string_view("01234567").substr(max_rank - count));
}

Array einstein_sum(Call& node) {
  std::string equation = node.string("equation");
  std::erase(equation, ' ');
  const std::size_t arrow = equation.find("->");
  std::istringstream terms(equation.substr(0, arrow) + ",");
  std::vector<Lettered> operands;
  std::size_t ellipsis = 0;
  std::string all;
  for (std::string term; std::getline(terms, term, ',');) {
    const Array& x = node[operands.size()];
    const std::size_t unnamed = term.find("...") != std::string::npos ? x.rank() + 3 - term.size() : 0;
    all += operands.emplace_back(Lettered{x, spelled_out(term, unnamed)}).letters;
    require(operands.back().letters.size() == x.rank(), "the term '{:.20}' does not fit {}", term, x.shape());
    ellipsis = std::max(ellipsis, unnamed);
  }
  require(operands.size() == node.size(), "its equation has {} terms for {} inputs", operands.size(), node.size());
  std::string result = spelled_out(arrow != std::string::npos ? equation.substr(arrow + 2) : "...", ellipsis);
  for (char letter = 'A'; arrow == std::string::npos && letter <= 'z'; ++letter) {
    if (std::ranges::count(all, letter) == 1) result += letter;
  }
  Lettered total = operands[0];
  for (std::size_t i = 1; i < operands.size(); ++i) {
    std::string needed = result;
    for (std::size_t later = i + 1; later < operands.size(); ++later) needed += operands[later].letters;
    total = contracted(total, operands[i], needed);
  }
  total.simplify(result);
  require(std::ranges::is_permutation(total.letters, result),
          "the result '{:.20}' has a letter twice, or one that no input has", result);
  return total.arranged(result);
}

}  // namespace

Array product(const Array& a, const Array& b) {
  if (is_float(a.dtype())) return run(op::Matmul{}, a, b);
  const Shape shape = op::Matmul::infer(a.meta().with(DType::f32), b.meta().with(DType::f32)).shape;
  const Array rows = a.rank() == 1 ? a.unsqueeze(0) : a;
  const Array columns = b.rank() == 1 ? b.unsqueeze(1) : b;
  return (rows.unsqueeze(-1) * columns.unsqueeze(-3)).sum({-2}).cast(a.dtype()).reshape(shape);
}

void add_products(KernelTable& table) {
  table["MatMul"] = one([](Call& node) { return product(node[0], node[1]); });
  table["Gemm"] = one(general_product);
  table["Einsum"] = one(einstein_sum);
  table["Det"] = one([](Call& node) { return linalg::Lu(node[0].widened(), false).determinant(); });
}

}  // namespace kiln::detail::onnx
