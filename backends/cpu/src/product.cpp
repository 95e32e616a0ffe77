#include "product.hpp"

#include <numeric>

namespace kiln::detail::cpu {
namespace {

/// A panel of this depth stays in the L1 cache during the loop over rows.
constexpr Index depth_block = 256;
constexpr Index widest_panel = 32;
/// The multiply-adds that take as long as a pass over one element.
constexpr Index products_per_pass = 16;

/// The padding between the lines of a copied block, in elements.
constexpr Index line_gap = 16;

struct Range {
  Index first;
  Index last;
};

/// Whether to copy a 2-D left matrix block by block. With a stride that is a multiple of 1024 bytes, its lines map to a
/// few cache sets, and would be fetched again for each panel.
template <class T>
bool aliases_in_cache(const Product<T>& p, Range panels) {
  if (panels.last - panels.first < 8 || p.a_rows.sizes.size() > 1 || p.a_depth.sizes.size() > 1) return false;
  const auto [near, far] = std::minmax({p.a_rows.strides[0], p.a_depth.strides[0]});
  return near == 1 && far * Index{sizeof(T)} % 1024 == 0;
}

/// Copies a block of such a matrix to `out`, and rewrites the offsets in `rows` and `depth` to refer to the copy.
template <class T>
void stage_left(const Product<T>& p, Index row, std::span<Index> rows, std::span<Index> depth, T* out) {
  const T* corner = p.a + p.a_rows.origin + row * p.a_rows.strides[0] + depth[0];
  const Index height = std::ssize(rows);
  const Index count = std::ssize(depth);
  if (p.a_depth.strides[0] == 1) {
    for (Index i = 0; i < height; ++i) {
      rows[i] = i * (count + line_gap);
      std::copy_n(corner + i * p.a_rows.strides[0], count, out + rows[i]);
    }
    std::iota(depth.begin(), depth.end(), 0);
    return;
  }
  for (Index k = 0; k < count; ++k) {
    depth[k] = k * (round_up(height, 32) + line_gap);
    std::copy_n(corner + k * p.a_depth.strides[0], height, out + depth[k]);
  }
  std::iota(rows.begin(), rows.end(), 0);
}

/// What to prefetch while one panel is multiplied with the depth from `k` to `k + count`.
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
    panel = panels.first;
    k = (k + count) % depth;
  }
  return {p.packed_b + (panel * depth + k) * width, static_cast<std::size_t>(std::min(count, depth - k) * width)};
}

