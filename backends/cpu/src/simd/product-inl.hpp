// Included once per target by dispatch.cpp. The loop that does nearly all the arithmetic of convs and matrix products.

namespace kiln::detail::cpu::HWY_NAMESPACE {

/// The width of a panel. A tile's sums, a row of the panel and a value of the left matrix must fit in the registers.
constexpr std::size_t panel_vectors = HWY_TARGET <= HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;

template <class T, std::size_t Rows, std::size_t Vectors>
using Tile = std::array<std::array<hn::Vec<hn::ScalableTag<T>>, Vectors>, Rows>;

/// Calls `visit(i, v)` for each vector of a tile. Both are constants, so the tile stays in registers.
template <std::size_t Rows, std::size_t Vectors, class Visit>
HWY_INLINE HWY_FLATTEN void for_each_in_tile(const Visit& visit) {
  HWY_UNROLL(6)
  for (std::size_t i = 0; i < Rows; ++i) {
    HWY_UNROLL(4)
    for (std::size_t v = 0; v < Vectors; ++v) visit(i, v);
  }
}

/// Writes rows of sums to `p.c`. `read(pointer, v)` and `write(values, pointer, v)` access vector `v` of a row.
template <class T, std::size_t Rows, std::size_t Vectors, class Read, class Write>
HWY_INLINE void write_tile(const PanelProduct<T>& p, Index first_row, Tile<T, Rows, Vectors>& sums, const Read& read,
                           const Write& write) {
  const auto each = [](const auto& visit) { for_each_in_tile<Rows, Vectors>(visit); };
  const Index* const offsets = p.c_rows + first_row;
  T* const c = p.c;
  if (p.accumulates) each([&](auto i, auto v) { sums[i][v] = sums[i][v] + read(c + offsets[i], v); });
  if constexpr (std::is_same_v<T, float>) {
    if (const Finish* f = p.finish) {
      if (f->scale != nullptr)
        each([&](auto i, auto v) { sums[i][v] = hn::MulAdd(sums[i][v], read(f->scale, v), read(f->shift, v)); });
      if (f->residual != nullptr)
        each([&](auto i, auto v) { sums[i][v] = sums[i][v] + read(f->residual + offsets[i], v); });
      if (f->activation.is_clamp())
        each([&](auto i, auto v) { sums[i][v] = clamp(sums[i][v], f->activation.low, f->activation.high); });
    }
  }
  each([&](auto i, auto v) { write(sums[i][v], c + offsets[i], v); });
}

/// For a panel whose last vector is not full. Out of line, since few products have one.
template <class T, std::size_t Vectors>
HWY_NOINLINE void write_partial_rows(const PanelProduct<T>& p, Index first_row, Index rows, const T* sums) {
  const hn::ScalableTag<T> d;
  constexpr std::size_t width = hn::MaxLanes(d);
  const auto count = [&](std::size_t v) { return static_cast<std::size_t>(p.columns) - v * width; };
  for (Index i = 0; i < rows; ++i) {
    Tile<T, 1, Vectors> row;
    for (auto& vector : row[0]) vector = hn::LoadU(d, std::exchange(sums, sums + width));
    write_tile<T, 1, Vectors>(
        p, first_row + i, row, [&](const T* from, std::size_t v) { return hn::LoadN(d, from + v * width, count(v)); },
        [&](auto values, T* to, std::size_t v) { hn::StoreN(values, d, to + v * width, count(v)); });
  }
}

/// Keeps the compiler from reordering the multiply-adds around this point, which makes it run out of registers.
template <class V>
HWY_INLINE void pin([[maybe_unused]] const V& a) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE2
  asm volatile("" : : "v"(a.raw));
#endif
}

/// The steps along the depth that share one prefetch.
constexpr Index depth_unroll = 4;

constexpr std::size_t cache_line = 64;
constexpr std::size_t panel_row_bytes = std::max(cache_line, panel_vectors * lanes * sizeof(float));

