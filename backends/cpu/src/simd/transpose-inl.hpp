// Included once per target by dispatch.cpp. Transposes a matrix.

namespace kiln::detail::cpu::HWY_NAMESPACE {

HWY_INLINE void transpose_4x4(const float* from, Index from_stride, float* to, Index to_stride) {
#if HWY_TARGET != HWY_SCALAR
  const hn::Full128<float> four;
  const auto line = [&](Index i) { return hn::LoadU(four, from + i * from_stride); };
  const std::array mixed{hn::InterleaveLower(four, line(0), line(2)), hn::InterleaveLower(four, line(1), line(3)),
                         hn::InterleaveUpper(four, line(0), line(2)), hn::InterleaveUpper(four, line(1), line(3))};
  hn::StoreU(hn::InterleaveLower(four, mixed[0], mixed[1]), four, to);
  hn::StoreU(hn::InterleaveUpper(four, mixed[0], mixed[1]), four, to + to_stride);
  hn::StoreU(hn::InterleaveLower(four, mixed[2], mixed[3]), four, to + 2 * to_stride);
  hn::StoreU(hn::InterleaveUpper(four, mixed[2], mixed[3]), four, to + 3 * to_stride);
#else
  for (Index i = 0; i < 16; ++i) to[i % 4 * to_stride + i / 4] = from[i / 4 * from_stride + i % 4];
#endif
}

void transpose_any(Index rows, Index columns, const float* from, Index from_stride, float* to, Index to_stride) {
  for (Index row = 0; row < rows; row += 4) {
    Index column = 0;
    for (; row + 4 <= rows && column + 4 <= columns; column += 4)
      transpose_4x4(from + row * from_stride + column, from_stride, to + column * to_stride + row, to_stride);
    for (; column < columns; ++column) {
      for (Index i = row; i < std::min(rows, row + 4); ++i) to[column * to_stride + i] = from[i * from_stride + column];
    }
  }
}

/// A square of whole vectors. Each round interleaves the upper half of the rows with the lower half.
HWY_INLINE void transpose_vectors(const float* from, Index from_stride, float* to, Index to_stride) {
  std::array<Vec, lanes> rows;
  HWY_UNROLL(16)
  for (Index i = 0; i < lanes; ++i) rows[i] = load(from + i * from_stride);
#if HWY_TARGET != HWY_SCALAR
  HWY_UNROLL(4)
  for (Index round = 1; round < lanes; round *= 2) {
    const std::array<Vec, lanes> before = rows;
    HWY_UNROLL(8)
    for (Index i = 0; i < lanes / 2; ++i) {
      rows[2 * i] = hn::InterleaveWholeLower(tag, before[i], before[i + lanes / 2]);
      rows[2 * i + 1] = hn::InterleaveWholeUpper(tag, before[i], before[i + lanes / 2]);
    }
  }
#endif
  HWY_UNROLL(16)
  for (Index i = 0; i < lanes; ++i) store(rows[i], to + i * to_stride);
}

/// A square of whole cache lines, each of which is visited once, however few cache sets the strides allow.
HWY_INLINE void transpose_16x16(const float* from, Index from_stride, float* to, Index to_stride) {
  constexpr Index side = 16;
  if constexpr (lanes == side) return transpose_vectors(from, from_stride, to, to_stride);
  alignas(64) std::array<float, side * side> square;
  for (Index i = 0; i < side; i += 4) {
    HWY_UNROLL(4)
    for (Index j = 0; j < side; j += 4)
      transpose_4x4(from + i * from_stride + j, from_stride, &square[j * side + i], side);
  }
  for (Index j = 0; j < side; ++j) {
    for (Index i = 0; i < side; i += lanes) store(load(&square[j * side + i]), to + j * to_stride + i);
  }
}

/// A picture's three planes become its pixels.
void interleave_planes(Index pixels, const float* from, Index from_stride, float* to) {
  Index i = 0;
  for (; i + lanes <= pixels; i += lanes) {
    hn::StoreInterleaved3(load(from + i), load(from + from_stride + i), load(from + 2 * from_stride + i), tag,
                          to + 3 * i);
  }
  transpose_any(3, pixels - i, from + i, from_stride, to + 3 * i, 3);
}

void transpose(Index rows, Index columns, const float* from, Index from_stride, float* to, Index to_stride) {
  if (rows == 3 && to_stride == 3) return interleave_planes(columns, from, from_stride, to);
  constexpr Index side = 16;
  const Index whole_rows = rows / side * side;
  const Index whole_columns = columns / side * side;
  for (Index row = 0; row < whole_rows; row += side) {
    for (Index column = 0; column < whole_columns; column += side) {
      const float* corner = from + row * from_stride + column;
      for (Index i = 0; i < side && column + 2 * side < columns; ++i) {
        __builtin_prefetch(corner + i * from_stride + 2 * side, 0, 2);
        __builtin_prefetch(to + (column + side + i) * to_stride + row, 1, 2);
      }
      transpose_16x16(corner, from_stride, to + column * to_stride + row, to_stride);
    }
  }
  if (whole_columns < columns)
    transpose_any(whole_rows, columns - whole_columns, from + whole_columns, from_stride,
                  to + whole_columns * to_stride, to_stride);
  if (whole_rows < rows)
    transpose_any(rows - whole_rows, columns, from + whole_rows * from_stride, from_stride, to + whole_rows, to_stride);
}

}  // namespace kiln::detail::cpu::HWY_NAMESPACE
