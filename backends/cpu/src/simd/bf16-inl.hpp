// Included once per target by dispatch.cpp. AVX-512's bf16 instructions are written as assembly, since a Highway target
// with them would compile all the other loops once more.

namespace kiln::detail::cpu::HWY_NAMESPACE {

void to_bf16(Index count, const float* x, std::uint16_t* y) {
  const hn::RebindToUnsigned<Tag> bits;
  const hn::Rebind<std::uint16_t, Tag> halves;
  for_each_vector(count, [&](Index i, Index n) {
    const Vec values = load(x + i, n);
    const auto wide = hn::BitCast(bits, values);
    const auto to_nearest_even = hn::Set(bits, 0x7FFF) + (hn::ShiftRight<16>(wide) & hn::Set(bits, 1));
    const auto rounded = hn::IfThenElse(hn::RebindMask(bits, hn::IsNaN(values)), hn::Set(bits, 0x7FC0),
                                        hn::ShiftRight<16>(wide + to_nearest_even));
    store(halves, hn::TruncateTo(halves, rounded), y + i, n);
  });
}

#if HWY_ARCH_X86_64 && HWY_TARGET <= HWY_AVX3

using HalfTag = hn::ScalableTag<std::uint16_t>;

/// Lanes that hold two bf16, whose products are both added to the f32 sum.
struct PairedLanes {
  static HWY_INLINE Vec multiply_add(Vec a, Vec b, Vec sums) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sums.raw) : "v"(a.raw), "v"(b.raw));
    return sums;
  }
};

/// All of `low` and then all of `high` as bf16.
HWY_INLINE hn::Vec<HalfTag> rounded(Vec low, Vec high) {
  hn::Vec<HalfTag> both;
  asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(both.raw) : "v"(low.raw), "v"(high.raw));
  return both;
}

// Whole vectors are stored, with zeros after the run. The next run overwrites those.
void round_runs(const float* from, std::span<const Index> rows, std::span<const Run> runs, Index stride, float* to) {
  for (const Index row : rows) {
    for (const Run& run : runs) {
      const float* x = from + row + run.from;
      std::uint16_t* y = reinterpret_cast<std::uint16_t*>(to) + run.to;
      Index i = 0;
      for (; i + 2 * lanes <= run.count; i += 2 * lanes)
        hn::StoreU(rounded(load(x + i), load(x + i + lanes)), HalfTag(), y + i);
      const Index rest = run.count - i;
      if (rest == 0 && run.to % 2 == 0) continue;
      hn::StoreU(rounded(load(x + i, rest), rest > lanes ? load(x + i + lanes, rest - lanes) : splat(0)), HalfTag(),
                 y + i);
    }
    to += stride;
  }
}

void pair_lines(const float* from, std::span<const Index> lines, std::span<const Run> runs, Index stride, float* to) {
  constexpr std::size_t lines_ahead = 8;
  const HalfTag halves;
  const auto place = hn::Iota(halves, 0);
  const auto interleaved =
      hn::IndicesFromVec(halves, hn::ShiftRight<1>(place) + hn::ShiftLeft<4>(place & hn::Set(halves, 1)));
  for (std::size_t k = 0; k < lines.size(); k += 2, to += stride) {
    const float* even = from + lines[k];
    const float* odd = k + 1 < lines.size() ? from + lines[k + 1] : nullptr;
    const std::size_t later = std::min(k + lines_ahead, lines.size() - 1);
    const std::array upcoming{from + lines[later], from + lines[std::min(later + 1, lines.size() - 1)]};
    for (const Run& run : runs) {
      for (const float* line : upcoming) __builtin_prefetch(line + run.from);
      const auto both =
          rounded(load(even + run.from, run.count), odd != nullptr ? load(odd + run.from, run.count) : splat(0));
      store(hn::BitCast(tag, hn::TableLookupLanes(both, interleaved)), to + run.to);
    }
  }
}

void add_bf16_kernels(SimdKernels& table) {
  if (__builtin_cpu_supports("avx512bf16") == 0) return;
  table.round_runs = round_runs;
  table.pair_lines = pair_lines;
  table.product_bf16 = product<float, PairedLanes>;
  table.has_fast_bf16_vectors = __builtin_cpu_is("intel") == 0;
}

#else

void add_bf16_kernels(SimdKernels&) {}

#endif

}  // namespace kiln::detail::cpu::HWY_NAMESPACE
