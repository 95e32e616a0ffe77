// Views: other shapes, other orders of the axes, and parts.

#include "kiln/tensor/unfold.hpp"
#include "operators.hpp"

namespace kiln::detail::pt2 {
namespace {

Array reshaped(Array x, Dims sizes) { return run(op::Reshape{sizes}, std::move(x)); }

Array squeezed(Array x, std::optional<Dims> dims) {
  const Dims chosen = dims.value_or(Dims::range(0, x.rank()));
  Dims sizes;
  for (std::int64_t axis = 0; axis < x.ndim(); ++axis) {
    const auto is_it = [&](std::int64_t dim) { return axis_of(x, dim) == axis; };
    if (std::ranges::none_of(chosen, is_it) || x.size(axis) != 1) sizes.push_back(x.size(axis));
  }
  return std::move(x).reshape(sizes);
}

Array unflattened(const Array& x, std::int64_t dim, Dims sizes) {
  const std::size_t axis = x.shape().axis(dim);
  const Shape parts = op::Reshape{sizes}.infer({{x.size(dim)}}).shape;
  return x.reshape(x.shape().before(axis) + parts + x.shape().from(axis + 1));
}

Array moved_axes(const Array& x, Ints sources, Ints destinations) {
  require(sources.size() == destinations.size(), "there are {} sources and {} destinations", sources.size(),
          destinations.size());
  if (x.rank() == 0) return x;
  Ints order(x.rank(), -1);
  for (std::size_t i = 0; i < sources.size(); ++i) order[x.shape().axis(destinations[i])] = axis_of(x, sources[i]);
  for (std::int64_t axis = 0; axis < x.ndim(); ++axis) {
    const auto free_place = std::ranges::find(order, -1);
    if (std::ranges::count(order, axis) == 0 && free_place != order.end()) *free_place = axis;
  }
  return permute(x, Dims(order));
}

Array with_axes_reversed(const Array& x) {
  Dims order;
  for (std::int64_t axis = x.ndim(); axis-- > 0;) order.push_back(axis);
  return permute(x, order);
}

/// The parts that begin at 0 and at each of the `starts`.
Arrays split_before(const Array& x, Sizes starts, std::int64_t dim) {
  Arrays parts;
  for (std::size_t i = 0; i <= starts.size(); ++i)
    parts.push_back(
        x.slice(dim, i == 0 ? SymInt(0) : starts[i - 1], i < starts.size() ? starts[i] : SymInt(INT64_MAX)));
  return parts;
}

/// A graph has a fixed number of parts.
template <class Start>
Arrays split_by(const Call& call, const Array& x, std::int64_t dim, const Start& start_of) {
  Sizes starts;
  for (std::int64_t part = 1; part < std::ssize(call.step.results); ++part) starts.push_back(start_of(part));
  return split_before(x, starts, dim);
}

Arrays split_by_size(const Call& call, const Array& x, SymInt size, std::int64_t dim) {
  return split_by(call, x, dim, [&](std::int64_t part) { return combine_sizes(SizeOp::multiply, size, part); });
}

Arrays split_by_sizes(const Array& x, Sizes sizes, std::int64_t dim) {
  for (std::size_t i = 1; i < sizes.size(); ++i) sizes[i] = combine_sizes(SizeOp::add, sizes[i - 1], sizes[i]);
  require(!sizes.empty() && sizes.back() == x.size(dim), "the sizes do not add up to dim {} of {}", dim, x.shape());
  sizes.pop_back();
  return split_before(x, sizes, dim);
}

Arrays split_evenly(const Call& call, const Array& x, std::int64_t sections, std::int64_t dim) {
  require(sections > 0, "there are {} sections", sections);
  const SymInt size = x.size(dim);
  return split_by(call, x, dim,
                  [&](std::int64_t part) { return part * (size / sections) + sym_min(part, size % sections); });
}

Array strided_view(const Array& x, Dims sizes, Dims strides, SymInt offset, Dims memory_order) {
  require(sizes.size() == strides.size(), "the sizes {} do not go with the strides {}", sizes, strides);
  Array positions = number(offset, DType::i64);
  for (std::size_t axis = 0; axis < sizes.size(); ++axis)
    positions = positions.unsqueeze(-1) + counting(sizes.sym(axis)) * strides.sym(axis);
  return flat(permute(x, memory_order)).index_select(0, positions);
}

void add_splits(OperatorTable& table) {
  table.add_linear("split|unsafe_split(self, split_size, dim=0)", split_by_size);
  table.add_linear("split(self, split_size, dim=0)", split_by_sizes);
  table.add_linear("split_with_sizes|unsafe_split_with_sizes(self, split_sizes, dim=0)", split_by_sizes);
  table.add_linear("chunk|unsafe_chunk(self, chunks, dim=0)",
                   [](const Call& call, Array x, std::int64_t chunks, std::int64_t dim) {
                     require(chunks > 0, "there are {} chunks", chunks);
                     return split_by_size(call, x, (x.size(dim) - 1) / chunks + 1, dim);
                   });
  table.add_linear("tensor_split|vsplit(self, sections, dim=0)", split_evenly);
  table.add_linear("tensor_split|vsplit(self, indices, dim=0)", split_before);
  table.add_linear("dsplit(self, sections, dim=2)", split_evenly);
  table.add_linear("dsplit(self, indices, dim=2)", split_before);
  table.add_linear("hsplit(self, sections)", [](const Call& call, Array x, std::int64_t sections) {
    return split_evenly(call, x, sections, x.rank() > 1 ? 1 : 0);
  });
  table.add_linear("hsplit(self, indices)",
                   [](Array x, Sizes starts) { return split_before(x, starts, x.rank() > 1 ? 1 : 0); });
  table.add_linear("unbind(self, dim=0)", [](const Call& call, Array x, std::int64_t dim) {
    Arrays entries;
    while (entries.size() < call.step.results.size()) entries.push_back(select(x, dim, entries.size()));
    return entries;
  });
}

}  // namespace

Array diagonal_of(const Array& x, std::int64_t offset, std::int64_t dim1, std::int64_t dim2) {
  require(offset != INT64_MIN, "the offset is {}", offset);
  const Array matrices = x.slice(dim1, std::max<std::int64_t>(0, -offset), INT64_MAX)
                             .slice(dim2, std::max<std::int64_t>(0, offset), INT64_MAX);
  const SymInt columns = matrices.size(dim2);
  return run(op::Slice{.dim = -1, .step = columns + 1}, merged_at_end(matrices.slice(dim1, 0, columns), {dim1, dim2}));
}

void add_shapes(OperatorTable& table) {
  table.add_linear("sym_size|size(self, dim)", [](Array x, std::int64_t dim) { return Scalar(x.size(dim)); });
  table.add_linear("sym_numel|numel(self)", [](Array x) { return Scalar(x.numel()); });

  table.add_linear("view|_unsafe_view(self, size)", reshaped);
  table.add_linear("reshape(self, shape)", reshaped);
  table.add_linear("view_as|reshape_as(self, other)",
                   [](Array x, Array other) { return std::move(x).reshape(other.shape()); });
  table.add_linear("flatten|ravel(self, start_dim=0, end_dim=-1)", [](Array x, std::int64_t first, std::int64_t last) {
    return run(op::Flatten{first, last}, at_least_1d(x));
  });
  table.add_linear("unflatten(self, dim, sizes)", unflattened);
  table.add_linear("squeeze(self, dim=None)", squeezed);
  table.add_linear("unsqueeze(self, dim)", [](Array x, std::int64_t dim) { return x.unsqueeze(dim); });
  table.add_linear("atleast_1d(self)", at_least_1d);
  table.add_linear("atleast_2d(self)", [](Array x) { return with_rank(x, 2); });
  table.add_linear("atleast_3d(self)", at_least_3d);
  table.add("atleast_1d(tensors)", [](Arrays all) { return map_operand(at_least_1d, all); });
  table.add("atleast_2d(tensors)",
            [](Arrays all) { return map_operand([](const Array& x) { return with_rank(x, 2); }, all); });
  table.add("atleast_3d(tensors)", [](Arrays all) { return map_operand(at_least_3d, all); });

  const auto swapped = [](Array x, std::int64_t a, std::int64_t b) { return at_least_1d(x).transpose(a, b); };
  table.add_linear("permute(self, dims)", [](Array x, Dims dims) { return permute(x, dims); });
  table.add_linear("transpose|swapdims(self, dim0, dim1)", swapped);
  table.add_linear("swapaxes(self, axis0, axis1)", swapped);
  table.add_linear("t|numpy_T(self)", with_axes_reversed);
  table.add_linear("mT(self)", [](Array x) { return x.rank() == 0 ? x : x.mT(); });
  table.add("mH|adjoint|matrix_H(self)", [](Array x) { return x.rank() == 0 ? x : x.mT(); });
  table.add_linear("movedim|moveaxis(self, source, destination)", moved_axes);

  table.add_linear("expand|broadcast_to(self, size)", [](Array x, Dims size) { return run(op::Expand{size}, x); });
  table.add_linear("expand_as(self, other)", [](Array x, Array other) { return x.expand(other.shape()); });
  table.add("broadcast_tensors(tensors)", [](Arrays all) {
    Shape shape;
    for (const Array& x : all) shape = broadcast_shapes(shape, x.shape());
    return map_operand([&](const Array& x) { return x.expand(shape); }, all);
  });

  table.add_linear("slice(self, dim=0, start=0, end=None, step=1)",
                   [](Array x, std::int64_t dim, SymInt start, std::optional<SymInt> end, SymInt step) {
                     return run(op::Slice{dim, start, end.value_or(INT64_MAX), step}, x);
                   });
  table.add_linear("narrow(self, dim, start, length)", [](Array x, std::int64_t dim, SymInt start, SymInt length) {
    return x.slice(dim, start, INT64_MAX).slice(dim, 0, length);
  });
  table.add_linear("select(self, dim, index)",
                   [](Array x, std::int64_t dim, SymInt index) { return select(x, dim, index); });
  table.add_linear("diagonal(self, offset=0, dim1=0, dim2=1)", diagonal_of);
  table.add_linear("linalg_diagonal(A, offset=0, dim1=-2, dim2=-1)", diagonal_of);
  table.add_linear("unfold(self, dimension, size, step)",
                   [](Array x, std::int64_t dim, SymInt size, std::int64_t step) {
                     return x.rank() == 0 ? at_least_1d(x) : unfold(x, dim, size, step);
                   });
  table.add_linear("as_strided(self, size, stride, storage_offset=0, memory_order)", strided_view);
  add_splits(table);
}

}  // namespace kiln::detail::pt2
