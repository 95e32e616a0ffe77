// Reading and writing elements by indices, masks and slices.

#include "kiln/tensor/index_put.hpp"
#include "kiln/tensor/order.hpp"
#include "operators.hpp"

namespace kiln::detail::pt2 {
namespace {

using Indices = std::vector<MaybeArray>;
using Indexed = Indexing<Interpreted>;

Array as_indices(const Array& x) { return at_least_1d(x.cast(DType::i64)); }
Array coordinates_in(const Array& x) { return Array::from(coordinates_of_true(Interpreted::read(truth_of(x))), {}); }

Array written(const Array& x, Indices indices, Promoted values, bool accumulates) {
  // One number for a mask needs no look at the mask's values.
  const bool is_fill = indices.size() == 1 && indices[0] && indices[0]->dtype() == DType::boolean && !accumulates &&
                       values.shape().sym_numel().is_identical(1) && indices[0]->rank() <= x.rank();
  if (!is_fill) return Indexed(x.shape(), indices).write(x, values, accumulates, GradientTo::all_values_as_in_pytorch);
  const Shape mask = indices[0]->shape() + Dims::filled(x.rank() - indices[0]->rank(), 1);
  return where(indices[0]->reshape(mask), values.reshape({}), x);
}

Indices along(const Array& x, std::int64_t dim, const Array& index) {
  Indices indices(static_cast<std::size_t>(axis_of(x, dim)));
  indices.emplace_back(as_indices(index));
  return indices;
}

Array index_written(const Array& x, std::int64_t dim, const Array& index, Promoted values) {
  return written(at_least_1d(x), along(x, dim, index), std::move(values), false);
}

/// PyTorch lets the source be larger than the indices.
Array source_for(const Array& indices, const Array& given) {
  if (given.rank() == 0) return given.expand(indices.shape());
  Array source = given;
  for (std::int64_t dim = 0; dim < source.ndim(); ++dim) {
    if (!source.size(dim).is_identical(indices.size(dim))) source = source.slice(dim, 0, indices.size(dim));
  }
  return source;
}

Array scattered(const Array& x, std::int64_t dim, const Array& index, Promoted source) {
  const Array indices = as_indices(index);
  if (indices.numel() == 0) return x;
  return scatter(at_least_1d(x), dim, indices, source_for(indices, source), GradientTo::all_values_as_in_pytorch);
}

Array scatter_reduced(const Array& x, std::int64_t dim, const Array& index, Promoted source, std::string reduce,
                      bool include_self) {
  const Array indices = as_indices(index);
  if (indices.numel() == 0) return x;
  if (reduce == "add") reduce = "sum";
  if (reduce == "multiply") reduce = "prod";
  const DType wide = x.dtype() == DType::boolean ? DType::i64 : x.dtype();
  return scatter_reduce(at_least_1d(x).cast(wide), dim, indices, source_for(indices, source).cast(wide),
                        {parse_enum<ScatterReduction>(reduce), include_self});
}

Array scatter_added(Operand x, std::int64_t dim, const Array& index, Operand source) {
  const Array indices = as_indices(index);
  if (indices.numel() == 0) return x;
  return at_least_1d(x).scatter_add(dim, indices, source_for(indices, source));
}

Array index_reduced(const Array& x, std::int64_t dim, const Array& index, Promoted source, std::string reduce,
                    bool include_self) {
  const Array values = at_least_1d(source);
  const Array indices = as_indices(index).per_channel(values.rank() - values.shape().axis(dim) + 1);
  return scatter_reduced(x, dim, indices.expand(values.shape()), {values}, std::move(reduce), include_self);
}

Array taken_along(const Array& x, const Array& indices, std::optional<std::int64_t> dim) {
  if (!dim) return flat(x).gather(0, flat(indices));
  const std::size_t axis = at_least_1d(x).shape().axis(*dim);
  require(x.rank() == indices.rank(), "the indices {} do not fit {}", indices.shape(), x.shape());
  const Shape others =
      broadcast_shapes(at_least_1d(x).shape().with(axis, 1), at_least_1d(indices).shape().with(axis, 1));
  const auto widened = [&](const Array& y) { return y.expand(others.with(axis, at_least_1d(y).size(*dim))); };
  return run(op::Gather{*dim, true}, widened(x), widened(indices));
}

Array mask_scattered(const Array& x, const Array& mask, const Array& source) {
  const Array all = mask.expand(broadcast_shapes(x.shape(), mask.shape()));
  const Array ranks = flat(all).cumsum(0).reshape(all.shape());
  return where(all, flat(source).append(0, 0).index_select(0, at_least(ranks - 1, 0)), x);
}

Array embedded(const Array& weight, const Array& given, std::int64_t padding_idx) {
  const Array indices = given.cast(DType::i64);
  const Array rows = weight.index_select(0, indices);
  return padding_idx < 0 ? rows : where((indices == padding_idx).unsqueeze(-1), rows.detach(), rows);
}

Array embedded_bags(const Array& weight, const Array& given, const Array& offsets, std::int64_t mode,
                    MaybeArray sample_weights, bool has_last_offset, std::int64_t padding_idx) {
  constexpr std::array modes{ScatterReduction::sum, ScatterReduction::mean, ScatterReduction::amax};
  require(mode >= 0 && mode < std::ssize(modes), "there is no mode {}", mode);
  const Array indices = given.cast(DType::i64);
  const SymInt bags = offsets.size(0) - (has_last_offset ? 1 : 0);
  Array rows = weight.index_select(0, indices);
  if (sample_weights) rows = rows * sample_weights->unsqueeze(1);
  // Padding, and what lies past the last offset, goes to one more bag.
  const Array bag = searchsorted(offsets.cast(DType::i64), counting(indices.size(0)), true) - 1;
  const Array places = where(indices == padding_idx, bags, bag).unsqueeze(1).expand(rows.shape());
  const Array zeros = filled({bags + 1, weight.size(1)}, 0, weight.dtype());
  return scatter_reduce(zeros, 0, places, rows, {modes.at(static_cast<std::size_t>(mode)), false}).slice(0, 0, bags);
}

Array counted_values(const Array& x, MaybeArray weights, std::int64_t least_length) {
  return bincount(x, weights.value_or(filled(x.shape(), 1, DType::i64)), least_length);
}

}  // namespace

Array positions_in(const Array& x) { return counting(x.numel()).reshape(x.shape()); }

Array put_at(const Array& x, const Array& positions, const Array& values, bool accumulates) {
  return written(flat(x), {flat(positions)}, {flat(values)}, accumulates).reshape(x.shape());
}

void add_indexing(OperatorTable& table) {
  table.add_linear("index|_unsafe_index(self, indices)",
                   [](Array x, Indices indices) { return Indexed(x.shape(), indices).read(x); });
  table.add_linear("index_select(self, dim, index)", [](Array x, std::int64_t dim, Array index) {
    return at_least_1d(x).index_select(dim, as_indices(index));
  });
  table.add_linear("gather(self, dim, index)", [](Array x, std::int64_t dim, Array index) {
    return at_least_1d(x).gather(dim, as_indices(index));
  });
  table.add_linear("take(self, index)",
                   [](Array x, Array index) { return run(op::IndexSelect{0, true}, flat(x), index); });
  table.add_linear("take_along_dim(self, indices, dim=None)", taken_along);
  table.add_linear("masked_select(self, mask)", [](Array x, Array mask) {
    const Shape shape = broadcast_shapes(x.shape(), mask.shape());
    return flat(x.expand(shape)).index_select(0, flat(coordinates_in(flat(mask.expand(shape)))));
  });
  table.add("embedding(weight, indices, padding_idx=-1, scale_grad_by_freq:False)", embedded);
  table.add(
      "embedding_bag|_embedding_bag|_embedding_bag_forward_only(weight, indices, offsets, scale_grad_by_freq:False, "
      "mode=0, per_sample_weights=None, include_last_offset=False, padding_idx=-1)",
      embedded_bags);
  table.add("nonzero|argwhere(self)", coordinates_in);
  const auto coordinates_by_axis = [](Array x) {
    const Array places = coordinates_in(at_least_1d(x));
    Arrays columns;
    while (std::ssize(columns) < places.size(1)) columns.push_back(select(places, 1, columns.size()));
    return columns;
  };
  table.add("nonzero_numpy(self)", coordinates_by_axis);
  table.add("where(condition)", coordinates_by_axis);
  table.add("bincount(self, weights=None, minlength=0)", counted_values);

  table.add_linear("index_put|_unsafe_index_put(self, indices, values, accumulate=False)", written);
  table.add_linear("index_copy(self, dim, index, source)", index_written);
  table.add_linear("index_fill(self, dim, index, value)", [](Array x, std::int64_t dim, Array index, Promoted value) {
    const Array indices = from_front(as_indices(index), at_least_1d(x).size(dim));
    const Array is_named = hits_of({at_least_1d(x).size(dim)}, 0, indices) > 0;
    return where(is_named.per_channel(at_least_1d(x).rank() - at_least_1d(x).shape().axis(dim) + 1), value, x);
  });
  table.add_linear("index_add(self, dim, index, source, alpha=1)",
                   [](Operand x, std::int64_t dim, Array index, Operand source, Scalar alpha) {
                     return at_least_1d(x).index_add(dim, as_indices(index), scaled(at_least_1d(source), alpha));
                   });
  table.add("index_reduce(self, dim, index, source, reduce, include_self=True)", index_reduced);
  table.add_linear("put(self, index, source, accumulate=False)", put_at);
  table.add_linear("kiln.positions(self)", positions_in);
  table.add_linear("scatter(self, dim, index, src)", scattered);
  table.add_linear("scatter(self, dim, index, value)", scattered);
  table.add_linear("scatter_add(self, dim, index, src)", scatter_added);
  table.add("scatter|scatter_reduce(self, dim, index, src, reduce, include_self=True)", scatter_reduced);
  table.add("scatter(self, dim, index, value, reduce, include_self=True)", scatter_reduced);
  table.add_linear("masked_fill(self, mask, value)",
                   [](Array x, Array mask, Promoted value) { return where(truth_of(mask), value, x); });
  table.add_linear("masked_scatter(self, mask, source)", mask_scattered);
  table.add_linear("where(condition, self, other)",
                   [](Array mask, Promoted a, Promoted b) { return where(truth_of(mask), a, b); });

  table.add_linear(
      "slice_scatter(self, src, dim=0, start=0, end=None, step=1)",
      [](Array x, Promoted source, std::int64_t dim, SymInt start, std::optional<SymInt> end, SymInt step) {
        return run(op::SliceAssign{{dim, start, end.value_or(INT64_MAX), step}}, std::move(x), source);
      });
  table.add_linear(
      "select_scatter(self, src, dim, index)", [](Array x, Promoted source, std::int64_t dim, SymInt index) {
        const SymInt first = index < 0 ? index + x.size(dim) : index;
        const Array entry = source.unsqueeze(axis_of(x, dim));
        return run(op::SliceAssign{{dim, first, combine_sizes(SizeOp::add, first, 1)}}, std::move(x), entry);
      });
  table.add_linear("fill_diagonal(self, fill_value, wrap:False)", [](Array x, Promoted value) {
    require(x.rank() == 2, "Kiln implements it for matrices, not for {}", x.shape());
    return where(counting(x.size(0)).unsqueeze(1) == counting(x.size(1)), value, x);
  });
  table.add_linear("diagonal_scatter(self, src, offset=0, dim1=0, dim2=1)",
                   [](Array x, Promoted source, std::int64_t offset, std::int64_t dim1, std::int64_t dim2) {
                     return put_at(x, diagonal_of(positions_in(x), offset, dim1, dim2), source);
                   });
}

}  // namespace kiln::detail::pt2