/// The address may lie past the end of an array, which a pointer must not.
HWY_INLINE void prefetch_address(std::uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);  // NOLINT(performance-no-int-to-ptr)
}

/// Spreads the prefetches of some memory evenly over a product, so that they never queue up.
class Prefetcher {
 public:
  template <class T>
  HWY_INLINE explicit Prefetcher(const PanelProduct<T>& p)
      : next_(reinterpret_cast<std::uintptr_t>(p.upcoming.empty() ? p.b : p.upcoming.data())),
        end_(next_ + p.upcoming.size_bytes()),
        step_(static_cast<std::size_t>(p.upcoming_stride) * sizeof(T)) {
    const auto chances = static_cast<std::size_t>((p.rows + tile_rows - 1) / tile_rows * (p.depth / depth_unroll) + 1);
    if (step_ == 0 && end_ != next_) step_ = std::min(panel_row_bytes, p.upcoming.size_bytes() / chances + 1);
  }

  HWY_INLINE void stop_if_done() { step_ = next_ < end_ ? step_ : 0; }
  HWY_INLINE void advance() {
    HWY_UNROLL(4)
    for (std::size_t line = 0; line < panel_row_bytes; line += cache_line) prefetch_address(next_ + line);
    next_ += step_;
  }

 private:
  std::uintptr_t next_;
  std::uintptr_t end_;
  std::uintptr_t step_;
};

/// Lanes that hold one number each. bf16-inl.hpp has the other kind.
struct SingleLanes {
  template <class V>
  static HWY_INLINE V multiply_add(V a, V b, V sums) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    // GCC also picks the forms that overwrite a factor. The sums then wander through the registers, and some spill.
    if constexpr (std::is_same_v<hn::TFromV<V>, float>)
      asm("vfmadd231ps %2, %1, %0" : "+v"(sums.raw) : "v"(a.raw), "v"(b.raw));
    else
      asm("vfmadd231pd %2, %1, %0" : "+v"(sums.raw) : "v"(a.raw), "v"(b.raw));
    return sums;
#else
    return hn::MulAdd(a, b, sums);
#endif
  }
};

