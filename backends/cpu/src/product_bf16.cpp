// The processor multiplies pairs of bf16 that are neighbours along the depth. A pair takes the place of one float, so
// once both matrices are copied to pairs, this is the f32 product at half the depth.

#include "arithmetic.hpp"
#include "product_blocks.hpp"

namespace kiln::detail::cpu {
namespace {

constexpr Index vector_of_pairs = 16;
constexpr Index pair_depth_block = 2 * depth_block;

/// Cuts `offsets` into runs of at most `longest` consecutive ones. Each run's `to` is its position in `offsets`.
std::span<Run> runs_of(std::span<const Index> offsets, Index longest, Run* runs) {
  std::size_t count = 0;
  for (Index i = 0; i < std::ssize(offsets); i += runs[count++].count) {
    runs[count] = {.from = offsets[i], .count = 1, .to = i};
    for (Index& n = runs[count].count; n < longest && i + n < std::ssize(offsets) && offsets[i + n] == offsets[i] + n;)
      ++n;
  }
  return {runs, count};
}

Index contiguous_run(const OffsetGrid& grid) {
  const std::size_t last = grid.sizes.size() - 1;
  return grid.strides[last] == 1 ? grid.sizes[last] : 1;
}

/// A block of the left matrix in pairs, copied along whichever axis is contiguous.
class PairedBlock {
 public:
  PairedBlock(const Product<float>& p, Index height, Index depth)
      : is_transposed_(contiguous_run(p.a_rows) >= vector_of_pairs / 2 &&
                       contiguous_run(p.a_depth) < vector_of_pairs / 2),
        pairs_(ceil_div(depth, 2)),
        memory_(has_strips() ? most_strips(height) * strip_size(pairs_) : round_up(height, amx_side) * row_size()) {
    for (Index k = 0; k < pairs_; ++k) depth_offsets_[k] = has_strips() ? k * vector_of_pairs : k;
  }

  /// Copies the elements at `rows` and `depth`.
  void fill(const float* a, std::span<const Index> rows, std::span<const Index> depth) {
    std::array<Run, pair_depth_block> memory;
    if (has_strips()) return fill_strips(a, runs_of(rows, vector_of_pairs, memory.data()), depth);
    if (is_transposed_)
      transpose_to_rows(a, runs_of(rows, vector_of_pairs, memory.data()), depth);
    else
      simd().round_runs(a, rows, runs_of(depth, pair_depth_block, memory.data()), row_size(), memory_.get());
    const Index pairs = ceil_div(std::ssize(depth), 2);
    for (Index i = 0; i < std::ssize(rows); ++i) {
      row_offsets_[i] = i * row_size();
      if (on_amx_ && pairs % amx_side != 0) std::fill_n(memory_.get() + i * row_size() + pairs, amx_side, 0.0F);
    }
  }

  /// Runs `product` with this block as its left matrix.
  void multiply(PanelProduct<float> product) const {
    product.a = memory_.get();
    product.a_rows = row_offsets_.data();
    product.a_depth = depth_offsets_.data();
    on_amx_ ? simd().product_amx(product, row_size()) : simd().product_bf16(product);
  }

 private:
  /// Vectors can read a transposed matrix in strips of rows, with one vector for each pair. AMX needs plain rows.
  bool has_strips() const { return is_transposed_ && !on_amx_; }
  Index row_size() const { return round_up(pairs_, 2 * vector_of_pairs) + line_gap; }
  static constexpr Index strip_size(Index pairs) { return (pairs | 1) * vector_of_pairs; }
  /// A strip is at least half full, but for the first and the last.
  static constexpr Index most_strips(Index height) { return 2 * height / vector_of_pairs + 3; }

  void fill_strips(const float* a, std::span<Run> strips, std::span<const Index> depth) {
    for (Index strip = 0; strip < std::ssize(strips); ++strip) {
      const Index row = std::exchange(strips[strip].to, strip * strip_size(pairs_));
      for (Index i = 0; i < strips[strip].count; ++i) row_offsets_[row + i] = strips[strip].to + i;
    }
    simd().pair_lines(a, depth, strips, vector_of_pairs, memory_.get());
  }

  /// Goes through short strips, which stay in the L1 cache.
  void transpose_to_rows(const float* a, std::span<Run> strips, std::span<const Index> depth) {
    constexpr Index size = strip_size(amx_side);
    alignas(64) std::array<float, most_strips(row_block) * size> paired;
    for (Index strip = 0; strip < std::ssize(strips); ++strip) strips[strip].to = strip * size;
    for (Index k = 0; k < std::ssize(depth); k += 2 * amx_side) {
      const auto lines = depth.subspan(k, std::min(2 * amx_side, std::ssize(depth) - k));
      simd().pair_lines(a, lines, strips, vector_of_pairs, paired.data());
      float* rows = memory_.get() + k / 2;
      for (const Run& strip : strips) {
        simd().transpose(ceil_div(std::ssize(lines), 2), strip.count, &paired[strip.to], vector_of_pairs, rows,
                         row_size());
        rows += strip.count * row_size();
      }
    }
  }

