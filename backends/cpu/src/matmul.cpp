#include <oneapi/dnnl/dnnl.h>

#include "deferred.hpp"
#include "matrix.hpp"
#include "onednn/team.hpp"

namespace kiln {

using namespace detail::cpu;

namespace {

/// Fewer rows than this do not fill a vector.
constexpr Index few_rows = 8;

/// oneDNN also blocks for the outer caches, which is faster once all three sizes are large.
bool multiply_with_onednn(const Matrix<float>& a, const Matrix<float>& b, float* c, Index threads) {
  constexpr Index large = 768;
  if (std::min({a.rows, a.columns, b.columns}) < large || !a.suits_blas() || !b.suits_blas()) return false;
  const detail::onednn::GuaranteedTeam team(static_cast<int>(threads));
  return dnnl_sgemm(a.column_stride == 1 ? 'N' : 'T', b.column_stride == 1 ? 'N' : 'T', a.rows, b.columns, a.columns, 1,
                    a.data, std::max(a.row_stride, a.column_stride), b.data, std::max(b.row_stride, b.column_stride), 0,
                    c, b.columns) == dnnl_success;
}

/// A few rows times a matrix with contiguous columns, such as a Linear layer's weight, as dot products without packing.
bool multiply_by_dots(const Matrix<float>& a, const Matrix<float>& b, float* c, Index threads) {
  if (a.rows >= few_rows || a.column_stride != 1 || b.row_stride != 1 || a.columns < simd().panel_width) return false;
  const Index groups = ceil_div(b.columns, dots_at_once);
  split(groups, std::min(threads, parts_for(groups, a.rows * a.columns * dots_at_once / 2)),
        [&](Index, Index first, Index last) {
          for (Index j = first * dots_at_once; j < last * dots_at_once; j += dots_at_once) {
            for (Index i = 0; i < a.rows; ++i) {
              simd().dot_products(std::min(dots_at_once, b.columns - j), a.columns, a.data + i * a.row_stride,
                                  b.data + j * b.column_stride, b.column_stride, c + i * b.columns + j);
            }
          }
        });
  return true;
}

/// Given an `owner`, `b` is packed once for all threads, and cached in that array's storage until it is written to.
template <class T>
void multiply(const Matrix<T>& a, const Matrix<T>& b, T* c, Index threads, const Array* owner) {
  if constexpr (std::is_same_v<T, float>) {
    if (multiply_with_onednn(a, b, c, threads) || multiply_by_dots(a, b, c, threads)) return;
    if (b.columns == 1 && multiply_by_dots(b.transposed(), a.transposed(), c, threads)) return;
  }
  const RightMatrix<T> right{b.data, {{b.rows}, {b.row_stride}}, b.columns, b.column_stride};
  const auto packed =
      owner == nullptr ? nullptr
                       : owner->packed({static_cast<Index>(Packing::product)}, right.packed_size() * Index{sizeof(T)},
                                       [&](std::byte* out) { right.pack(reinterpret_cast<T*>(out)); });
  Product<T>{.a = a.data,
             .a_rows = {{a.rows}, {a.row_stride}},
             .a_depth = {{a.columns}, {a.column_stride}},
             .b = right,
             .c = c,
             .c_rows = {{a.rows}, {b.columns}},
             .packed_b = packed ? reinterpret_cast<const T*>(packed->get()) : nullptr}
      .run(threads);
}

}  // namespace

Handle Cpu::run(const op::MatrixProduct& op, Primitive a, Primitive b) {
  const TensorMeta result = op.infer(meta(a), meta(b));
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

  // Only the right operand is packed. If that would mean transposing a large one, such as a Linear layer's weight, the
  // transposed product is computed instead.
  const bool is_transposed = right.strides[rank - 1] != 1 && rows < columns && rows >= few_rows;
  // Otherwise a medium-sized weight is packed once and cached, instead of by each thread in each call.
  const bool keeps_packed = right.strides[rank - 1] != 1 && !is_transposed && batch.numel() == 1 &&
                            right.numel() >= (1 << 14) && right.numel() <= (1 << 20);
  const Dims order = is_transposed ? op::Permute::swapping(result.shape, -2, -1).dims : Dims::range(0, rank);
  const Array out = Array::allocate(result.with(left.dtype()), dense_strides(result.shape, order));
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
        const auto x = Matrix<T>::last_two_axes(left, left_starts[i]);
        const auto y = Matrix<T>::last_two_axes(right, right_starts[i]);
        multiply(is_transposed ? y.transposed() : x, is_transposed ? x.transposed() : y,
                 out.as<T>() + i * rows * columns, parts > 1 ? 1 : threads(), keeps_packed ? &right : nullptr);
      }
    });
  });
  return wrap(converted(contiguous(out), result.dtype));
}

}  // namespace kiln
