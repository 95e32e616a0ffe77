// Reading and writing elements by indices.

#include "kiln/tensor/index_put.hpp"
#include "operators.hpp"

namespace kiln::detail::onnx {
namespace {

/// Steps through all indices of `shape` in row-major order.
void advance(Dims& index, const Shape& shape) {
  for (std::size_t axis = shape.rank(); axis-- > 0;) {
    if (++index[axis] < shape[axis]) return;
    index[axis] = 0;
  }
}

std::int64_t from_front(std::int64_t index, std::int64_t size) {
  require(index >= -size && index < size, "the index {} is not from {} to {}", index, -size, size - 1);
  return index < 0 ? index + size : index;
}

/// For each tuple along the last axis of `indices`, the row that it names when the axes of `shape` are merged.
Ints rows_named(const Array& indices, const Shape& shape) {
  const Ints tuples = ints_of(indices);
  Ints rows(indices.shape().before(indices.rank() - 1).numel());
  auto next = tuples.begin();
  for (std::int64_t& row : rows) {
    for (const std::int64_t size : shape) row = row * size + from_front(*next++, size);
  }
  return rows;
}

/// The number of the input's axes that the batch axes and a tuple of indices cover.
std::size_t indexed_axes(const Call& node, std::int64_t batch_axes) {
  const Shape shape = node[0].shape();
  const Shape indices = node[1].shape();
  require(batch_axes >= 0 && std::cmp_less(batch_axes, indices.rank()) &&
              std::cmp_less_equal(batch_axes + indices.size(-1), shape.rank()) &&
              shape.before(batch_axes) == indices.before(batch_axes),
          "the indices {} do not fit {} with {} batch axes", indices, shape, batch_axes);
  return static_cast<std::size_t>(batch_axes + indices.size(-1));
}

Array as_rows(const Array& x, std::size_t axes) {
  return x.reshape({x.shape().before(axes).numel(), x.shape().from(axes).numel()});
}

Array gather_tuples(Call& node) {
  const Array& tuples = node[1];
  const std::int64_t batch_axes = node.integer("batch_dims");
  const std::size_t axes = indexed_axes(node, batch_axes);
  Indexing<kiln::onnx::AnyBackend>::Indices indices;
  for (std::int64_t axis = 0; axis < batch_axes; ++axis)
    indices.emplace_back(Array::arange(0, tuples.size(axis), tuples.device()).per_channel(tuples.rank() - axis));
  for (std::int64_t i = 0; indices.size() < axes; ++i) indices.emplace_back(select(tuples, -1, i));
  return Indexing<kiln::onnx::AnyBackend>(node[0].shape(), indices).read(node[0]);
}

/// Combines row `i` of `updates` with row `targets[i]` of `x`, as the node's `reduction` says.
Array scattered(const Call& node, Array x, const Ints& targets, const Array& updates) {
  enum Reduce : std::uint8_t { none, add, mul, max, min };
  const std::size_t reduction = choice(node, "reduction", {"none", "add", "mul", "max", "min"});
  if (reduction == add) return std::move(x).index_add(0, list(targets), updates);
  if (reduction == none)
    return Indexing<kiln::onnx::AnyBackend>(x.shape(), {list(targets)})
        .write(x, updates, false, GradientTo::last_value);
  const Array indices = list(targets).unsqueeze(1).expand(updates.shape());
  const ScatterReduction extreme = reduction == max ? ScatterReduction::amax : ScatterReduction::amin;
  return scatter_reduce(x, 0, indices, updates, {reduction == mul ? ScatterReduction::prod : extreme});
}

Array scatter_tuples(Call& node) {
  const std::size_t axes = indexed_axes(node, 0);
  const Shape shape = node[0].shape();
  const Shape places = node[1].shape().before(node[1].rank() - 1);
  require(node[2].shape() == places + shape.from(axes), "the updates are {}, but must be {}", node[2].shape(),
          places + shape.from(axes));
  return scattered(node, as_rows(node[0], axes), rows_named(node[1], shape.before(axes)),
                   as_rows(node[2], places.rank()))
      .reshape(shape);
}

Array scatter_elements(Call& node) {
  const Shape shape = node[0].shape();
  const Shape places = node[1].shape();
  const std::size_t axis = shape.axis(node.integer("axis"));
  require(places.rank() == shape.rank() && node[2].shape() == places, "the indices {} and the updates {} do not fit {}",
          places, node[2].shape(), shape);
  Ints targets = ints_of(node[1]);
  Dims index = Dims::filled(places.rank(), 0);
  for (std::int64_t& target : targets) {
    std::int64_t flat = 0;
    for (std::size_t i = 0; i < shape.rank(); ++i)
      flat = flat * shape[i] + from_front(i == axis ? target : index[i], shape[i]);
    target = flat;
    advance(index, places);
  }
  return scattered(node, as_rows(node[0], shape.rank()), targets, as_rows(node[2], places.rank())).reshape(shape);
}

Array scatter_steps(Call& node) {
  const Shape shape = node[0].shape();
  const std::size_t axis = shape.axis(node.integer("axis"));
  const std::int64_t steps = node[1].size(node.integer("axis"));
  const Ints starts = node.has(2) ? ints_of(node[2]) : Ints(shape[0]);
  require(axis > 0 && node[1].shape() == shape.with(axis, steps) && std::ssize(starts) == shape[0],
          "the update {} and {} write indices do not fit {}", node[1].shape(), starts.size(), shape);
  const bool wraps = choice(node, "mode", {"linear", "circular"}) == 1 && shape[axis] > 0;
  const std::int64_t lines = shape.before(axis).numel();
  Ints targets;
  for (std::int64_t line = 0; line < lines; ++line) {
    const std::int64_t start = starts[line / (lines / shape[0])];
    require(start >= 0 && (wraps || start <= shape[axis] - steps), "{} steps from {} on do not fit a cache of {}",
            steps, start, shape[axis]);
    for (std::int64_t step = 0; step < steps; ++step)
      targets.push_back(line * shape[axis] + (start % shape[axis] + step) % shape[axis]);
  }
  return scattered(node, as_rows(node[0], axis + 1), targets, as_rows(node[1], axis + 1)).reshape(shape);
}

Ints true_places(const Array& x) {
  Ints places;
  for (std::int64_t place = 0; const std::int64_t is_true : ints_of(x.cast(DType::boolean))) {
    if (is_true != 0) places.push_back(place);
    ++place;
  }
  return places;
}

Array non_zero_indices(Call& node) {
  const Shape shape = node[0].shape();
  const Ints places = true_places(node[0]);
  Ints indices;
  for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
    for (const std::int64_t place : places) indices.push_back(place / shape.strides()[axis] % shape[axis]);
  }
  return list(indices).reshape({static_cast<std::int64_t>(shape.rank()), std::ssize(places)});
}

Array compressed(Call& node) {
  const Array x = node.has_attribute("axis") ? node[0] : node[0].reshape({node[0].shape().numel()});
  return x.index_select(node.integer("axis"), list(true_places(node[1])));
}

Array reversed_sequences(Call& node) {
  const Array& x = node[0];
  const std::int64_t time = node.integer("time_axis");
  require((time == 0 || time == 1) && node.integer("batch_axis") == 1 - time,
          "its time_axis and batch_axis must be 0 and 1");
  const Array steps = counting(x.size(time)).per_channel(x.rank() + 1 - time);
  const Array lengths = node[1].cast(DType::i64).per_channel(x.rank() + time);
  return x.gather(time, where(steps < lengths, lengths - 1 - steps, steps).expand(x.shape()));
}

}  // namespace

void add_indexing(KernelTable& table) {
  table["Gather"] = one(
      [](Call& node) { return run(op::IndexSelect{node.integer("axis"), true}, node[0], node[1].cast(DType::i64)); });
  table["GatherElements"] =
      one([](Call& node) { return run(op::Gather{node.integer("axis"), true}, node[0], node[1].cast(DType::i64)); });
  table["GatherND"] = one(gather_tuples);
  table["Scatter"] = table["ScatterElements"] = one(scatter_elements);
  table["ScatterND"] = one(scatter_tuples);
  table["TensorScatter"] = one(scatter_steps);
  table["NonZero"] = one(non_zero_indices);
  table["Compress"] = one(compressed);
  table["ReverseSequence"] = one(reversed_sequences);
}

}  // namespace kiln::detail::onnx
