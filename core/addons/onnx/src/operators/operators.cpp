#include "operators.hpp"

namespace kiln::detail::onnx {

const KernelTable& native_operators() {
  static const KernelTable all = [] {
    KernelTable table;
    for (const auto add : {add_arithmetic, add_math, add_activations, add_creation, add_reductions, add_shapes,
                           add_indexing, add_products, add_convs, add_pools, add_norms, add_resize, add_sampling,
                           add_recurrent, add_quantization, add_signals, add_control_flow, add_sequences})
      add(table);
    return table;
  }();
  return all;
}

Kernel one(std::function<Array(Call&)> function) {
  return [function = std::move(function)](Call& node) { return Arrays{function(node)}; };
}

Array unary(UnaryKind kind, Array x) { return run(op::Unary{kind}, std::move(x)); }
Array binary(BinaryKind kind, Array a, Array b) { return run(op::Binary{kind}, std::move(a), std::move(b)); }

Array clamped(Array x, Scalar low, Scalar high) {
  const Array top = x.scalar(high);
  return binary(BinaryKind::minimum, at_least(std::move(x), low), top);
}

Array zeros(const Shape& shape, DType dtype) { return Array::full({shape, dtype}, 0); }

Arrays split_into(const Array& x, std::int64_t dim, const Ints& lengths) {
  Arrays parts;
  std::int64_t first = 0;
  for (const std::int64_t length : lengths) {
    require(length >= 0 && length <= x.size(dim) - first, "a part of {} does not fit into axis {} of {}", length, dim,
            x.shape());
    parts.push_back(x.slice(dim, first, first + length));
    first += length;
  }
  require(first == x.size(dim), "the parts add up to {}, not to axis {} of {}", first, dim, x.shape());
  return parts;
}

Array padded(Array x, std::size_t axis, std::int64_t before, std::int64_t after, const Array& value) {
  const auto dim = static_cast<std::int64_t>(axis);
  Arrays parts{x};
  if (before > 0) parts.insert(parts.begin(), value.expand(x.shape().with(axis, before)));
  if (after > 0) parts.push_back(value.expand(x.shape().with(axis, after)));
  x = Array::concat(parts, dim);
  if (before >= 0 && after >= 0) return x;
  const std::int64_t first = -std::min<std::int64_t>(before, 0);
  const SymInt end = x.shape().sym_size(dim) + std::min<std::int64_t>(after, 0);
  require(first <= end, "the pads {} and {} remove more than axis {} has", before, after, axis);
  return x.slice(dim, first, end);
}

Array as_floats(const Array& x) {
  return is_float(x.dtype()) ? x.widened() : x.cast(ElementType::of(x).bits <= 16 ? DType::f32 : DType::f64);
}

Ints ints_of(const Array& x) { return AnyBackend::read(x).to_vector<std::int64_t>(); }
std::vector<double> reals_of(const Array& x) { return AnyBackend::read(x).to_vector<double>(); }
std::int64_t int_of(const Array& x) { return AnyBackend::read(x).item<std::int64_t>(); }
double real_of(const Array& x) { return AnyBackend::read(x).item<double>(); }
Array list(const Ints& values) { return constant(TensorData::from(values, {std::ssize(values)})); }

Array whole_numbers(const op::Arange& range) {
  return range.start.is_open() || range.stop.is_open() ? run(range) : constant(range.generate());
}

Array counting(SymInt count) { return whole_numbers({0, count}); }

Array factors(const std::vector<double>& values, const Array& like, std::size_t trailing) {
  return constant(TensorData::from(values, Dims{std::ssize(values)} + Dims::filled(trailing, 1)).cast(like.dtype()));
}

std::int64_t table_size(double count) {
  constexpr double most_entries = 1 << 28;
  require(count >= 0 && count <= most_entries, "it needs a table of {} entries, but Kiln makes 0 to {}", count,
          most_entries);
  return static_cast<std::int64_t>(count);
}

std::size_t axis_or_end(std::int64_t axis, std::size_t rank) {
  const auto last = static_cast<std::int64_t>(rank);
  require(axis >= -last && axis <= last, "the axis {} is not from {} to {}", axis, -last, last);
  return static_cast<std::size_t>(axis < 0 ? axis + last : axis);
}

std::size_t choice(const Call& node, std::string_view name, std::initializer_list<std::string_view> choices) {
  const std::string given = node.string(name, *choices.begin());
  const auto* found = std::ranges::find(choices, given);
  require(found != choices.end(), "Kiln does not implement the {} '{:.80}'", name, given);
  return static_cast<std::size_t>(found - choices.begin());
}

}  // namespace kiln::detail::onnx