  bool on_amx_ = uses_amx();
  bool is_transposed_;
  Index pairs_;
  Buffer<float> memory_;
  std::array<Index, row_block> row_offsets_;
  std::array<Index, depth_block> depth_offsets_;
};

}  // namespace

void pack_panel_in_bf16(const RightMatrix<float>& b, Index panel, std::span<const Index> offsets, float* out) {
  const Index width = panel_width<float>();
  const Index filled = std::min(width, b.columns - panel * width);
  const float* first = b.data + panel * width * b.column_stride;
  if (b.column_stride == 1) {
    std::array<Run, widest_panel / vector_of_pairs> vectors;
    for (Index j = 0; j < width; j += vector_of_pairs)
      vectors[j / vector_of_pairs] = {std::min(j, filled), std::clamp<Index>(filled - j, 0, vector_of_pairs), j};
    return simd().pair_lines(first, offsets, vectors, width, out);
  }
  // A few columns at a time are rounded along the depth, and then transposed.
  constexpr Index stride = depth_block + line_gap;
  alignas(64) std::array<float, vector_of_pairs * stride> rounded;
  std::array<Run, pair_depth_block> memory;
  std::array<Index, vector_of_pairs> columns;
  if (filled < width) std::fill_n(out, b.packed_rows(std::ssize(offsets)) * width, 0.0F);
  for (Index k = 0; k < std::ssize(offsets); k += pair_depth_block) {
    const auto some = offsets.subspan(k, std::min(pair_depth_block, std::ssize(offsets) - k));
    const std::span<const Run> runs = runs_of(some, pair_depth_block, memory.data());
    for (Index j = 0; j < filled; j += vector_of_pairs) {
      const Index count = std::min(vector_of_pairs, filled - j);
      for (Index i = 0; i < count; ++i) columns[i] = (j + i) * b.column_stride;
      simd().round_runs(first, std::span(columns).first(count), runs, stride, rounded.data());
      simd().transpose(count, b.packed_rows(std::ssize(some)), rounded.data(), stride, out + k / 2 * width + j, width);
    }
  }
}

void multiply_block_in_bf16(const Product<float>& p, Range rows, Range panels, Range depth, float* c,
                            const OffsetGrid& c_grid) {
  const Index width = panel_width<float>();
  const Index all_pairs = p.b.packed_rows(p.b.depth.count());
  const Index depth_step = depth.step(pair_depth_block, uses_amx() ? 2 * amx_side : 2);
  const Index row_step = rows.step(row_block / row_unit(p) * row_unit(p), row_unit(p));
  std::array<Index, row_block> a_rows;
  std::array<Index, row_block> c_rows;
  std::array<Index, pair_depth_block> a_depth;
  std::array<Index, pair_depth_block> b_depth;
  alignas(64) std::array<float, depth_block * widest_panel> staged;
  PairedBlock left(p, row_step, depth_step);
  if (uses_amx()) simd().claim_amx();
  for (Index row = rows.first; row < rows.last; row += row_step) {
    const Index height = std::min(row_step, rows.last - row);
    p.a_rows.fill(row, height, a_rows.data());
    c_grid.fill(row, height, c_rows.data());
    for (Index k = depth.first; k < depth.last; k += depth_step) {
      const Index count = std::min(depth_step, depth.last - k);
      const Index pairs = p.b.packed_rows(count);
      p.a_depth.fill(k, count, a_depth.data());
      left.fill(p.a, std::span(a_rows).first(height), std::span(a_depth).first(count));
      if (p.packed_b == nullptr) p.b.depth.fill(k, count, b_depth.data());
      for (Index panel = panels.first; panel < panels.last; ++panel) {
        if (p.packed_b == nullptr) p.b.pack_panel(panel, std::span(b_depth).first(count), staged.data());
        const Finish finish = p.finish != nullptr ? p.finish->from_channel(panel * width) : Finish();
        left.multiply({.rows = height,
                       .columns = std::min(width, p.b.columns - panel * width),
                       .depth = pairs,
                       .b = p.packed_b != nullptr ? p.packed_b + (panel * all_pairs + k / 2) * width : staged.data(),
                       .b_stride = width,
                       .c = c + panel * width,
                       .c_rows = c_rows.data(),
                       .accumulates = p.accumulates || k > depth.first,
                       .finish = p.finish != nullptr && k + count == depth.last ? &finish : nullptr,
                       .upcoming = upcoming_after(p, panels, panel, k / 2, pairs, all_pairs)});
      }
    }
    activate_block(p, panels, c, std::span(c_rows).first(height));
  }
  if (uses_amx()) simd().release_amx();
}

}  // namespace kiln::detail::cpu
