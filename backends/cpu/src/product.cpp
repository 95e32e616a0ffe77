#include "product.hpp"

#include <numeric>

#include "product_blocks.hpp"

namespace kiln::detail::cpu {
namespace {

/// The elements of the largest right matrix that is packed whole for one product.
constexpr Index largest_packed_copy = 1 << 23;
/// The elements of the largest packed right matrix that each thread can read again from its cache.
constexpr Index cached_elements = 1 << 19;
/// The multiply-adds of the smallest task that is worth handing out.
constexpr Index products_per_task = 1 << 18;
/// The multiply-adds that take as long as a pass over one element.
constexpr Index products_per_pass = 16;

/// Narrow panels are deeper than `depth_block`, which saves passes over the result.
constexpr Index deepest_block = 3 * depth_block;
/// The most rows that a panel is packed for just before its use. Its source is then prefetched during the panel before.
constexpr Index tallest_block = 2 * row_block;

/// The pieces on which interleaved products take turns. What they read of a conv's input then stays in the L2 cache.
constexpr Index interleaved_rows = 96;
constexpr Index interleaved_depth = 128;

/// How far ahead to prefetch when copying short pieces of rows, which the processor does not foresee.
constexpr Index rows_ahead = 8;

template <class T>
void prefetch(const T* values, Index count) {
  for (Index i = 0; i < count; i += 64 / Index{sizeof(T)}) __builtin_prefetch(values + i, 0, 2);
}

/// The depth of a block. It does not depend on the rows or on packing, so a packed weight gives the same bits.
Index depth_step_of(Index depth) {
  return Range{0, depth}.step(std::min(deepest_block, depth_block * widest_panel / simd().panel_width));
}

/// The most rows of a block.
template <class T>
Index most_rows(const Product<T>& p) {
  if (p.b.in_bf16) return row_block;
  // Each block would pack all panels again.
  if (p.packed_b == nullptr) return tallest_block;
  // A deeper block has fewer rows, so that it stays in the L2 cache.
  const Index depth = std::max(depth_step_of(p.a_depth.count()), depth_block);
  return row_block * depth_block / depth / tile_rows * tile_rows;
}

/// Whether to copy a 2-D left matrix in blocks of `height` rows. A transposed one has a new cache line for each step
/// along the depth. And short pieces of rows that are a large power of two apart map to a few cache sets, which cannot
/// hold them all.
template <class T>
bool stages_left(const Product<T>& p, Index height, Index panels) {
  constexpr Index cache_way = 64 << 10;
  constexpr Index usable_cache = 6 * cache_way;
  if (panels * panel_width<T>() < 128 || p.a_rows.sizes.size() > 1 || p.a_depth.sizes.size() > 1) return false;
  if (p.a_depth.strides[0] != 1) return p.a_rows.strides[0] == 1;
  const Index period = std::gcd(p.a_rows.strides[0] * Index{sizeof(T)}, cache_way);
  return period > depth_step_of(p.a_depth.count()) * Index{sizeof(T)} && height * period > usable_cache;
}

/// The elements that `stage_left` may write.
Index staged_size(Index height, Index depth) { return round_up(height, tile_rows) * (depth + line_gap); }

/// Copies a block of such a matrix to `out`, and rewrites the offsets in `rows` and `depth` to refer to the copy.
template <class T>
void stage_left(const Product<T>& p, Index row, std::span<Index> rows, std::span<Index> depth, T* out) {
  const T* corner = p.a + p.a_rows.origin + row * p.a_rows.strides[0] + depth[0];
  const Index height = std::ssize(rows);
  const Index count = std::ssize(depth);
  const Index depth_stride = p.a_depth.strides[0];
  if (depth_stride == 1) {
    for (Index i = 0; i < height; ++i) {
      rows[i] = i * (count + line_gap);
      std::copy_n(corner + i * p.a_rows.strides[0], count, out + rows[i]);
    }
    std::iota(depth.begin(), depth.end(), 0);
    return;
  }
  // Each tile of rows becomes one contiguous strip.
  const Index strip = tile_rows * count + line_gap;
  const Index whole = height / tile_rows;
  for (Index i = 0; i < height; ++i) rows[i] = i / tile_rows * strip + i % tile_rows;
  for (Index k = 0; k < count; ++k) {
    depth[k] = k * tile_rows;
    const T* line = corner + k * depth_stride;
    if (k + rows_ahead < count) prefetch(line + rows_ahead * depth_stride, height);
    for (Index tile = 0; tile < whole; ++tile)
      __builtin_memcpy(out + tile * strip + depth[k], line + tile * tile_rows, tile_rows * sizeof(T));
    for (Index i = whole * tile_rows; i < height; ++i) out[rows[i] + depth[k]] = line[i];
  }
}

/// Has `piece` prefetch what the next panel is packed from. `first_row` is the piece's offset in the right matrix.
template <class T>
void prefetch_next_panel(const RightMatrix<T>& b, Index panel, Index first_row, PanelProduct<T>& piece) {
  const Index width = panel_width<T>();
  if (b.depth.sizes.size() > 1 || (panel + 2) * width > b.columns) return;
  const Index row_stride = b.depth.strides[0];
  const T* next = b.data + first_row + (panel + 1) * width * b.column_stride;
  if (b.column_stride == 1 && row_stride > 0) {
    piece.upcoming = {next, static_cast<std::size_t>((piece.depth - 1) * row_stride + width)};
    piece.upcoming_stride = row_stride;
  } else if (row_stride == 1 && b.column_stride == piece.depth) {
    // In a linear layer's weight that is one block deep, a panel's columns are one stretch of memory.
    piece.upcoming = {next, static_cast<std::size_t>(width * piece.depth)};
  }
}

template <class T>
void multiply_block(const Product<T>& p, Range rows, Range panels, Range depth, T* c, const OffsetGrid& c_grid) {
  if constexpr (std::is_same_v<T, float>) {
    if (p.b.in_bf16) return multiply_block_in_bf16(p, rows, panels, depth, c, c_grid);
  }
  const Index width = panel_width<T>();
  const Index full_depth = p.b.depth.count();
  const Index depth_step = depth_step_of(depth.last - depth.first);
  const Index row_step = rows.step(most_rows(p), tile_rows);
  std::array<Index, tallest_block> a_rows;
  std::array<Index, tallest_block> c_rows;
  std::array<Index, deepest_block> a_depth;
  std::array<Index, deepest_block> b_depth;
  alignas(64) std::array<float, depth_block * widest_panel> staging;
  T* staged = reinterpret_cast<T*>(staging.data());
  // Packing a panel is worthwhile only if several row tiles read it and it is not in packed layout already.
  const bool reads_in_place = p.b.column_stride == 1 && p.b.depth.sizes.size() == 1 &&
                              (row_step <= 3 * tile_rows || std::abs(p.b.depth.strides[0]) <= width);

  std::optional<Buffer<T>> left;
  if (stages_left(p, row_step, panels.last - panels.first)) left.emplace(staged_size(row_step, depth_step));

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
        } else if (reads_in_place && piece.columns % simd().lanes == 0) {
          piece.b = p.b.data + b_depth[0] + panel * width;
          piece.b_stride = p.b.depth.strides[0];
        } else {
          p.b.pack_panel(panel, std::span(b_depth.data(), static_cast<std::size_t>(count)), staged);
        }
        if (p.packed_b == nullptr && p.upcoming.empty()) prefetch_next_panel(p.b, panel, b_depth[0], piece);
        multiply_panel(piece);
      }
    }
    if constexpr (std::is_same_v<T, float>) activate_block(p, panels, c, std::span(c_rows).first(height));
  }
}

