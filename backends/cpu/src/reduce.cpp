#include <cmath>
#include <numeric>
#include <ranges>

#include "deferred.hpp"
#include "runs.hpp"

namespace kiln {

using namespace detail::cpu;

namespace {

/// f32 sums are moved into doubles after this many steps of each lane, which bounds their rounding.
constexpr Index steps_in_f32 = 64;
constexpr Index columns_per_task = 1024;

template <class T>
using Total = std::conditional_t<std::is_integral_v<T>, Index, double>;

bool adds(ReduceKind kind) { return kind == ReduceKind::sum || kind == ReduceKind::mean; }

template <class T>
T combine(ReduceKind kind, T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    if (adds(kind)) return static_cast<T>(static_cast<std::uint64_t>(a) + static_cast<std::uint64_t>(b));
  }
  if (adds(kind)) return a + b;
  return (kind == ReduceKind::max ? b > a : b < a) || std::isnan(b) ? b : a;
}

template <class T>
T finished(ReduceKind kind, Total<T> total, Index count) {
  if constexpr (!std::is_integral_v<T>) total /= kind == ReduceKind::mean ? static_cast<double>(count) : 1;
  return static_cast<T>(total);
}

/// Folds `rows` rows of `columns` elements, `stride` apart, into `totals`.
template <class T>
void fold_rows(ReduceKind kind, const T* x, Index rows, Index columns, Index stride, Total<T>* totals) {
  const auto fold = [&](const T* row) {
    for (Index j = 0; j < columns; ++j) totals[j] = combine<Total<T>>(kind, totals[j], row[j]);
  };
  if constexpr (std::is_same_v<T, float>) {
    const Index block = stride == 1 ? 16 * steps_in_f32 : steps_in_f32;
    const BinaryKind step = adds(kind)                ? BinaryKind::add
                            : kind == ReduceKind::max ? BinaryKind::maximum
                                                      : BinaryKind::minimum;
    std::array<float, columns_per_task> part;
    for (Index first = 0; first < rows; first += block, fold(part.data())) {
      const Index count = std::min(block, rows - first);
      if (stride == 1) {
        part[0] = adds(kind) ? simd().sum(count, x + first) : simd().extreme(kind == ReduceKind::max, count, x + first);
        continue;
      }
      std::copy_n(x + first * stride, columns, part.data());
      for (Index i = first + 1; i < first + count; ++i)
        simd().binary(step, columns, part.data(), x + i * stride, part.data());
    }
  } else {
    for (Index i = 0; i < rows; ++i) fold(x + i * stride);
  }
}

/// Rows up to this length, such as complex numbers or points in space, are not worth a call of a vector loop each.
constexpr Index short_row = 4;

template <class T>
void reduce_short_rows(ReduceKind kind, const T* x, Index rows, Index length, T* y) {
  parallel_for(rows, 2 * length, [&](Index first, Index last) {
    for (Index i = first; i < last; ++i) {
      const T* row = x + i * length;
      Total<T> total = adds(kind) ? 0 : row[0];
      for (Index j = 0; j < length; ++j) total = combine<Total<T>>(kind, total, row[j]);
      y[i] = finished<T>(kind, total, length);
    }
  });
}

/// Reduces the middle axis of [outer, length, inner]. If there are few results, the threads split that axis.
template <class T>
void reduce_middle(ReduceKind kind, const T* x, Index outer, Index length, Index inner, T* y) {
  if (inner == 1 && length <= short_row) return reduce_short_rows(kind, x, outer, length, y);
  const Index pieces = ceil_div(inner, columns_per_task);
  const Index task_work = length * std::min(inner, columns_per_task);
  const Index slices = outer * pieces > 1 ? 1 : parts_for(length, inner);
  const auto reduce_tasks = [&](Index first, Index last) {
    const Buffer<Total<T>> totals(slices * std::min(inner, columns_per_task));
    for (Index task = first; task < last; ++task) {
      const Index column = task % pieces * columns_per_task;
      const Index columns = std::min(columns_per_task, inner - column);
      const T* source = x + task / pieces * length * inner + column;
      split(length, slices, [&](Index slice, Index begin, Index end) {
        Total<T>* own = totals.get() + slice * columns;
        for (Index j = 0; j < columns; ++j) own[j] = adds(kind) ? 0 : source[j];
        fold_rows(kind, source + begin * inner, end - begin, columns, inner, own);
      });
      for (Index j = 0; j < columns; ++j) {
        Total<T> total = totals.get()[j];
        for (Index slice = 1; slice < slices; ++slice) total = combine(kind, total, totals.get()[slice * columns + j]);
        y[task / pieces * inner + column + j] = finished<T>(kind, total, length);
      }
    }
  };
  parallel_for(outer * pieces, task_work + 16, reduce_tasks);
}

/// A tensor as contiguous lines along one axis.
struct AlongAxis {
  AlongAxis(const Array& x, Index dim) : axis(x.shape().axis(dim)), length(x.shape()[axis]) {
    order = Dims::range(0, axis) + Dims::range(axis + 1, x.rank()) + Dims{static_cast<Index>(axis)};
    lines = with_strides(widened(x), dense_strides(x.shape(), order));
  }

  /// A result with `size` entries along the axis, laid out the same way.
  Array result(Index size, DType dtype) const {
    const Shape shape = lines.shape().with(axis, size);
    return Array::allocate({shape, dtype}, dense_strides(shape, order));
  }

