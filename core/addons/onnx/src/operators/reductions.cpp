// Reductions, running sums and sorting.

#include "operators.hpp"

namespace kiln::detail::onnx {
namespace {

using Reduction = Array (*)(const Array& x, const Dims& dims);

/// `reduction` keeps the axes.
Array reduced(const Call& node, Reduction reduction) {
  const Array& x = node[0];
  Dims dims;
  for (const std::int64_t axis : node.integers_from("axes", 1))
    dims.push_back(static_cast<std::int64_t>(x.shape().axis(axis)));
  // Over no axis, what is done to each element still applies.
  if (dims.empty() && (node.integer("noop_with_empty_axes") != 0 || x.rank() == 0))
    return reduction(x.reshape({1, x.shape().numel()}), {0}).reshape(x.shape());
  if (dims.empty()) dims = Dims::range(0, x.rank());
  return reduction(x, dims).reshape(
      op::Reduce{ReduceKind::sum, dims, node.integer("keepdims") != 0}.infer(x.meta()).shape);
}

Array extreme(ReduceKind kind, const Array& x, const Dims& dims) {
  const bool is_max = kind == ReduceKind::max;
  if (x.dtype() == DType::boolean)
    return is_max ? x.sum(dims, true) > 0 : unary(UnaryKind::logical_not, x).sum(dims, true) == 0;
  if (reduced_count(x.shape(), dims) > 0) return run(op::Reduce{kind, dims, true}, x);
  const ElementType& type = ElementType::of(x);
  const Scalar neutral =
      is_float(x.dtype()) ? Scalar(is_max ? -infinity : infinity) : Scalar(is_max ? type.lowest() : type.highest());
  return Array::full(x.meta().with(reduced_shape(x.shape(), dims)), neutral);
}

Array log_sum_exp(const Array& x, const Dims& dims) {
  return x.shape().numel() == 0 ? log(as_floats(x).sum(dims, true)) : run(op::LogSumExp{dims, true}, as_floats(x));
}

Array sum_of_squares(const Array& x, const Dims& dims) { return (x.widened() * x.widened()).sum(dims, true); }

/// As in PyTorch, its gradient at zero is zero.
Array euclidean_norm(const Array& x, const Dims& dims) {
  const Array sum = sum_of_squares(as_floats(x), dims);
  return where(sum == 0, 0, sqrt(where(sum == 0, 1, sum)));
}

Array position_of_extreme(const Call& node, ArgKind kind) {
  const op::ArgReduce op{kind, node.integer("axis"), node.integer("keepdims") != 0};
  if (node.integer("select_last_index") == 0) return run(op, node[0]);
  return node[0].size(op.dim) - 1 - run(op, node[0].flip(op.dim));
}

Array shifted(const Array& x, std::int64_t dim, std::int64_t by, Scalar fill) {
  return padded(x, x.shape().axis(dim), by, -by, x.scalar(fill));
}

Array running(const Call& node, bool multiplies) {
  const std::int64_t dim = int_of(node[1]);
  const bool reverses = node.integer("reverse") != 0;
  Array x = (reverses ? node[0].flip(dim) : node[0]).widened();
  if (node.integer("exclusive") != 0) x = shifted(x, dim, 1, int{multiplies});
  // Doubling the reach takes a logarithmic number of steps, and divides by nothing.
  for (std::int64_t reach = 1; multiplies && reach < x.size(dim); reach *= 2) x = x * shifted(x, dim, reach, 1);
  if (!multiplies) x = run(op::Cumsum{dim}, x);
  return reverses ? x.flip(dim) : x;
}

Arrays top_values(Call& node) {
  const op::TopK op{node.has(1) ? int_of(node[1]) : node.integer("k"), node.integer("axis"),
                    node.integer("largest", 1) != 0};
  const auto [values, indices] = apply<AnyBackend>(op, node[0]);
  return {values, indices};
}

template <class T>
Arrays distinct_rows(const Call& node, const Array& x, std::int64_t dim) {
  const std::vector<T> values = AnyBackend::read(movedim(x, dim, 0)).template to_vector<T>();
  const std::int64_t count = x.size(dim);
  const std::size_t width = count > 0 ? values.size() / count : 0;
  // NaN comes last, and equals itself.
  const auto is_less = [](T a, T b) { return a < b || (std::isnan(b) && !std::isnan(a)); };
  const auto by_value = [&](std::int64_t a, std::int64_t b) {
    return std::ranges::lexicographical_compare(std::span(values).subspan(a * width, width),
                                                std::span(values).subspan(b * width, width), is_less);
  };
  std::map<std::int64_t, Ints, decltype(by_value)> places(by_value);
  for (std::int64_t i = 0; i < count; ++i) places[i].push_back(i);
  Ints firsts;
  for (const auto& [first, all] : places) firsts.push_back(first);
  if (node.integer("sorted") == 0) std::ranges::sort(firsts);
  Ints inverse(count);
  Ints counts;
  for (const std::int64_t first : firsts) {
    for (const std::int64_t place : places[first]) inverse[place] = std::ssize(counts);
    counts.push_back(std::ssize(places[first]));
  }
  return {x.index_select(dim, list(firsts)), list(firsts), list(inverse), list(counts)};
}

Arrays distinct(Call& node) {
  const Array x = node.has_attribute("axis") ? node[0] : node[0].reshape({node[0].shape().numel()});
  return (is_float(x.dtype()) ? distinct_rows<double> : distinct_rows<std::int64_t>)(node, x, node.integer("axis"));
}

}  // namespace

void add_reductions(KernelTable& table) {
  const auto add = [&](const char* name, Reduction reduction) {
    table[name] = one([reduction](Call& node) { return reduced(node, reduction); });
  };
  add("ReduceSum", [](const Array& x, const Dims& dims) { return x.sum(dims, true); });
  add("ReduceMean", [](const Array& x, const Dims& dims) { return as_floats(x).mean(dims, true); });
  add("ReduceMax", [](const Array& x, const Dims& dims) { return extreme(ReduceKind::max, x, dims); });
  add("ReduceMin", [](const Array& x, const Dims& dims) { return extreme(ReduceKind::min, x, dims); });
  add("ReduceProd", [](const Array& x, const Dims& dims) { return run(op::Prod{dims, true}, x); });
  add("ReduceL1", [](const Array& x, const Dims& dims) { return abs(x).sum(dims, true); });
  add("ReduceL2", euclidean_norm);
  add("ReduceSumSquare", sum_of_squares);
  add("ReduceLogSum", [](const Array& x, const Dims& dims) { return log(as_floats(x).sum(dims, true)); });
  add("ReduceLogSumExp", log_sum_exp);
  table["ArgMax"] = one([](Call& node) { return position_of_extreme(node, ArgKind::argmax); });
  table["ArgMin"] = one([](Call& node) { return position_of_extreme(node, ArgKind::argmin); });
  table["CumSum"] = one([](Call& node) { return running(node, false); });
  table["CumProd"] = one([](Call& node) { return running(node, true); });
  table["TopK"] = top_values;
  table["Unique"] = distinct;
}

}  // namespace kiln::detail::onnx