/// For a small result with a long sum: each thread sums a part, and the parts are added in order.
template <class T>
void multiply_by_depth(const Product<T>& p, Index parts) {
  const Index rows = p.a_rows.count();
  const Index columns = p.b.columns;
  const Buffer<T> partial(parts * rows * columns);
  const Index depth = p.a_depth.count();
  const Index unit = p.b.in_bf16 ? 2 : 1;
  split(ceil_div(depth, unit), parts, [&](Index part, Index first, Index last) {
    multiply_block(p, {0, rows}, {0, p.b.panels()}, {first * unit, std::min(depth, last * unit)},
                   partial.get() + part * rows * columns, {{rows}, {columns}});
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

template <class T>
void multiply_by_rows(const Product<T>& p, Index parts) {
  const Index rows = p.a_rows.count();
  const Index depth = p.a_depth.count();
  const Index unit = row_unit(p);
  const Index tiles = ceil_div(rows, unit);
  const auto multiply_tiles = [&](Index first, Index last) {
    multiply_block(p, {first * unit, std::min(rows, last * unit)}, {0, p.b.panels()}, {0, depth}, p.c, p.c_rows);
  };
  // With `b` packed, a block of rows costs nothing to start, and small blocks stay in the cache.
  if (p.packed_b == nullptr) return share_out(tiles, ceil_div(tiles, parts), parts, multiply_tiles);
  const Index shortest = std::max<Index>(2, ceil_div(products_per_task, tile_rows * depth * p.b.columns));
  share_out_in_runs(tiles, shortest, std::min<Index>(16, most_rows(p) / unit), parts, multiply_tiles);
}

template <class T>
void multiply_by_panels(const Product<T>& p, Index parts, bool is_staged) {
  const Index rows = p.a_rows.count();
  const Index depth = p.a_depth.count();
  const Index panels = p.b.panels();
  const auto multiply_panels = [&](Index first, Index last) {
    multiply_block(p, {0, rows}, {first, last}, {0, depth}, p.c, p.c_rows);
  };
  // Each run would copy the left matrix again.
  if (is_staged) return share_out(panels, ceil_div(panels, parts), parts, multiply_panels);
  share_out_in_runs(panels, ceil_div(products_per_task, rows * depth * panel_width<T>()), panels, parts,
                    multiply_panels);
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
  if constexpr (std::is_same_v<T, float>) {
    if (in_bf16) return pack_panel_in_bf16(*this, panel, offsets, out);
    if (column_stride == 1) return simd().pack_rows(first, offsets, filled, out);
  }
  if (filled < width) std::fill_n(out, std::ssize(offsets) * width, T{0});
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
  const Index rows = depth.count();
  const Index width = panel_width<T>();
  const Index parts = std::min(threads, parts_for(rows * panels(), width));
  if (column_stride != 1) {
    share_out(panels(), ceil_div(panels(), 4 * parts), parts, [&](Index first, Index last) {
      for (Index panel = first; panel < last; ++panel)
        pack_panel(panel, offsets, out + panel * packed_rows(rows) * width);
    });
    return;
  }
  // A few rows at a time go to all panels, so that memory is read in order.
  constexpr Index band = 8;
  share_out(rows, 4 * band, parts, [&](Index first, Index last) {
    for (Index row = first; row < last; row += band) {
      const std::span some(offsets.data() + row, static_cast<std::size_t>(std::min(band, last - row)));
      for (Index panel = 0; panel < panels(); ++panel)
        pack_panel(panel, some, out + (panel * packed_rows(rows) + packed_rows(row)) * width);
    }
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
  if (parts > 1 && finish == nullptr && !accumulates && !sums_in_order &&
      depth >= 4 * parts * std::max({rows, b.columns, depth_block}))
    return multiply_by_depth(*this, parts);

  // Otherwise each block of rows would pack all of `b` again, and so would each of many threads that split the rows.
  const bool has_many_blocks = rows > most_rows(*this) || (rows > row_block && parts > 2);
  if (packed_b == nullptr && has_many_blocks && b.packed_size() <= largest_packed_copy) {
    const Buffer<T> packed(b.packed_size());
    b.pack(packed.get(), threads);
    Product with_panels = *this;
    with_panels.packed_b = packed.get();
    return with_panels.run(threads);
  }

  // Split by rows, each thread reads all of `b`; split by columns, all of `a`.
  const bool is_staged = b.in_bf16 || stages_left(*this, Range{0, rows}.step(most_rows(*this), tile_rows), panels);
  const bool spares_b =
      b.columns > rows && (packed_b == nullptr ? depth > 64 : !is_staged && b.packed_size() > cached_elements);
  if (panels >= parts && (rows < 8 * tile_rows * parts || spares_b))
    multiply_by_panels(*this, parts, is_staged);
  else
    multiply_by_rows(*this, parts);
}

template <class T>
void run_interleaved(const std::vector<Product<T>>& products) {
  const Product<T>& first = products.front();
  const Index rows = first.a_rows.count();
  const Index depth = first.a_depth.count();
  const Index panels = first.b.panels();
  const Index count = std::ssize(products);
  const Index parts = parts_for(count * rows * panels * depth, 1);
  const Index tiles = ceil_div(rows, row_unit(first));
  // Few products are wide enough to fill whole cache lines, and to give each thread a part by themselves.
  constexpr Index fewest = 8;
  if (count < fewest || rows * depth == 0 || (first.packed_b != nullptr ? tiles : count) < parts) {
    for (const Product<T>& product : products) product.run();
  } else if (first.packed_b != nullptr) {
    const Index unit = row_unit(first);
    const Index piece = ceil_div(interleaved_rows, unit);
    share_out(tiles, ceil_div(tiles, round_up(ceil_div(tiles, piece), parts)), parts, [&](Index from, Index to) {
      for (Index tile = from; tile < to; tile += piece) {
        const Range own{tile * unit, std::min(rows, std::min(to, tile + piece) * unit)};
        for (const Product<T>& p : products) multiply_block(p, own, {0, panels}, {0, depth}, p.c, p.c_rows);
      }
    });
  } else {
    split(count, parts, [&](Index, Index from, Index to) {
      std::vector<Product<T>> own(products.begin() + from, products.begin() + to);
      for (Index k = 0; k < depth; k += interleaved_depth) {
        for (Product<T>& p : own) {
          multiply_block(p, {0, rows}, {0, panels}, {k, std::min(depth, k + interleaved_depth)}, p.c, p.c_rows);
          p.accumulates = true;
        }
      }
    });
  }
}

template void run_interleaved(const std::vector<Product<float>>&);
template void run_interleaved(const std::vector<Product<double>>&);
template struct RightMatrix<float>;
template struct RightMatrix<double>;
template struct Product<float>;
template struct Product<double>;

}  // namespace kiln::detail::cpu
