// Included once per target by dispatch.cpp. Products of so few rows that reading the right matrix takes the time.

namespace kiln::detail::cpu::HWY_NAMESPACE {

/// The sums of one dot product that are kept apart, so that the additions do not wait for each other.
constexpr std::size_t dot_chains = 4;
constexpr Index dot_step = Index{dot_chains} * lanes;

/// The products of `a` with two rows. It calls `each_step()` for every `dot_step` elements.
template <class EachStep>
HWY_INLINE HWY_FLATTEN std::array<float, 2> two_dots(Index depth, const float* a, std::array<const float*, 2> rows,
                                                     const EachStep& each_step) {
  Tile<float, 2, dot_chains> sums;
  for_each_in_tile<2, dot_chains>([&](auto i, auto v) { sums[i][v] = splat(0); });
  const auto add_products = [&](std::size_t chain, Index k, Index n) {
    const Vec left = load(a + k, n);
    for_each_in_tile<2, 1>(
        [&](auto i, auto) { sums[i][chain] = hn::MulAdd(left, load(rows[i] + k, n), sums[i][chain]); });
  };
  Index k = 0;
  for (; k + dot_step <= depth; k += dot_step) {
    each_step();
    for_each_in_tile<1, dot_chains>([&](auto, auto v) { add_products(v, k + static_cast<Index>(v) * lanes, lanes); });
  }
  for (; k < depth; k += lanes) add_products(0, k, depth - k);
  const auto total = [](const auto& parts) {
    return hn::ReduceSum(tag, (parts[0] + parts[1]) + (parts[2] + parts[3]));
  };
  return {total(sums[0]), total(sums[1])};
}

/// Reads each half of `b` in order, which is faster than reading several short rows side by side.
///
/// The processor reads ahead only while it misses its cache, which just the first row of `a` does. With `Prefetches`,
/// the rows of `a` share the fetching of a later row of `b`, so that memory is read all the time.
template <bool Prefetches>
HWY_INLINE void dots_by_halves(const DotProducts p) {
  constexpr std::size_t step_bytes = dot_step * sizeof(float);
  constexpr Index rows_ahead = 2;
  const Index half = p.columns / 2;
  const auto row_bytes = static_cast<std::uintptr_t>(p.b_stride) * sizeof(float);
  // With two rows or more, that is at most half a step.
  const std::size_t bytes_fetched_per_step = (step_bytes + p.rows - 1) / p.rows;
  for (Index j = 0; j + half < p.columns; ++j) {
    const std::array rows{p.b + j * p.b_stride, p.b + (j + half) * p.b_stride};
    std::uintptr_t ahead = reinterpret_cast<std::uintptr_t>(rows[0]) + rows_ahead * row_bytes;
    const auto prefetch = [&] {
      if constexpr (Prefetches) {
        HWY_UNROLL(2)
        for (std::size_t line = 0; line < step_bytes / 2; line += cache_line) {
          prefetch_address(ahead + line);
          prefetch_address(ahead + line + half * row_bytes);
        }
        ahead += bytes_fetched_per_step;
      }
    };
    for (Index i = 0; i < p.rows; ++i) {
      const auto [first, second] = two_dots(p.depth, p.a + i * p.a_stride, rows, prefetch);
      p.c[i * p.c_stride + j] = first;
      p.c[i * p.c_stride + j + half] = second;
    }
  }
}

void dot_products(const DotProducts& p) {
  if (p.rows > 1)
    dots_by_halves<true>(p);
  else if (p.rows == 1)
    dots_by_halves<false>(p);
}

}  // namespace kiln::detail::cpu::HWY_NAMESPACE
