#pragma once

#include "array.hpp"
#include "simd/kernels.hpp"

/// Matrix products whose rows and depth (the axis that is summed over) may each span several axes, as in a conv. A
/// panel is a strip of the right matrix's columns, a few vectors wide.
namespace kiln::detail::cpu {

/// The rows of the left matrix that stay in the L2 cache, at a depth of 256. It is whole tiles, and holds 256 rows.
inline constexpr Index row_block = 43 * tile_rows;

/// The offsets of the points of a grid, in row-major order.
struct OffsetGrid {
  Dims sizes = {};
  Dims strides = {};
  Index origin = 0;

  /// Adds an innermost axis, and adds `start` to the origin.
  void append(Index size, Index stride, Index start = 0);

  Index count() const { return Shape(sizes).numel(); }
  /// Writes the offsets of `count` points from number `first` on.
  void fill(Index first, Index count, Index* offsets) const;
  std::vector<Index> offsets() const;
};

template <class T>
Index panel_width() {
  return simd().panel_width * Index{sizeof(float)} / Index{sizeof(T)};
}

inline void multiply_panel(const PanelProduct<float>& product) { simd().product_f32(product); }
inline void multiply_panel(const PanelProduct<double>& product) { simd().product_f64(product); }

/// The right-hand matrix: element (k, j) is `data[depth[k] + j * column_stride]`.
template <class T>
struct RightMatrix {
  const T* data;
  OffsetGrid depth;
  Index columns;
  Index column_stride;
  /// Whether products with it are in bf16. A packed element then holds the values of two rows.
  bool in_bf16 = false;

  Index panels() const { return ceil_div(columns, panel_width<T>()); }
  /// The rows of a panel that hold `rows` of the matrix.
  Index packed_rows(Index rows) const { return in_bf16 ? ceil_div(rows, 2) : rows; }
  Index packed_size() const { return panels() * packed_rows(depth.count()) * panel_width<T>(); }

  /// Writes the rows at `offsets` of one panel, each as wide as a panel, with zeros beyond the last column.
  void pack_panel(Index panel, std::span<const Index> offsets, T* out) const;
  /// Writes all panels, one after the other.
  void pack(T* out, Index threads = Cpu::threads()) const;
};

/// c[c_rows[i] + j] = the sum over k of a[a_rows[i] + a_depth[k]] * b(k, j). Further rows of `b` are ignored.
template <class T>
struct Product {
  const T* a;
  OffsetGrid a_rows;
  OffsetGrid a_depth;
  RightMatrix<T> b;
  T* c;
  OffsetGrid c_rows;
  /// What `b.pack` wrote, if that was done beforehand.
  const T* packed_b = nullptr;
  /// An epilogue, whose residual is laid out like `c`.
  const Finish* finish = nullptr;
  /// Whether the result is added to `c`.
  bool accumulates = false;
  /// Keeps threads from splitting the depth, so that the bits are those of the transposed product.
  bool sums_in_order = false;
  /// Memory to prefetch for what comes after this product, instead of the panels of `packed_b`.
  std::span<const T> upcoming = {};

  /// Splits the work among threads by rows, by columns or by depth, depending on the sizes.
  void run(Index threads = Cpu::threads()) const;
};

/// Runs products of one size whose matrices are interleaved in memory, as those of a conv's groups are. They take turns
/// on each piece of the rows, or without `packed_b` of the depth, while that is in the cache.
template <class T>
void run_interleaved(const std::vector<Product<T>>& products);

}  // namespace kiln::detail::cpu
