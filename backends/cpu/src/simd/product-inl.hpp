// Included once per target by dispatch.cpp. The loop that does nearly all the arithmetic of convs and matrix products.

namespace kiln::detail::cpu::HWY_NAMESPACE {

/// `Rows` by `Vectors` accumulators stay in registers over the whole depth. A 6 by 2 tile suits AVX2's 16 registers.
template <class T, std::size_t Rows, std::size_t Vectors>
HWY_INLINE void product_tile(const PanelProduct<T>& p, Index first_row) {
  const hn::ScalableTag<T> d;
  constexpr auto width = static_cast<Index>(hn::MaxLanes(d));
  std::array<const T*, Rows> rows;
  std::array<std::array<hn::Vec<decltype(d)>, Vectors>, Rows> sums;
  HWY_UNROLL(6)
  for (std::size_t i = 0; i < Rows; ++i) {
    rows[i] = p.a + (p.a_rows + first_row)[i];
    __builtin_prefetch(p.c + (p.c_rows + first_row)[i], 1);
    sums[i][0] = sums[i][Vectors - 1] = hn::Zero(d);
  }
  const T* b = p.b;
  HWY_UNROLL(2)
  for (const Index *offset = p.a_depth, *end = offset + p.depth; offset != end; ++offset, b += p.b_stride) {
    const auto left = hn::LoadU(d, b);
    const auto right = hn::LoadU(d, b + (Vectors - 1) * width);
    HWY_UNROLL(6)
    for (std::size_t i = 0; i < Rows; ++i) {
      const auto a = hn::Set(d, rows[i][*offset]);
      sums[i][0] = hn::MulAdd(a, left, sums[i][0]);
      if constexpr (Vectors == 2) sums[i][1] = hn::MulAdd(a, right, sums[i][1]);
    }
  }
  const bool accumulates = p.accumulates;
  const Index last_count = p.columns - static_cast<Index>(Vectors - 1) * width;
  T* const c = p.c;
  const Index* const c_rows = p.c_rows + first_row;
  HWY_UNROLL(6)
  for (std::size_t i = 0; i < Rows; ++i) {
    HWY_UNROLL(2)
    for (std::size_t v = 0; v < Vectors; ++v) {
      T* out = c + c_rows[i] + v * width;
      const auto count = static_cast<std::size_t>(last_count);
      if (v + 1 < Vectors || HWY_LIKELY(last_count == width))
        hn::StoreU(accumulates ? sums[i][v] + hn::LoadU(d, out) : sums[i][v], d, out);
      else
        hn::StoreN(accumulates ? sums[i][v] + hn::LoadN(d, out, count) : sums[i][v], d, out, count);
    }
  }
}

template <class T, std::size_t Vectors>
void product_rows(const PanelProduct<T> p) {
  Index row = 0;
  // Two rows are too few to hide a multiply-add's latency, so the last eight rows run as 4 + 4, not 6 + 2.
  for (; p.rows - row >= tile_rows && p.rows - row != 8; row += tile_rows) product_tile<T, tile_rows, Vectors>(p, row);
  for (; p.rows - row >= 4; row += 4) product_tile<T, 4, Vectors>(p, row);
  if (p.rows - row == 3) product_tile<T, 3, Vectors>(p, row);
  if (p.rows - row == 2) product_tile<T, 2, Vectors>(p, row);
  if (p.rows - row == 1) product_tile<T, 1, Vectors>(p, row);
}

template <class T>
void product(const PanelProduct<T>& p) {
  if (std::cmp_greater(p.columns, hn::MaxLanes(hn::ScalableTag<T>())))
    product_rows<T, 2>(p);
  else
    product_rows<T, 1>(p);
}

template <std::size_t Rows>
HWY_INLINE void dot_tile(Index depth, const float* a, const float* b, Index b_stride, float* c) {
  std::array<Vec, Rows> sums;
  sums.fill(splat(0));
  for_each_vector(depth, [&](Index k, Index n) {
    const Vec left = load(a + k, n);
    HWY_UNROLL(8)
    for (std::size_t j = 0; j < Rows; ++j)
      sums[j] = hn::MulAdd(left, load(b + static_cast<Index>(j) * b_stride + k, n), sums[j]);
  });
  HWY_UNROLL(8)
  for (std::size_t j = 0; j < Rows; ++j) c[j] = hn::ReduceSum(tag, sums[j]);
}

void dot_products(Index count, Index depth, const float* a, const float* b, Index b_stride, float* c) {
  Index j = 0;
  for (; j + dots_at_once <= count; j += dots_at_once)
    dot_tile<dots_at_once>(depth, a, b + j * b_stride, b_stride, c + j);
  for (; j < count; ++j) dot_tile<1>(depth, a, b + j * b_stride, b_stride, c + j);
}

}  // namespace kiln::detail::cpu::HWY_NAMESPACE