  /// Calls `work(its number, line)`.
  void for_each(Index work_per_element, Callback<Index, const Line&> work) const {
    if (length == 0) return;
    const Index bytes = length * static_cast<Index>(size_of(lines.dtype()));
    parallel_for(lines.numel() / length, length * work_per_element, [&](Index first, Index last) {
      for (Index i = first; i < last; ++i) work(i, Line{lines.data + i * bytes, length, lines.dtype()});
    });
  }

  std::size_t axis;
  Index length;
  Dims order;
  Array lines;
};

/// A less-than comparison in which NaN is the greatest value.
template <class T>
bool is_below(T a, T b) {
  return a < b || (std::isnan(b) && !std::isnan(a));
}

/// Calls `work` with the line's elements in their own type.
void with_values(const Line& line, const auto& work) {
  with_wide(line.dtype, [&]<class T>(T) { work(reinterpret_cast<const T*>(line.values)); });
}

/// The order of a stable sort, as a comparison of indices.
template <class T>
auto in_order(const T* values, bool descending) {
  return [=](Index a, Index b) {
    if (is_below(values[a], values[b])) return !descending;
    return is_below(values[b], values[a]) ? descending : a < b;
  };
}

}  // namespace

void Line::reduce(ReduceKind kind, std::byte* result) const {
  with_values(*this, [&]<class T>(const T* x) {
    Total<T> total = adds(kind) ? 0 : x[0];
    fold_rows(kind, x, length, 1, 1, &total);
    *reinterpret_cast<T*>(result) = finished<T>(kind, total, length);
  });
}

Index Line::extreme(ArgKind kind) const {
  Index best = 0;
  with_values(*this, [&](const auto* x) {
    for (Index i = 1; i < length && !std::isnan(x[best]); ++i) {
      if ((kind == ArgKind::argmax ? x[i] > x[best] : x[i] < x[best]) || std::isnan(x[i])) best = i;
    }
  });
  return best;
}

void Line::add_up(std::byte* sums) const {
  with_values(*this, [&]<class T>(const T* x) {
    Total<T> total = 0;
    for (Index i = 0; i < length; ++i) {
      total = combine<Total<T>>(ReduceKind::sum, total, x[i]);
      reinterpret_cast<T*>(sums)[i] = static_cast<T>(total);
    }
  });
}

// `std::stable_sort` would allocate.
void Line::sort(bool descending, Index* order) const {
  std::iota(order, order + length, 0);
  with_values(*this, [&](const auto* x) { std::sort(order, order + length, in_order(x, descending)); });
}

Handle Cpu::run(const op::Reduce& op, Primitive x) {
  const TensorMeta result = op.infer(meta(x));
  Array values = widened(take(std::move(x)));
  const Dims order = memory_order(values);
  values = with_strides(values, dense_strides(values.shape(), order));
  const Shape kept = detail::reduced_shape(values.shape(), op.dims);

  // Axes that are neighbours in memory are reduced in one pass, the innermost first.
  const Shape target = Array{{kept}, kept.strides(), nullptr, nullptr}.permuted(order).shape();
  Shape now = values.permuted(order).shape();
  for (std::size_t end = now.rank(); end > 0; --end) {
    if (now[end - 1] == target[end - 1]) continue;
    std::size_t begin = end - 1;
    while (begin > 0 && target[begin - 1] == 1) --begin;
    const Shape next = now.before(begin) + target.from(begin);
    Array reduced = Array::allocate(values.meta.with(next));
    with_wide(values.dtype(), [&]<class T>(T) {
      reduce_middle(op.kind, values.as<T>(), now.before(begin).numel(), now.before(end).from(begin).numel(),
                    now.from(end).numel(), reduced.as<T>());
    });
    values = std::move(reduced);
    now = next;
  }
  return run(op::Reshape{result.shape.dims()},
             wrap(converted(values.view(kept, dense_strides(kept, order)), result.dtype)));
}

Handle Cpu::run(const op::ArgReduce& op, Primitive x) {
  const Shape shape = op.infer(meta(x)).shape;
  const AlongAxis along(take(std::move(x)), op.dim);
  Array out = Array::allocate({shape, DType::i64});
  along.for_each(2, [&](Index i, const Line& line) { out.as<Index>()[i] = line.extreme(op.kind); });
  return wrap(std::move(out));
}

Handle Cpu::run(const op::Cumsum& op, Primitive x) {
  const DType dtype = op.infer(meta(x)).dtype;
  const AlongAxis along(take(std::move(x)), op.dim);
  Array out = along.result(along.length, along.lines.dtype());
  along.for_each(2, [&](Index, const Line& line) { line.add_up(out.data + (line.values - along.lines.data)); });
  return wrap(converted(std::move(out), dtype));
}

std::array<Handle, 2> Cpu::run(const op::Sort& op, Primitive x) {
  const AlongAxis along(take(x), op.dim);
  Array indices = along.result(along.length, DType::i64);
  along.for_each(32,
                 [&](Index i, const Line& line) { line.sort(op.descending, indices.as<Index>() + i * line.length); });
  Handle order = wrap(std::move(indices));
  return {run(op::Gather{op.dim}, std::move(x), order), order};
}

std::array<Handle, 2> Cpu::run(const op::TopK& op, Primitive x) {
  const AlongAxis along(take(x), op.dim);
  Array indices = along.result(op.k, DType::i64);
  const Index k = op.k;
  along.for_each(4, [&](Index i, const Line& line) {
    with_values(line, [&](const auto* values) {
      std::ranges::partial_sort_copy(std::views::iota(Index{0}, line.length), std::span(indices.as<Index>() + i * k, k),
                                     in_order(values, op.largest));
    });
  });
  Handle top = wrap(std::move(indices));
  return {run(op::Gather{op.dim}, std::move(x), top), top};
}

}  // namespace kiln
