#include "matmul.hpp"

#include "deferred.hpp"
#include "int8.hpp"

namespace kiln {
namespace detail::cpu {
namespace {

/// Fewer rows than this do not fill a vector.
constexpr Index few_rows = 8;
/// The elements of the largest weight that stays in the cache while it is packed.
constexpr Index largest_cached_weight = 1 << 18;
/// The elements of the smallest weight that is worth looking up a packed copy for.
constexpr Index smallest_kept_weight = 1 << 12;

/// Applies the epilogue to some columns of one row.
void finish_columns(const MatrixJob<float>& job, Index row, Index first, Index count) {
  if (job.finish == nullptr) return;
  Finish finish = job.finish->from_channel(first);
  if (finish.residual != nullptr) finish.residual += row * job.b.columns;
  float* values = job.c + row * job.b.columns + first;
  simd().finish(1, count, values, finish, values);
}

/// A few rows times a matrix with contiguous columns, such as a Linear layer's weight, as dot products without packing.
bool multiply_by_dots(const MatrixJob<float>& job) {
  const Matrix<float>& a = job.a;
  const Matrix<float>& b = job.b;
  if (a.rows >= few_rows || a.column_stride != 1 || b.row_stride != 1 || a.columns < 2 * simd().lanes) return false;
  const Matrix<float> c{job.c, a.rows, b.columns, b.columns, 1};
  constexpr Index group = 16;  // a cache line of the result
  const Index groups = ceil_div(b.columns, group);
  const Index parts = std::min(job.threads, parts_for(groups, a.rows * a.columns * group / 2));
  share_out_in_runs(groups, 2, groups, parts, [&](Index first_group, Index last_group) {
    const Index first = first_group * group;
    const Index last = std::min(b.columns, last_group * group);
    multiply_as_dots(a, b.with_columns(first, last - first), c.with_columns(first, last - first));
    for (Index i = 0; i < a.rows; ++i) finish_columns(job, i, first, last - first);
  });
  return true;
}

/// Only the right operand is packed. To spare a large one, this computes b^T a^T in blocks and transposes each back.
bool multiply_transposed(const MatrixJob<float>& job) {
  constexpr Index block = 8 * tile_rows;  // also whole cache lines of the result
  const Index rows = job.a.rows;
  const Matrix<float> left = job.b.transposed();
  if (left.column_stride != 1 || rows < few_rows || rows * (left.rows + left.columns) >= left.rows * left.columns)
    return false;
  const RightMatrix<float> right{job.a.data, {{left.columns}, {job.a.column_stride}}, rows, job.a.row_stride};
  const Buffer<float> packed(right.packed_size());
  right.pack(packed.get(), job.threads);
  const Index stride = round_up(rows, 32) + 16;
  const Index blocks = ceil_div(left.rows, block);
  const Index parts = std::min(job.threads, parts_for(blocks, rows * left.columns));
  TaskQueue queue(blocks, parts);
  split(parts, parts, [&](Index part, Index, Index) {
    const Buffer<float> transposed(block * stride);
    queue.drain(part, [&](Index task) {
      const Index column = task * block;
      const Index count = std::min(block, left.rows - column);
      const Index next_count = left.row_stride == left.columns ? std::min(block, left.rows - column - count) : 0;
      Product<float>{.a = left.row(column),
                     .a_rows = {{count}, {left.row_stride}},
                     .a_depth = {{left.columns}, {1}},
                     .b = right,
                     .c = transposed.get(),
                     .c_rows = {{count}, {stride}},
                     .packed_b = packed.get(),
                     .upcoming = {left.row(column) + (next_count > 0 ? count * left.columns : 0),
                                  static_cast<std::size_t>(next_count * left.columns)}}
          .run(1);
      simd().transpose(count, rows, transposed.get(), stride, job.c + column, left.rows);
      for (Index i = 0; i < rows; ++i) finish_columns(job, i, column, count);
    });
  });
  return true;
}

}  // namespace

template <class T>
void multiply(const MatrixJob<T>& job) {
  const Matrix<T>& a = job.a;
  const Matrix<T>& b = job.b;
  if constexpr (std::is_same_v<T, float>) {
    if (multiply_by_dots(job)) return;
    if (b.columns == 1 && job.finish == nullptr &&
        multiply_by_dots({.a = b.transposed(), .b = a.transposed(), .c = job.c, .threads = job.threads}))
      return;
  }
  const bool in_bf16 = job.arithmetic == Arithmetic::bf16 && a.rows >= few_rows;
  const RightMatrix<T> right{b.data, {{b.rows}, {b.row_stride}}, b.columns, b.column_stride, in_bf16};
  const auto pack = [&](std::byte* out) { right.pack(reinterpret_cast<T*>(out), job.threads); };
  const Index bytes = right.packed_size() * Index{sizeof(T)};
  const auto packed = job.weight != nullptr && b.rows * b.columns >= smallest_kept_weight
                          ? job.weight->packed_if_reused({static_cast<Index>(Packing::product), in_bf16}, bytes,
                                                         most_packed_bytes, pack)
                          : nullptr;
  if constexpr (std::is_same_v<T, float>) {
    const bool is_cheap_to_pack = job.weight != nullptr && b.rows * b.columns <= largest_cached_weight;
    if (packed == nullptr && !is_cheap_to_pack && !in_bf16 && multiply_transposed(job)) return;
  }
  Product<T>{.a = a.data,
             .a_rows = {{a.rows}, {a.row_stride}},
             .a_depth = {{a.columns}, {a.column_stride}},
             .b = right,
             .c = job.c,
             .c_rows = {{a.rows}, {b.columns}},
             .packed_b = packed ? reinterpret_cast<const T*>(packed->get()) : nullptr,
             .finish = job.finish,
             .sums_in_order = job.weight != nullptr}
      .run(job.threads);
}

template void multiply(const MatrixJob<float>&);

}  // namespace detail::cpu

using namespace detail::cpu;

Handle Cpu::run(const op::MatrixProduct& op, Primitive a, Primitive b) {
  const TensorMeta result = op.infer(meta(a), meta(b));
  if (quantized_matrix_along(0, b) != nullptr)
    return run(op::Linear{}, std::move(a), Value<Cpu>(std::move(b)).transpose(0, 1), std::nullopt);
  if (std::optional<Handle> product = product_in_slabs(a, b)) return *product;
  const Arithmetic arithmetic = requested_arithmetic();
  const std::size_t rank = result.shape.rank();
  const Shape batch = result.shape.before(rank - 2);
  const auto operand = [&](Primitive x) {
    const Array wide = widened(take(std::move(x)));
    return wide.expanded(batch + wide.shape().from(wide.rank() - 2));
  };
  const Array left = operand(std::move(a));
  const Array right = operand(std::move(b));
  const Index rows = result.shape.size(-2);
  const Index columns = result.shape.size(-1);

  const Array out = Array::allocate(result.with(left.dtype()));
  const auto starts = [&](const Array& x) {
    return OffsetGrid{Dims{1} + batch.dims(), Dims{0} + Dims(std::span(x.strides.begin(), rank - 2))}.offsets();
  };
  const std::vector<Index> left_starts = starts(left);
  const std::vector<Index> right_starts = starts(right);
  const Index parts =
      batch.numel() >= threads() ? parts_for(batch.numel(), rows * columns * (left.shape().size(-1) / 16 + 1)) : 1;
  with_real(out.dtype(), [&]<class T>(T) {
    split(batch.numel(), parts, [&](Index, Index first, Index last) {
      for (Index i = first; i < last; ++i) {
        multiply(MatrixJob<T>{.a = Matrix<T>::last_two_axes(left, left_starts[i]),
                              .b = Matrix<T>::last_two_axes(right, right_starts[i]),
                              .c = out.as<T>() + i * rows * columns,
                              .threads = parts > 1 ? 1 : threads(),
                              .arithmetic = arithmetic});
      }
    });
  });
  return wrap(converted(out, result.dtype));
}

}  // namespace kiln