template <class T>
void multiply_block(const Product<T>& p, Range rows, Range panels, Range depth, T* c, const OffsetGrid& c_grid) {
  const Index width = panel_width<T>();
  const Index full_depth = p.a_depth.count();
  const Index depth_step = ceil_div(depth.last - depth.first, ceil_div(depth.last - depth.first, depth_block));
  const Index row_step =
      round_up(ceil_div(rows.last - rows.first, ceil_div(rows.last - rows.first, row_block)), tile_rows);
  std::array<Index, row_block> a_rows;
  std::array<Index, row_block> c_rows;
  std::array<Index, depth_block> a_depth;
  std::array<Index, depth_block> b_depth;
  alignas(64) std::array<float, depth_block * widest_panel> staging;
  T* staged = reinterpret_cast<T*>(staging.data());
  // Packing a panel is worthwhile only if several row tiles read it and it is not in packed layout already.
  const bool reads_in_place = p.b.column_stride == 1 && p.b.depth.sizes.size() == 1 &&
                              (row_step <= 3 * tile_rows || p.b.depth.strides[0] == width);

  std::optional<Buffer<T>> left;
  if (aliases_in_cache(p, panels)) left.emplace((round_up(row_step, 32) + line_gap) * (depth_step + line_gap));

  for (Index row = rows.first; row < rows.last; row += row_step) {
    const Index height = std::min(row_step, rows.last - row);
    p.a_rows.fill(row, height, a_rows.data());
    c_grid.fill(row, height, c_rows.data());
    for (Index k = depth.first; k < depth.last; k += depth_step) {
      const Index count = std::min(depth_step, depth.last - k);
      p.a_depth.fill(k, count, a_depth.data());
      if (left)
        stage_left(p, row, std::span(a_rows.data(), static_cast<std::size_t>(height)),
                   std::span(a_depth.data(), static_cast<std::size_t>(count)), left->get());
      if (p.packed_b == nullptr) p.b.depth.fill(k, count, b_depth.data());
      for (Index panel = panels.first; panel < panels.last; ++panel) {
        PanelProduct<T> piece{.rows = height,
                              .columns = std::min(width, p.b.columns - panel * width),
                              .depth = count,
                              .a = left ? left->get() : p.a,
                              .a_rows = a_rows.data(),
                              .a_depth = a_depth.data(),
                              .b = staged,
                              .b_stride = width,
                              .c = c + panel * width,
                              .c_rows = c_rows.data(),
                              .accumulates = p.accumulates || k > depth.first,
                              .upcoming = upcoming_after(p, panels, panel, k, count, full_depth)};
        Finish finish;
        if (p.finish != nullptr && k + count == depth.last) {
          finish = p.finish->from_channel(panel * width);
          piece.finish = &finish;
        }
        if (p.packed_b != nullptr) {
          piece.b = p.packed_b + (panel * full_depth + k) * width;
        } else if (reads_in_place && piece.columns == width) {
          piece.b = p.b.data + b_depth[0] + panel * width;
          piece.b_stride = p.b.depth.strides[0];
        } else {
          p.b.pack_panel(panel, std::span(b_depth.data(), static_cast<std::size_t>(count)), staged);
        }
        multiply_panel(piece);
      }
    }
    if constexpr (std::is_same_v<T, float>) {
      if (p.finish == nullptr || !p.finish->activation.needs_own_pass()) continue;
      const Index columns = std::min(panels.last * width, p.b.columns) - panels.first * width;
      for (Index i = 0; i < height; ++i) {
        T* line = c + c_rows[i] + panels.first * width;
        simd().activate(p.finish->activation, columns, line, line);
      }
    }
  }
}

/// For a small result with a long sum: each thread sums a part, and the parts are added in order.
template <class T>
void multiply_by_depth(const Product<T>& p, Index parts) {
  const Index rows = p.a_rows.count();
  const Index columns = p.b.columns;
  const Buffer<T> partial(parts * rows * columns);
  split(p.a_depth.count(), parts, [&](Index part, Index first, Index last) {
    multiply_block(p, {0, rows}, {0, p.b.panels()}, {first, last}, partial.get() + part * rows * columns,
                   {{rows}, {columns}});
  });
  const std::vector<Index> c_rows = p.c_rows.offsets();
  parallel_for(rows, parts * columns, [&](Index first, Index last) {
    for (Index row = first; row < last; ++row) {
      T* out = p.c + c_rows[row];
      std::copy_n(partial.get() + row * columns, columns, out);
      for (Index part = 1; part < parts; ++part)
        std::transform(out, out + columns, partial.get() + (part * rows + row) * columns, out, std::plus<T>());
    }
  });
}

}  // namespace

void OffsetGrid::append(Index size, Index stride, Index start) {
  origin += start;
  if (!sizes.empty()) {
    const std::size_t last = sizes.size() - 1;
    if (size == 1) return;
    // Axes are merged where possible, since fewer and longer ones are faster to iterate.
    if (sizes[last] == 1 || strides[last] == size * stride) {
      sizes[last] *= size;
      strides[last] = stride;
      return;
    }
  }
  sizes.push_back(size);
  strides.push_back(stride);
}

void OffsetGrid::fill(Index first, Index count, Index* offsets) const {
  const std::size_t inner = sizes.size() - 1;
  std::array<Index, max_rank> coordinates{};
  Index offset = origin;
  for (std::size_t axis = sizes.size(); first > 0 && axis-- > 0; first /= sizes[axis]) {
    coordinates[axis] = first % sizes[axis];
    offset += coordinates[axis] * strides[axis];
  }
  while (count > 0) {
    const Index run = std::min(count, sizes[inner] - coordinates[inner]);
    const Index step = strides[inner];
    for (Index i = 0; i < run; ++i, offset += step) *offsets++ = offset;
    count -= run;
    coordinates[inner] += run;
    for (std::size_t axis = inner; axis > 0 && coordinates[axis] == sizes[axis]; --axis) {
      offset += strides[axis - 1] - sizes[axis] * strides[axis];
      coordinates[axis] = 0;
      ++coordinates[axis - 1];
    }
  }
}

