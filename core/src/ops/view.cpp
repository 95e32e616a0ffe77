#include "kiln/ops/view.hpp"

#include <algorithm>
#include <bitset>

#include "check.hpp"

namespace kiln::op {

using detail::Check;

TensorMeta Reshape::infer(const TensorMeta& x) const {
  const Check check(name);
  Dims sizes = shape;
  std::optional<std::size_t> inferred;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape.sym(axis) != -1) continue;
    check(!inferred, "the shape {} has more than one -1", shape);
    inferred = axis;
    sizes.set(axis, 1);
  }
  if (inferred) {
    const SymInt rest = check.shape(sizes).sym_numel();
    check(rest.example() > 0, "the -1 in {} could be any size, since another size is 0", shape);
    sizes.set(*inferred, x.shape.sym_numel() / rest);
  }
  const Shape result = check.shape(sizes);
  const std::int64_t count = x.shape.example().numel();
  check(result.example().numel() == count, "the input {} has {} elements, which do not fill the shape {}", x.shape,
        count, shape);
  return x.with(result);
}

TensorMeta Flatten::infer(const TensorMeta& x) const {
  const Check check(name);
  const std::size_t first = check.axis(x.shape, start_dim);
  const std::size_t last = check.axis(x.shape, end_dim);
  check(first <= last, "start_dim {} comes after end_dim {} in {}", start_dim, end_dim, x.shape);
  return x.with(x.shape.before(first) + Shape{x.shape.before(last + 1).from(first).sym_numel()} +
                x.shape.from(last + 1));
}

TensorMeta Squeeze::infer(const TensorMeta& x) const {
  const Check check(name);
  const std::size_t axis = check.axis(x.shape, dim);
  const std::int64_t size = x.shape.example()[axis];
  check(size == 1, "dim {} of {} has size {}, not 1", dim, x.shape, size);
  return x.with(x.shape.before(axis) + x.shape.from(axis + 1));
}

TensorMeta Unsqueeze::infer(const TensorMeta& x) const {
  const Check check(name);
  const auto rank = static_cast<std::int64_t>(x.shape.rank());
  check(x.shape.rank() < max_rank, "the input {} has the most axes that a tensor can have", x.shape);
  check(dim >= -rank - 1 && dim <= rank, "dim {} is not from {} to {}, as {} needs", dim, -rank - 1, rank, x.shape);
  const auto axis = static_cast<std::size_t>(dim < 0 ? dim + rank + 1 : dim);
  return x.with(x.shape.before(axis) + Shape{1} + x.shape.from(axis));
}

TensorMeta Permute::infer(const TensorMeta& x) const {
  const Check check(name);
  std::bitset<max_rank> seen;
  Dims sizes;
  for (const std::int64_t dim : dims) {
    seen.set(check.axis(x.shape, dim));
    sizes.push_back(x.shape.sym_size(dim));
  }
  check(dims.size() == x.shape.rank() && seen.count() == dims.size(), "the dims {} must name each axis of {} once",
        dims, x.shape);
  return x.with(sizes);
}

Permute Permute::swapping(const Shape& shape, std::int64_t a, std::int64_t b) {
  const Check check("transpose");
  Dims order = Dims::range(0, shape.rank());
  std::swap(order[check.axis(shape, a)], order[check.axis(shape, b)]);
  return {order};
}

Permute Permute::moving(const Shape& shape, std::int64_t from, std::int64_t to) {
  const Check check("movedim");
  const std::size_t source = check.axis(shape, from);
  const std::size_t place = check.axis(shape, to);
  if (source < place)
    return {Dims::range(0, source) + Dims::range(source + 1, place + 1) + Dims{source} +
            Dims::range(place + 1, shape.rank())};
  return {Dims::range(0, place) + Dims{source} + Dims::range(place, source) + Dims::range(source + 1, shape.rank())};
}

Permute Permute::inverse() const {
  Dims order = dims;
  const auto rank = static_cast<std::int64_t>(dims.size());
  for (std::int64_t i = 0; i < rank; ++i) order[static_cast<std::size_t>((dims[i] + rank) % rank)] = i;
  return {order};
}

TensorMeta Expand::infer(const TensorMeta& x) const {
  const Check check(name);
  check(shape.size() >= x.shape.rank(), "the shape {} has fewer axes than the input {}", shape, x.shape);
  Dims sizes = shape;
  for (std::size_t axis = 0; axis < x.shape.rank(); ++axis) {
    const std::size_t place = shape.size() - x.shape.rank() + axis;
    const SymInt size = x.shape.dims().sym(axis);
    if (sizes.sym(place) == -1) sizes.set(place, size);
    check(size.example() == 1 || size.example() == sizes.sym(place).example(),
          "the input {} cannot become {}; only a size of 1 can grow", x.shape, shape);
  }
  return x.with(check.shape(sizes));
}

Slice Slice::clipped_to(const Shape& shape) const {
  const Check check(name);
  const std::size_t axis = check.axis(shape, dim);
  check(step.example() > 0, "the step is {}, but must be positive; flip reverses an axis", step);
  const SymInt size = shape.sym_size(dim);
  const auto clip = [&](SymInt bound) -> SymInt {
    if (!bound.is_open() && bound >= detail::most_elements) return size;
    if (!bound.is_open() && bound <= -detail::most_elements) return 0;
    // 1 or 0. Unlike a comparison, it leaves an open bound free to have either sign.
    const SymInt is_negative = sym_min(sym_max(-bound, 0), 1);
    return sym_min(sym_max(bound + is_negative * size, 0), size);
  };
  return {static_cast<std::int64_t>(axis), clip(start), sym_max(clip(start), clip(stop)),
          size.is_open() ? sym_min(step, detail::most_elements) : sym_min(step, size + 1)};
}

TensorMeta Slice::infer(const TensorMeta& x) const {
  const Slice range = clipped_to(x.shape);
  return x.with(x.shape.with(x.shape.axis(dim), sym_max(0, (range.stop - range.start + range.step - 1) / range.step)));
}

TensorMeta SliceAssign::infer(const TensorMeta& x, const TensorMeta& values) const {
  Check(name).matches("value", values, options.infer(x));
  return x;
}

TensorMeta Concat::infer(const std::vector<TensorMeta>& parts) const {
  const Check check(name);
  check(!parts.empty(), "there is nothing to join");
  const TensorMeta& first = parts.front();
  const std::size_t axis = check.axis(first.shape, dim);
  const Shape others = first.shape.example().with(axis, 0);
  Dims sizes = first.shape.with(axis, 0).dims();
  for (const TensorMeta& part : parts) {
    check.goes_with(first, "part", part);
    check(part.shape.rank() == first.shape.rank() && part.shape.example().with(axis, 0) == others,
          "the shapes {} and {} may differ only in dim {}", first.shape, part.shape, dim);
    sizes.set(axis, sizes.sym(axis) + part.shape.sym_size(dim));
    check.shape(sizes);
  }
  return first.with(sizes);
}

TensorMeta Flip::infer(const TensorMeta& x) const {
  Check(name).axis(x.shape, dim);
  return x;
}

}  // namespace kiln::op
