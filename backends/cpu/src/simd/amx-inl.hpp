// Included once per target by dispatch.cpp. The bf16 panel product on AMX, the matrix unit of Intel's Xeons. It has
// eight registers of 16 by 16 floats or pairs: 0 to 3 hold sums here, 4 and 5 the left matrix, and 6 and 7 the right
// one.

namespace kiln::detail::cpu::HWY_NAMESPACE {

#if HWY_ARCH_X86_64 && HWY_TARGET <= HWY_AVX3

void claim_amx() {
  struct alignas(64) Configuration {
    std::array<std::uint8_t, 16> palette{1};
    std::array<std::uint16_t, 16> row_bytes{64, 64, 64, 64, 64, 64, 64, 64};
    std::array<std::uint8_t, 16> rows{16, 16, 16, 16, 16, 16, 16, 16};
  };
  static constexpr Configuration whole_registers;
  asm volatile("ldtilecfg %0" : : "m"(whole_registers));
}

void release_amx() { asm volatile("tilerelease"); }

template <int Register>
HWY_INLINE void load_matrix(const float* from, Index stride) {
  asm volatile("tileloadd (%0,%1,4), %%tmm%c2" : : "r"(from), "r"(stride), "i"(Register) : "memory");
}

template <int Register>
HWY_INLINE void store_matrix(float* to, Index stride) {  // NOLINT(readability-non-const-parameter)
  asm volatile("tilestored %%tmm%c2, (%0,%1,4)" : : "r"(to), "r"(stride), "i"(Register) : "memory");
}

template <int Row, int Column>
HWY_INLINE void add_matrix_product() {
  asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(2 * Row + Column), "i"(4 + Row), "i"(6 + Column));
}

/// A block of sums on its way to `c`. The vector units write it while the matrix unit computes the next one.
struct FinishedSums {
  alignas(64) std::array<float, amx_block * amx_block> values;
  Index first_row = 0;
  Index column = 0;
  Index rows = 0;
  Index written = 0;

  HWY_INLINE void write(const PanelProduct<float>& p, Index count) {
    const Index end = std::min(rows, written + count);
    const auto write_with = [&](const auto& width) {
      for (Index i = written; i < end; ++i) {
        Tile<float, 1, 2> row{{{load(&values[i * amx_block]), load(&values[i * amx_block + lanes])}}};
        write_tile<float, 1, 2>(
            p, first_row + i, row,
            [&](const float* from, Index v) { return load(from + column + v * lanes, width(v)); },
            [&](Vec sums, float* to, Index v) { store(sums, to + column + v * lanes, width(v)); });
      }
    };
    if (HWY_LIKELY(column + amx_block <= p.columns))
      write_with([](Index) { return lanes; });
    else
      write_with([&](Index v) { return std::max<Index>(0, p.columns - column - v * lanes); });
    written = end;
  }
};

HWY_FLATTEN void product_amx(const PanelProduct<float>& product, Index a_stride) {
  const PanelProduct<float> p = product;  // which the compiler then need not read again after each instruction
  const Index steps = (p.depth + amx_side - 1) / amx_side;
  // What lies after the last row of `b` may be NaN, or not be there at all.
  alignas(64) std::array<float, amx_side * panel_vectors * lanes> last_rows;
  const Index whole_depth = p.depth / amx_side * amx_side;
  if (whole_depth < p.depth)
    std::fill(std::copy(p.b + whole_depth * p.b_stride, p.b + p.depth * p.b_stride, last_rows.begin()), last_rows.end(),
              0);

  const Index rows_per_step = (amx_block + steps - 1) / steps;
  const Index all_steps = steps * ((p.rows + amx_block - 1) / amx_block) * ((p.columns + amx_block - 1) / amx_block);
  const Index upcoming_per_step = std::min(8 * lanes, std::ssize(p.upcoming) / all_steps + 1);
  Index prefetched = 0;
  FinishedSums finished;
  for (Index row = 0; row < p.rows; row += amx_block) {
    const Index rows = std::min(amx_block, p.rows - row);
    const bool is_tall = rows > amx_side;
    for (Index column = 0; column < p.columns; column += amx_block) {
      asm volatile("tilezero %tmm0\n tilezero %tmm1\n tilezero %tmm2\n tilezero %tmm3");
      Index claimed = 0;
      for (Index k = 0; k < p.depth; k += amx_side) {
        const float* a = p.a + row * a_stride + k;
        const float* b = (k < whole_depth ? p.b + k * p.b_stride : last_rows.data()) + column;
        load_matrix<4>(a, a_stride);
        load_matrix<6>(b, p.b_stride);
        add_matrix_product<0, 0>();
        load_matrix<7>(b + amx_side, p.b_stride);
        add_matrix_product<0, 1>();
        if (is_tall) {
          load_matrix<5>(a + amx_side * a_stride, a_stride);
          add_matrix_product<1, 0>();
          add_matrix_product<1, 1>();
        }
        finished.write(p, rows_per_step);
        for (const Index end = std::min(rows, claimed + rows_per_step); claimed < end; ++claimed) {
          prefetch_for_writing(p.c + p.c_rows[row + claimed] + column);
          prefetch_for_writing(p.c + p.c_rows[row + claimed] + column + lanes);
        }
        for (const Index end = std::min(std::ssize(p.upcoming), prefetched + upcoming_per_step); prefetched < end;
             prefetched += lanes)
          __builtin_prefetch(p.upcoming.data() + prefetched, 0, 2);
      }
      store_matrix<0>(&finished.values[0], amx_block);
      store_matrix<1>(&finished.values[amx_side], amx_block);
      if (is_tall) {
        store_matrix<2>(&finished.values[amx_side * amx_block], amx_block);
        store_matrix<3>(&finished.values[amx_side * amx_block + amx_side], amx_block);
      }
      finished.first_row = row;
      finished.column = column;
      finished.rows = rows;
      finished.written = 0;
    }
  }
  finished.write(p, amx_block);
}

void add_amx_kernels(SimdKernels& table) {
  constexpr unsigned amx_bf16_and_tile = 1U << 22 | 1U << 24;
  std::array<unsigned, 4> features{};
  __get_cpuid_count(7, 0, &features[0], &features[1], &features[2], &features[3]);
  if (table.product_bf16 == nullptr || (features[3] & amx_bf16_and_tile) != amx_bf16_and_tile) return;
  table.claim_amx = claim_amx;
  table.release_amx = release_amx;
  table.product_amx = product_amx;
}

#else

void add_amx_kernels(SimdKernels&) {}

#endif

}  // namespace kiln::detail::cpu::HWY_NAMESPACE
