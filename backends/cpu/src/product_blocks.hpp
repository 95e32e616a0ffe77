#pragma once

#include "arithmetic.hpp"
#include "product.hpp"

/// What the f32 and the bf16 product share.
namespace kiln::detail::cpu {

/// The widest panel of this depth has 64 KiB, and stays in the L2 cache beside a block of rows.
inline constexpr Index depth_block = 256;
inline constexpr Index widest_panel = 64;
/// The padding between the lines of a copied block, in elements.
inline constexpr Index line_gap = 16;

struct Range {
  Index first;
  Index last;

  /// The size of even pieces of at most `most`, which is rounded up to a `multiple`.
  Index step(Index most, Index multiple = 1) const {
    return round_up(ceil_div(last - first, ceil_div(last - first, most)), multiple);
  }
};

/// The rows that the innermost loop takes at once.
template <class T>
Index row_unit(const Product<T>& p) {
  return p.b.in_bf16 && uses_amx() ? amx_block : tile_rows;
}

/// What to prefetch while one panel is multiplied with the packed rows from `k` to `k + count`, of `depth`.
template <class T>
std::span<const T> upcoming_after(const Product<T>& p, Range panels, Index panel, Index k, Index count, Index depth) {
  const Index width = panel_width<T>();
  if (!p.upcoming.empty()) {
    const Index pieces = panels.last - panels.first;
    const Index size = std::ssize(p.upcoming);
    const Index done = k * pieces + (panel - panels.first) * count;
    return {p.upcoming.data() + size * done / (depth * pieces),
            static_cast<std::size_t>(size * count / (depth * pieces))};
  }
  if (p.packed_b == nullptr) return {};
  if (++panel == panels.last) {
    k = (k + count) % depth;
    panel = k == 0 ? panel % p.b.panels() : panels.first;
  }
  return {p.packed_b + (panel * depth + k) * width, static_cast<std::size_t>(std::min(count, depth - k) * width)};
}

/// Applies an activation that the panel products have left out to their `panels` of the rows at `c_rows`.
inline void activate_block(const Product<float>& p, Range panels, float* c, std::span<const Index> c_rows) {
  if (p.finish == nullptr || !p.finish->activation.needs_own_pass()) return;
  const Index first = panels.first * panel_width<float>();
  const Index columns = std::min(panels.last * panel_width<float>(), p.b.columns) - first;
  for (const Index row : c_rows) simd().activate(p.finish->activation, columns, c + row + first, c + row + first);
}

/// `RightMatrix::pack_panel` in bf16.
void pack_panel_in_bf16(const RightMatrix<float>& b, Index panel, std::span<const Index> offsets, float* out);
/// Computes a block of a product in bf16, on the calling thread. `depth.first` is even.
void multiply_block_in_bf16(const Product<float>& p, Range rows, Range panels, Range depth, float* c,
                            const OffsetGrid& c_grid);

}  // namespace kiln::detail::cpu
