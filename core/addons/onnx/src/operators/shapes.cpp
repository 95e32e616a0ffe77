// Operators that rearrange elements.

#include "operators.hpp"

namespace kiln::detail::onnx {
namespace {

Array sizes_of(Call& node) {
  const Shape shape = node[0].shape();
  Sizes sizes;
  while (sizes.size() < shape.rank()) sizes.push_back(shape.dims().sym(sizes.size()));
  const Array all = of_sizes(std::move(sizes), {{shape.rank()}, DType::i64});
  return all.slice(0, node.integer("start"), node.integer("end", INT64_MAX));
}

Array reshaped(Call& node) {
  Dims sizes(sizes_in(node[1]));
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    if (node.integer("allowzero") == 0 && sizes.sym(i) == 0)
      sizes.set(i, node[0].shape().sym_size(static_cast<std::int64_t>(i)));
  }
  return run(op::Reshape{sizes}, node.take(0));
}

Array as_matrix(Call& node) {
  const Shape shape = node[0].shape();
  const std::size_t axis = axis_or_end(node.integer("axis"), shape.rank());
  return node.take(0).reshape({shape.before(axis).sym_numel(), shape.from(axis).sym_numel()});
}

std::set<std::size_t> axes_in(const Ints& axes, const Shape& shape) {
  std::set<std::size_t> chosen;
  for (const std::int64_t axis : axes)
    require(chosen.insert(shape.axis(axis)).second, "the axis {} is given twice", axis);
  return chosen;
}

Array squeezed(Call& node) {
  const Shape shape = node[0].shape();
  const std::set<std::size_t> axes = axes_in(node.integers_from("axes", 1), shape);
  Dims sizes;
  for (std::size_t i = 0; i < shape.rank(); ++i) {
    const SymInt size = shape.dims().sym(i);
    require(!axes.contains(i) || size == 1, "axis {} of {} does not have size 1", i, shape);
    if (axes.empty() ? size != 1 : !axes.contains(i)) sizes.push_back(size);
  }
  return node.take(0).reshape(sizes);
}

Array unsqueezed(Call& node) {
  const Shape shape = node[0].shape();
  const Ints given = node.integers_from("axes", 1);
  Dims sizes = Dims::filled(shape.rank() + given.size(), 1);
  const std::set<std::size_t> axes = axes_in(given, sizes);
  for (std::size_t i = 0, old = 0; i < sizes.size(); ++i) {
    if (!axes.contains(i)) sizes.set(i, shape.dims().sym(old++));
  }
  return node.take(0).reshape(sizes);
}

Array transposed(Call& node) {
  Dims order(node.integers("perm"));
  for (std::size_t i = node[0].rank(); !node.has_attribute("perm") && i-- > 0;)
    order.push_back(static_cast<std::int64_t>(i));
  return permute(node[0], order);
}

Array expanded(Call& node) {
  const TensorMeta x = node[0].meta();
  const Shape wanted{Dims(sizes_in(node[1]))};
  // The result's shape may not show both sizes, so that no op would check them when a plan runs.
  for (std::int64_t dim = -1; std::cmp_less_equal(-dim, std::min(x.shape.rank(), wanted.rank())); --dim) {
    const SymInt size = x.shape.sym_size(dim);
    require(wanted.sym_size(dim) == 1 || size == 1 || size == wanted.sym_size(dim), "{} does not broadcast with {}",
            x.shape, wanted);
  }
  return node[0].expand(op::Compare{}.infer(x, x.with(wanted)).shape);
}

Array tiled(Call& node) {
  Array x = node[0];
  const Sizes repeats = sizes_in(node[1]);
  require(repeats.size() == x.rank(), "there are {} repeats for {}", repeats.size(), x.shape());
  for (std::size_t axis = 0; axis < x.rank(); ++axis) {
    const Shape shape = x.shape();
    const Shape wide{shape.before(axis).sym_numel(), repeats[axis], shape.from(axis).sym_numel()};
    const Shape tiles = shape.with(axis, Shape{shape.dims().sym(axis), repeats[axis]}.sym_numel());
    if (!repeats[axis].is_identical(1)) x = x.reshape(wide.with(1, 1)).expand(wide).reshape(tiles);
  }
  return x;
}

Arrays split_up(Call& node) {
  const std::int64_t dim = node.integer("axis");
  const std::int64_t size = node[0].size(dim);
  Ints lengths = node.integers_from("split", 1);
  if (lengths.empty()) {
    const std::int64_t count = node.integer("num_outputs", static_cast<std::int64_t>(node.output_count()));
    require(count > 0 && count <= 1 << 20, "it has {} outputs", count);
    for (std::int64_t left = size; std::ssize(lengths) < count; left -= lengths.back())
      lengths.push_back(std::min(left, (size + count - 1) / count));
  }
  return split_into(node[0], dim, lengths);
}

/// Python's slice, whose step may be negative.
Array strided(const Array& x, std::int64_t dim, SymInt start, SymInt end, std::int64_t step) {
  require(step != 0, "a step is 0");
  if (step > 0) return run(op::Slice{dim, start, end, step}, x);
  const std::int64_t size = x.size(dim);
  if (size == 0) return x;
  start = std::clamp<std::int64_t>(start < 0 ? start + size : start, 0, size - 1);
  end = std::clamp<std::int64_t>(end < 0 ? end + size : end, -1, size - 1);
  return run(op::Slice{dim, size - 1 - start, size - 1 - end, -std::max(step, -size)}, x.flip(dim));
}

Array sliced(Call& node) {
  const auto bounds = [&](std::string_view name, std::size_t input) {
    return sizes_in(node.has(input) ? node[input] : list(node.integers(name)));
  };
  const Sizes starts = bounds("starts", 1);
  const Sizes ends = bounds("ends", 2);
  const Ints axes = node.integers_from("axes", 3);
  const Ints steps = node.integers_from("steps", 4);
  const auto fits = [&](const Ints& each) { return each.empty() || each.size() == starts.size(); };
  require(ends.size() == starts.size() && fits(axes) && fits(steps),
          "its starts, ends, axes and steps differ in number");
  Array x = node.take(0);
  for (std::size_t i = 0; i < starts.size(); ++i)
    x = strided(x, axes.empty() ? static_cast<std::int64_t>(i) : axes[i], starts[i], ends[i],
                steps.empty() ? 1 : steps[i]);
  return x;
}

enum class PadKind : std::uint8_t { fill, reflect, edge, wrap };

/// For each cell of a padded axis of `size`, the one that it repeats. Unlike `op::Pad`, ONNX pads any axis, and by
/// more than its size.
Array repeated_cells(PadKind mode, SymInt size, std::int64_t before, std::int64_t after) {
  const Array places = counting(before + size + after) - before;
  if (mode == PadKind::edge) return clamped(places, 0, size - 1);
  if (mode == PadKind::wrap) return binary(BinaryKind::remainder, places, places.scalar(size));
  // Reflections repeat after one way there and back.
  const Array period = places.scalar(sym_max(1, 2 * size - 2));
  const Array phase = binary(BinaryKind::remainder, places, period);
  return binary(BinaryKind::minimum, phase, period - phase);
}

Array with_pads(Call& node) {
  const auto mode = static_cast<PadKind>(choice(node, "mode", {"constant", "reflect", "edge", "wrap"}));
  Array x = node[0];
  const Array value = node.has(2) && node[2].shape().numel() > 0
                          ? node[2].reshape({})
                          : x.scalar(node.has_attribute("value") ? Scalar(node.real("value")) : 0);
  const Ints pads = node.integers_from("pads", 1);
  const Dims axes = node.has(3) ? Dims(ints_of(node[3])) : Dims::range(0, x.rank());
  require(pads.size() == 2 * axes.size(), "there are {} pads for {} axes", pads.size(), axes.size());
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const std::size_t axis = x.shape().axis(axes[i]);
    const std::int64_t before = pads[i];
    const std::int64_t after = pads[axes.size() + i];
    table_size(std::abs(static_cast<double>(before)) + std::abs(static_cast<double>(after)));
    x = padded(x, axis, mode == PadKind::fill ? before : std::min<std::int64_t>(before, 0),
               mode == PadKind::fill ? after : std::min<std::int64_t>(after, 0), value);
    if (mode == PadKind::fill || (before <= 0 && after <= 0)) continue;
    const SymInt size = x.shape().dims().sym(axis);
    require(size > 0, "axis {} is empty, so it has nothing to repeat", axis);
    x = x.index_select(axes[i],
                       repeated_cells(mode, size, std::max<std::int64_t>(before, 0), std::max<std::int64_t>(after, 0)));
  }
  return x;
}