std::vector<Index> OffsetGrid::offsets() const {
  std::vector<Index> all(static_cast<std::size_t>(count()));
  fill(0, std::ssize(all), all.data());
  return all;
}

template <class T>
void RightMatrix<T>::pack_panel(Index panel, std::span<const Index> offsets, T* out) const {
  const Index width = panel_width<T>();
  const Index filled = std::min(width, columns - panel * width);
  const T* first = data + panel * width * column_stride;
  if (filled < width) std::fill_n(out, std::ssize(offsets) * width, T{0});
  if (column_stride == 1 && filled == width) {
    // Pieces of a fixed size are copied inline, where a call to memcpy would cost more than the row.
    constexpr Index piece = 8 / Index{sizeof(T)} * 4;
    for (const Index offset : offsets) {
      __builtin_prefetch(first + offset + 2 * width - 1, 0, 2);  // the next panel's row
      if (width % piece != 0)
        std::copy_n(first + offset, width, out);
      else
        for (Index j = 0; j < width; j += piece) __builtin_memcpy(out + j, first + offset + j, piece * sizeof(T));
      out += width;
    }
    return;
  }
  for (std::size_t k = 0, run = 1; k < offsets.size(); k += run, out += static_cast<Index>(run) * width) {
    if constexpr (std::is_same_v<T, float>) {
      for (run = 1; k + run < offsets.size() && offsets[k + run] == offsets[k + run - 1] + 1;) ++run;
      if (run > 1) {
        simd().transpose(filled, static_cast<Index>(run), first + offsets[k], column_stride, out, width);
        continue;
      }
    }
    for (Index j = 0; j < filled; ++j) out[j] = first[offsets[k] + j * column_stride];
  }
}

template <class T>
void RightMatrix<T>::pack(T* out, Index threads) const {
  const std::vector<Index> offsets = depth.offsets();
  const Index panel_size = depth.count() * panel_width<T>();
  split(panels(), std::min(threads, parts_for(panels(), panel_size)), [&](Index, Index first, Index last) {
    for (Index panel = first; panel < last; ++panel) pack_panel(panel, offsets, out + panel * panel_size);
  });
}

template <class T>
void Product<T>::run(Index threads) const {
  const Index rows = a_rows.count();
  const Index depth = a_depth.count();
  const Index panels = b.panels();
  if (rows == 0 || panels == 0) return;
  if (depth == 0) {
    for (const Index row : c_rows.offsets()) std::fill_n(c + row, accumulates ? 0 : b.columns, T{0});
    return;
  }
  const Index parts =
      std::min(threads, parts_for(rows * panels * depth, std::max<Index>(1, panel_width<T>() / products_per_pass)));
  if (parts > 1 && finish == nullptr && !accumulates && depth >= 4 * parts * std::max({rows, b.columns, depth_block}))
    return multiply_by_depth(*this, parts);

  // Split by rows, each thread reads all of `b`; split by columns, all of `a`.
  const bool by_columns =
      panels >= parts && (rows < 8 * tile_rows * parts || (b.columns > rows && depth > depth_block / 4));
  if (by_columns) {
    split(panels, parts, [&](Index, Index first, Index last) {
      multiply_block(*this, {0, rows}, {first, last}, {0, depth}, c, c_rows);
    });
  } else {
    split(rows, std::min(parts, rows), [&](Index, Index first, Index last) {
      multiply_block(*this, {first, last}, {0, panels}, {0, depth}, c, c_rows);
    });
  }
}

template struct RightMatrix<float>;
template struct RightMatrix<double>;
template struct Product<float>;
template struct Product<double>;

}  // namespace kiln::detail::cpu