/// `Rows` by `Vectors` accumulators stay in registers over the whole depth.
template <class T, class Lanes, std::size_t Rows, std::size_t Vectors>
HWY_INLINE HWY_FLATTEN void product_tile(const PanelProduct<T>& p, Index first_row, Prefetcher& prefetcher) {
  const hn::ScalableTag<T> d;
  constexpr std::size_t width = hn::MaxLanes(d);
  std::array<const T*, Rows> rows;
  Tile<T, Rows, Vectors> sums;
  const Index* const c_rows = p.c_rows + first_row;
  const float* const residual = p.finish != nullptr ? p.finish->residual : nullptr;
  for_each_in_tile<Rows, Vectors>([&](auto i, auto v) {
    rows[i] = p.a + (p.a_rows + first_row)[i];
    sums[i][v] = hn::Zero(d);
    if (v * width * sizeof(T) % cache_line == 0) prefetch_for_writing(p.c + c_rows[i] + v * width);
  });
  if (residual != nullptr) {
    for_each_in_tile<Rows, Vectors>([&](auto i, auto v) {
      if (v * width * sizeof(T) % cache_line == 0) __builtin_prefetch(residual + c_rows[i] + v * width);
    });
  }
  const T* b = p.b;
  const Index b_stride = p.b_stride;
  const auto add_products = [&](Index offset) {
    Tile<T, 1, Vectors> right;
    for_each_in_tile<1, Vectors>([&](auto, auto v) { right[0][v] = hn::LoadU(d, b + v * width); });
    HWY_UNROLL(6)
    for (std::size_t i = 0; i < Rows; ++i) {
      const auto left = hn::Set(d, rows[i][offset]);
      for_each_in_tile<1, Vectors>(
          [&](auto, auto v) { sums[i][v] = Lanes::multiply_add(left, right[0][v], sums[i][v]); });
      for_each_in_tile<1, Vectors>([&](auto, auto v) { pin(sums[i][v]); });
    }
    b += b_stride;
  };
  prefetcher.stop_if_done();
  const Index* offset = p.a_depth;
  for (const Index* end = offset + p.depth / depth_unroll * depth_unroll; offset != end; offset += depth_unroll) {
    prefetcher.advance();
    HWY_UNROLL(4)
    for (Index k = 0; k < depth_unroll; ++k) add_products(offset[k]);
  }
  HWY_UNROLL(1)
  for (const Index* end = p.a_depth + p.depth; offset != end; ++offset) add_products(*offset);

  if (HWY_LIKELY(p.columns == Vectors * width)) {
    return write_tile<T, Rows, Vectors>(
        p, first_row, sums, [&](const T* from, std::size_t v) { return hn::LoadU(d, from + v * width); },
        [&](auto values, T* to, std::size_t v) { hn::StoreU(values, d, to + v * width); });
  }
  // Groups of four channels, as in ResNeXt, fill half of AVX2's vector, whose masked stores are slow.
  if constexpr (HWY_TARGET == HWY_AVX2 && Vectors == 1 && std::is_same_v<T, float>) {
    const hn::Half<hn::ScalableTag<T>> half;
    if (p.columns == width / 2) {
      return write_tile<T, Rows, Vectors>(
          p, first_row, sums,
          [&](const T* from, std::size_t) { return hn::ZeroExtendVector(d, hn::LoadU(half, from)); },
          [&](auto values, T* to, std::size_t) { hn::StoreU(hn::LowerHalf(half, values), half, to); });
    }
  }
  std::array<T, Rows * Vectors * width> spilled;
  for_each_in_tile<Rows, Vectors>(
      [&](auto i, auto v) { hn::StoreU(sums[i][v], d, &spilled[(i * Vectors + v) * width]); });
  write_partial_rows<T, Vectors>(p, first_row, Rows, spilled.data());
}

template <class T, class Lanes, std::size_t Vectors>
void product_rows(const PanelProduct<T>& p) {
  Prefetcher prefetcher(p);
  Index row = 0;
  // Two rows are too few to hide a multiply-add's latency, so the last eight rows run as 4 + 4, not 6 + 2.
  for (; p.rows - row >= tile_rows && p.rows - row != 8; row += tile_rows)
    product_tile<T, Lanes, tile_rows, Vectors>(p, row, prefetcher);
  for (; p.rows - row >= 4; row += 4) product_tile<T, Lanes, 4, Vectors>(p, row, prefetcher);
  if (p.rows - row == 3) product_tile<T, Lanes, 3, Vectors>(p, row, prefetcher);
  if (p.rows - row == 2) product_tile<T, Lanes, 2, Vectors>(p, row, prefetcher);
  if (p.rows - row == 1) product_tile<T, Lanes, 1, Vectors>(p, row, prefetcher);
}

/// Uses no more vectors than the columns need.
template <class T, class Lanes = SingleLanes, std::size_t Vectors = panel_vectors>
void product(const PanelProduct<T>& p) {
  if constexpr (Vectors > 1) {
    if (std::cmp_less_equal(p.columns, (Vectors - 1) * hn::MaxLanes(hn::ScalableTag<T>())))
      return product<T, Lanes, Vectors - 1>(p);
  }
  product_rows<T, Lanes, Vectors>(p);
}

void pack_rows(const float* from, std::span<const Index> offsets, Index columns, float* to) {
  constexpr Index width = Index{panel_vectors} * lanes;
  for (const Index offset : offsets) {
    HWY_UNROLL(4)
    for (Index j = 0; j < width; j += lanes) {
      if (columns == width) __builtin_prefetch(from + offset + width + j, 0, 2);  // the next panel's row
      store(j < columns ? load(from + offset + j, columns - j) : splat(0), to + j);
    }
    to += width;
  }
}

}  // namespace kiln::detail::cpu::HWY_NAMESPACE