/// N, C, H, W and the block's side.
std::array<std::int64_t, 5> block_sizes(const Call& node) {
  const Shape shape = node[0].shape();
  const std::int64_t side = node.integer("blocksize");
  require(shape.rank() == 4 && side > 0 && side < 1 << 16, "it takes [N, C, H, W] and a blocksize, not {} and {}",
          shape, side);
  return {shape[0], shape[1], shape[2], shape[3], side};
}

Array depth_to_space(Call& node) {
  const auto [n, c, h, w, side] = block_sizes(node);
  const std::int64_t depth = c / (side * side);
  const Array blocks = choice(node, "mode", {"DCR", "CRD"}) == 0
                           ? permute(node[0].reshape({n, side, side, depth, h, w}), {0, 3, 4, 1, 5, 2})
                           : permute(node[0].reshape({n, depth, side, side, h, w}), {0, 1, 4, 2, 5, 3});
  return blocks.reshape({n, depth, h * side, w * side});
}

Array space_to_depth(Call& node) {
  const auto [n, c, h, w, side] = block_sizes(node);
  return permute(node[0].reshape({n, c, h / side, side, w / side, side}), {0, 3, 5, 1, 2, 4})
      .reshape({n, c * side * side, h / side, w / side});
}

}  // namespace

void add_shapes(KernelTable& table) {
  table["Identity"] = [](Call& node) { return node.inputs(); };
  table["Shape"] = one(sizes_of);
  table["Size"] = one([](Call& node) { return of_sizes({node[0].shape().sym_numel()}, {{}, DType::i64}); });
  table["Reshape"] = one(reshaped);
  table["Flatten"] = one(as_matrix);
  table["Squeeze"] = one(squeezed);
  table["Unsqueeze"] = one(unsqueezed);
  table["Transpose"] = one(transposed);
  table["Expand"] = one(expanded);
  table["Tile"] = one(tiled);
  table["Concat"] = one([](Call& node) { return Array::concat(node.inputs(), node.integer("axis")); });
  table["Split"] = split_up;
  table["Slice"] = one(sliced);
  table["Pad"] = one(with_pads);
  table["DepthToSpace"] = one(depth_to_space);
  table["SpaceToDepth"] = one(space_to_depth);
}

}  // namespace kiln::detail::onnx
