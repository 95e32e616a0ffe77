// Joining, repeating, padding and reordering.

#include "kiln/tensor/arrange.hpp"
#include "kiln/tensor/order.hpp"
#include "numbers.hpp"
#include "operators.hpp"

namespace kiln::detail::pt2 {
namespace {

using Parts = std::vector<Promoted>;

template <class Change>
Array joined(const Parts& parts, std::int64_t dim, const Change& change) {
  return Array::concat(map_operand([&](const Array& x) -> Array { return change(x); }, parts), dim);
}

Array concatenated(Parts parts, std::int64_t dim) {
  // An empty vector goes with any shape.
  if (std::ranges::any_of(parts, [](const Array& x) { return x.rank() > 1; }))
    std::erase_if(parts, [](const Array& x) { return x.rank() == 1 && x.numel() == 0; });
  return joined(parts, dim, std::identity());
}

Array tiled(const Array& x, Dims times) {
  Array result = with_rank(x, times.size());
  const std::size_t first = result.rank() - times.size();
  for (std::size_t i = times.size(); i-- > 0;) result = repeat_axis("repeat", result, first + i, times.sym(i), false);
  return result;
}

/// Index i, `counts[i]` times in a row.
Array repeated_indices(const Array& counts, std::optional<SymInt> total) {
  const Array ends = counts.cumsum(0);
  return searchsorted(ends, counting(total ? *total : SymInt(Interpreted::read(counts.sum()).item<std::int64_t>())),
                      true);
}

Array interleaved(const Array& given, Argument repeats, std::optional<std::int64_t> dim, std::optional<SymInt> total) {
  const Array x = dim ? at_least_1d(given) : flat(given);
  const std::int64_t axis = axis_of(x, dim.value_or(0));
  if (const auto* counts = repeats.as<Array>())
    return x.index_select(axis, repeated_indices(counts->expand({x.size(axis)}), total));
  require(repeats.as<Scalar>() != nullptr, "a number of repeats is expected");
  return repeat_axis("repeat_interleave", x, static_cast<std::size_t>(axis), as_size(*repeats.as<Scalar>()), true);
}

Array flipped(Array x, Ints dims) {
  for (const std::int64_t dim : dims) x = at_least_1d(x).flip(dim);
  return x;
}

Array rolled_along(const Array& given, Sizes shifts, Ints dims) {
  require(shifts.size() == std::max<std::size_t>(dims.size(), 1), "there are {} shifts for {} dims", shifts.size(),
          dims.size());
  if (dims.empty()) return rolled(flat(given), shifts[0], 0).reshape(given.shape());
  Array x = at_least_1d(given);
  for (std::size_t i = 0; i < dims.size(); ++i) x = rolled(x, shifts[i], dims[i]);
  return x;
}

Array turned(Array x, std::int64_t quarters, Ints dims) {
  require(dims.size() == 2, "it takes 2 dims");
  for (std::int64_t i = 0; i < (quarters % 4 + 4) % 4; ++i) x = x.flip(dims[1]).transpose(dims[0], dims[1]);
  return x;
}

Array embedded_diagonal(const Array& x, std::int64_t offset, std::int64_t dim1, std::int64_t dim2) {
  const SymInt side = combine_sizes(offset < 0 ? SizeOp::subtract : SizeOp::add, x.size(-1), offset);
  const Array zeros = filled(x.shape().before(x.rank() - 1) + Shape{side * side}, 0, x.dtype());
  const SymInt first = offset < 0 ? -offset * side : SymInt(offset);
  const op::Slice diagonal{-1, first, first + x.size(-1) * (side + 1), side + 1};
  const Array matrices =
      run(op::SliceAssign{diagonal}, zeros, x).reshape(zeros.shape().with(x.rank() - 1, side) + Shape{side});
  const std::int64_t rows = axis_of(matrices, dim1);
  const std::int64_t columns = axis_of(matrices, dim2);
  const Array in_order = rows < columns ? matrices : matrices.mT();
  return movedim(movedim(in_order, -2, std::min(rows, columns)), -1, std::max(rows, columns));
}

Array block_diagonal(Parts blocks) {
  SymInt columns = 0;
  for (const Array& block : blocks) columns += with_rank(block, 2).size(1);
  SymInt before = 0;
  return joined(blocks, 0, [&](const Array& given) {
    const Array block = with_rank(given, 2);
    before += block.size(1);
    return padded(block, {before - block.size(1), columns - before}, PadMode::constant, block.scalar(0));
  });
}

Arrays mesh_of(Arrays axes, std::string indexing) {
  require_one_of(indexing, {"ij", "xy"});
  const bool swaps = indexing == "xy" && axes.size() > 1;
  if (swaps) std::swap(axes[0], axes[1]);
  axes = meshgrid(std::move(axes));
  if (swaps) std::swap(axes[0], axes[1]);
  return axes;
}

/// Splits the last three axes of `x` into `parts`, puts those in `order`, and merges them into `result`.
Array regrouped(const Array& x, const Dims& parts, const Dims& order, const Dims& result) {
  const Shape batch = x.shape().before(x.rank() - 3);
  return permute(x.reshape(Shape{batch.sym_numel()} + parts), order).reshape(batch + result);
}

Array pixels_shuffled(const Array& x, std::int64_t r) {
  require(x.rank() >= 3 && r > 0 && r <= x.size(-3), "the factor {} does not fit {}", r, x.shape());
  const SymInt channels = x.size(-3) / r / r;
  return regrouped(x, {channels, r, r, x.size(-2), x.size(-1)}, {0, 1, 4, 2, 5, 3},
                   {channels, x.size(-2) * r, x.size(-1) * r});
}

Array pixels_unshuffled(const Array& x, std::int64_t r) {
  require(x.rank() >= 3 && r > 0 && r <= x.size(-1), "the factor {} does not fit {}", r, x.shape());
  const SymInt height = x.size(-2) / r;
  const SymInt width = x.size(-1) / r;
  return regrouped(x, {x.size(-3), height, r, width, r}, {0, 1, 3, 5, 2, 4}, {x.size(-3) * r * r, height, width});
}

Array padded_axis(Array x, std::int64_t dim, SymInt before, SymInt after, const Array& value) {
  const auto filler = [&](SymInt count) {
    return value.expand(x.shape().with(x.shape().axis(dim), sym_max(count, 0)));
  };
  const SymInt size = x.size(dim);
  const SymInt first = sym_max(combine_sizes(SizeOp::subtract, 0, before), 0);
  const Array whole = Array::concat({filler(before), x, filler(after)}, dim);
  return whole.slice(dim, first, combine_sizes(SizeOp::add, sym_max(before, 0) + size, after));
}

template <PadMode Mode>
Array padded_by(const Array& x, Sizes amounts) {
  return padded(x, amounts, Mode, x.scalar(0));
}

}  // namespace

Array rolled(const Array& x, SymInt shift, std::int64_t dim) {
  const SymInt size = sym_max(x.size(dim), 1);
  const SymInt cut = (size - shift % size) % size;
  return Array::concat({x.slice(dim, cut, INT64_MAX), x.slice(dim, 0, cut)}, dim);
}

Array padded(Array x, const Sizes& amounts, PadMode mode, const Array& value) {
  const std::size_t axes = amounts.size() / 2;
  require(amounts.size() % 2 == 0 && axes <= x.rank(), "{} amounts do not fit {}", amounts.size(), x.shape());
  if (mode == PadMode::constant) {
    for (std::size_t i = 0; i < axes; ++i) {
      if (!amounts[2 * i].is_identical(0) || !amounts[2 * i + 1].is_identical(0))
        x = padded_axis(x, -1 - static_cast<std::int64_t>(i), amounts[2 * i], amounts[2 * i + 1], value);
    }
    return x;
  }
  return with_axes(axes, [&]<std::size_t Axes>(std::integral_constant<std::size_t, Axes>) {
    op::Pad<Axes> pad{{.mode = mode}};
    for (std::size_t i = 0; i < Axes; ++i)
      pad.options.padding.sides[Axes - 1 - i] = {amounts[2 * i], amounts[2 * i + 1]};
    return run(pad, x);
  });
}

void add_arranging(OperatorTable& table) {
  table.add_linear("cat|concat|concatenate(tensors, dim=0)", concatenated);
  table.add_linear("stack(tensors, dim=0)",
                   [](Parts parts, std::int64_t dim) { return Array::stack({parts.begin(), parts.end()}, dim); });
  table.add_linear("hstack(tensors)", [](Parts parts) {
    return joined(parts, !parts.empty() && parts[0].rank() > 1 ? 1 : 0, at_least_1d);
  });
  table.add_linear("vstack|row_stack(tensors)",
                   [](Parts parts) { return joined(parts, 0, [](const Array& x) { return with_rank(x, 2); }); });
  table.add_linear("dstack(tensors)", [](Parts parts) { return joined(parts, 2, at_least_3d); });
  table.add_linear("column_stack(tensors)", [](Parts parts) {
    return joined(parts, 1, [](const Array& x) { return x.rank() > 1 ? x : at_least_1d(x).unsqueeze(1); });
  });
  table.add_linear("block_diag(tensors)", block_diagonal);
  table.add("meshgrid(tensors, indexing='ij')", mesh_of);
  table.add("cartesian_prod(tensors)", [](Arrays axes) {
    return axes.size() == 1 ? axes[0] : Array::stack(map_operand(flat, mesh_of(axes, "ij")), 1);
  });

  table.add_linear("repeat(self, repeats)", tiled);
  table.add_linear("tile(self, dims)", tiled);
  table.add_linear("repeat_interleave(self, repeats, dim=None, output_size=None)", interleaved);
  table.add("repeat_interleave(repeats, output_size=None)", repeated_indices);
  table.add_linear("flip(self, dims)", flipped);
  table.add_linear("flipud(self, dims=0)", flipped);
  table.add_linear("fliplr(self, dims=1)", flipped);
  table.add_linear("roll(self, shifts, dims=[])", rolled_along);
  table.add_linear("rot90(self, k=1, dims=[0,1])", turned);
  table.add_linear("pixel_shuffle(self, upscale_factor)", pixels_shuffled);
  table.add_linear("pixel_unshuffle(self, downscale_factor)", pixels_unshuffled);
  table.add_linear("channel_shuffle(self, groups)", [](Array x, std::int64_t groups) {
    return run(op::Reshape{{x.size(0), groups, -1, x.shape().from(2).sym_numel()}}, x)
        .transpose(1, 2)
        .reshape(x.shape());
  });

  table.add_linear("tril(self, diagonal=0)", [](Array x, SymInt diagonal) { return tril(x, diagonal); });
  table.add_linear("triu(self, diagonal=0)", [](Array x, SymInt diagonal) { return triu(x, diagonal); });
  table.add_linear("diag_embed(self, offset=0, dim1=-2, dim2=-1)", embedded_diagonal);
  table.add_linear("diagflat(self, offset=0)",
                   [](Array x, std::int64_t offset) { return embedded_diagonal(flat(x), offset, 0, 1); });
  table.add_linear("diag(self, diagonal=0)", [](Array x, std::int64_t offset) {
    return x.rank() == 1 ? embedded_diagonal(x, offset, 0, 1) : diagonal_of(x, offset, 0, 1);
  });

  table.add_linear("pad|constant_pad_nd(self, pad, mode='constant', value=0)",
                   [](Array x, Sizes amounts, std::string mode, Promoted value) {
                     return padded(x, amounts, parse_enum<PadMode>(mode), value);
                   });
  table.add_linear("reflection_pad1d|reflection_pad2d|reflection_pad3d(self, padding)", padded_by<PadMode::reflect>);
  table.add_linear("replication_pad1d|replication_pad2d|replication_pad3d(self, padding)",
                   padded_by<PadMode::replicate>);
}

}  // namespace kiln::detail::pt2
