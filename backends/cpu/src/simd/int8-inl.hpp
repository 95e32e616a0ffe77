// Included once per target by dispatch.cpp. The product of bytes, and the rounding of floats for it.

namespace kiln::detail::cpu::HWY_NAMESPACE {

using WordTag = hn::RebindToSigned<Tag>;
using Words = hn::Vec<WordTag>;
using ByteTag = hn::Repartition<std::uint8_t, Tag>;
using HalfWordTag = hn::Repartition<std::int16_t, Tag>;

constexpr Index group_words = int8_group / int8_word;
constexpr Index int8_panel_width = int8_panel_vectors * lanes;

HWY_INLINE hn::Vec<hn::RebindToSigned<ByteTag>> repeated_bytes(std::int32_t word) {
  return hn::BitCast(hn::RebindToSigned<ByteTag>(), hn::Set(WordTag(), word));
}

/// Multiplies the bytes of each word with the signed ones of `word`, and adds neighbours. Those sums saturate.
HWY_INLINE hn::Vec<HalfWordTag> multiply_pairs(hn::Vec<ByteTag> bytes, std::int32_t word) {
  return hn::SatWidenMulPairwiseAdd(HalfWordTag(), bytes, repeated_bytes(word));
}

HWY_INLINE Words add_pairs(hn::Vec<HalfWordTag> x) {
  return hn::WidenMulPairwiseAdd(WordTag(), x, hn::Set(HalfWordTag(), 1));
}

/// Nothing saturates while the two left bytes of a pair add up to no more than this magnitude.
constexpr int largest_pair = INT16_MAX / UINT8_MAX;

/// A way to multiply weights of 8 bits has these.
struct WholeBytes {
  static constexpr Index stored_words = group_words;
  static constexpr int shift = int8_shift;
};

/// Widens the bytes first, so it takes any values on any processor.
struct WidenedBytes : WholeBytes {
  static constexpr std::size_t rows = panel_vectors == 4 ? tile_rows : 4;
  /// Whether the left matrix must keep to `largest_pair`.
  static constexpr bool limits_pairs = false;

  static HWY_INLINE Words multiply_add(const std::int32_t* left, Words right, Words sums) {
    return hn::SumOfMulQuadAccumulate(WordTag(), hn::BitCast(ByteTag(), right), repeated_bytes(*left), sums);
  }
};

/// Three instructions for a word, which is a third faster.
struct PairedBytes : WholeBytes {
  static constexpr std::size_t rows = WidenedBytes::rows;
  static constexpr bool limits_pairs = true;

  static HWY_INLINE Words multiply_add(const std::int32_t* left, Words right, Words sums) {
    return sums + add_pairs(multiply_pairs(hn::BitCast(ByteTag(), right), *left));
  }
};

#if HWY_ARCH_X86_64 && HWY_TARGET <= HWY_AVX3
/// VNNI's instruction for all four bytes. bf16-inl.hpp says why it is assembly.
struct VnniBytes : WholeBytes {
  static constexpr std::size_t rows = tile_rows;
  static constexpr bool limits_pairs = false;

  static HWY_INLINE Words multiply_add(const std::int32_t* left, Words right, Words sums) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(right.raw), "v"(hn::Set(WordTag(), *left).raw));
    return sums;
  }
};
#endif

using GroupParts = std::array<Vec, int8_group / lanes>;

HWY_INLINE GroupParts load_group(Index count, const float* x) {
  GroupParts parts;
  HWY_UNROLL(8)
  for (Index i = 0; i < int8_group; i += lanes) parts[i / lanes] = i < count ? load(x + i, count - i) : splat(0);
  return parts;
}

/// The scale that takes the greatest magnitude to 127, or with `LimitsPairs` to less, if a pair needs that.
template <bool LimitsPairs>
HWY_INLINE float scale_of(const GroupParts& parts) {
  // The mean of a pair is scaled to at most 63, so its sum is at most 127 once both are rounded.
  constexpr int largest_mean = (largest_pair - 1) / 2;
  constexpr float pair_weight = RoundingScheme::largest / (2.0F * largest_mean);
  Words greatest = hn::Zero(WordTag());
  const auto include = [&](Vec x) HWY_ATTR {
    greatest = hn::Max(greatest, hn::BitCast(WordTag(), hn::Abs(x)));  // as integers, NaN is greatest
  };
  // With pairs, all is measured at a quarter of its size, so that no sum overflows.
  constexpr float size = LimitsPairs ? 0.25F : 1;
  HWY_UNROLL(8)
  for (const Vec whole : parts) {
    const Vec part = whole * splat(size);
    include(part);
    if constexpr (LimitsPairs) include((part + hn::Reverse2(tag, part)) * splat(pair_weight));
  }
  return std::bit_cast<float>(hn::ReduceMax(WordTag(), greatest)) / (size * RoundingScheme::largest);
}

/// The scale of a group whose own is not a normal number. Its values are stored as zeros.
HWY_INLINE float zero_or_nan(float scale) { return std::isfinite(scale) ? 0 : std::numeric_limits<float>::quiet_NaN(); }

/// Weights get a scale that bf16 holds, and an exact division, so that they equal those of any other backend.
float round_weights(Index count, const float* x, std::uint8_t* bytes) {
  const GroupParts parts = load_group(count, x);
  const float scale = BFloat16(scale_of<false>(parts));
  if (!std::isnormal(scale)) {
    std::memset(bytes, int8_shift, int8_group);
    return zero_or_nan(scale);
  }
  const hn::Rebind<std::uint8_t, Tag> narrow;
  for (Index i = 0; i < int8_group; i += lanes) {
    const Words multiples = hn::NearestInt(parts[i / lanes] / splat(scale));
    hn::StoreU(hn::DemoteTo(narrow, multiples + hn::Set(WordTag(), int8_shift)), narrow, bytes + i);
  }
  return scale;
}

template <class Bytes>
void round_left_row(Index depth, const float* x, std::int32_t* words) {
  const hn::Rebind<std::int8_t, Tag> narrow;
  for (Index k = 0; k < depth; k += int8_group, words += int8_left_words) {
    const GroupParts parts = load_group(depth - k, x + k);
    const float scale = scale_of<Bytes::limits_pairs>(parts);
    if (!std::isnormal(scale)) {
      std::memset(words, 0, (group_words + 1) * sizeof(*words));
      words[group_words + 1] = std::bit_cast<std::int32_t>(zero_or_nan(scale));
      continue;
    }
    Words sums = hn::Zero(WordTag());
    HWY_UNROLL(8)
    for (Index i = 0; i < int8_group; i += lanes) {
      const Words multiples = hn::NearestInt(parts[i / lanes] * splat(1 / scale));
      hn::StoreU(hn::DemoteTo(narrow, multiples), narrow, reinterpret_cast<std::int8_t*>(words) + i);
      sums = sums + multiples;
    }
    words[group_words] = -Bytes::shift * hn::ReduceSum(WordTag(), sums);
    words[group_words + 1] = std::bit_cast<std::int32_t>(scale);
  }
}

/// In a panel of the right matrix, with the scales.
template <class Bytes>
constexpr Index bytes_of_group = int8_panel_width * (Bytes::stored_words * int8_word + Index{sizeof(std::uint16_t)});

/// `Rows` rows of `Panels` panels that are `spacing` panels apart. `T` is float to apply the scales, or i32.
template <class Bytes, class T, std::size_t Rows, std::size_t Panels = 1>
HWY_NOINLINE HWY_FLATTEN void int8_tile(const Int8Product& p, Index row, Index panel, Index spacing = 0) {
  constexpr std::size_t vectors = int8_panel_vectors;
  constexpr std::size_t bytes_ahead = 4096;
  constexpr Index group_bytes = bytes_of_group<Bytes>;
  const hn::ScalableTag<T> d;
  const auto each = [](const auto& visit) { for_each_in_tile<Rows * Panels, vectors>(visit); };
  const Index a_stride = p.groups * int8_left_words;
  const Index panel_bytes = p.groups * group_bytes;
  const std::int32_t* a = p.a + row * a_stride;
  const std::byte* b = p.b + panel * panel_bytes;
  const auto left = [&](std::size_t i) { return a + i / Panels * a_stride; };
  const auto right = [&](std::size_t i) {
    return reinterpret_cast<const std::int32_t*>(b + i % Panels * spacing * panel_bytes);
  };
  Tile<T, Rows * Panels, vectors> totals;
  each([&](auto i, auto v) { totals[i][v] = hn::Zero(d); });
  for (Index group = 0; group < p.groups; ++group, a += int8_left_words, b += group_bytes) {
    // The first rows of a panel read it from memory. With several panels, the processor's own prefetching is faster.
    for (std::size_t line = 0; Panels == 1 && row == 0 && line < group_bytes; line += cache_line)
      prefetch_address(reinterpret_cast<std::uintptr_t>(b) + bytes_ahead + line);
    Tile<std::int32_t, Rows * Panels, vectors> sums;
    each([&](auto i, auto v) {
      if constexpr (std::is_same_v<T, float>)
        sums[i][v] = hn::Set(WordTag(), left(i)[group_words]);
      else
        sums[i][v] = totals[i][v];
    });
    HWY_UNROLL(8)
    for (Index word = 0; word < Bytes::stored_words; ++word) {
      each([&](auto i, auto v) {
        const Words bytes = hn::LoadU(WordTag(), right(i) + word * int8_panel_width + v * lanes);
        sums[i][v] = Bytes::multiply_add(left(i) + word, bytes, sums[i][v]);
        pin(sums[i][v]);
      });
    }
    each([&](auto i, auto v) {
      if constexpr (std::is_same_v<T, float>) {
        const hn::Rebind<hwy::bfloat16_t, Tag> halves;
        const auto* stored =
            reinterpret_cast<const hwy::bfloat16_t*>(right(i) + Bytes::stored_words * int8_panel_width);
        const Vec scales = hn::PromoteTo(tag, hn::LoadU(halves, stored + v * lanes));
        const Vec scale = hn::BitCast(tag, hn::Set(WordTag(), left(i)[group_words + 1]));
        totals[i][v] = hn::MulAdd(hn::ConvertTo(tag, sums[i][v]) * scales, scale, totals[i][v]);
      } else {
        totals[i][v] = sums[i][v];
      }
    });
  }
  each([&](auto i, auto v) {
    const Index first =
        (panel + static_cast<Index>(i % Panels) * spacing) * int8_panel_width + static_cast<Index>(v) * lanes;
    T* out = static_cast<T*>(p.c) + (row + static_cast<Index>(i / Panels)) * p.c_stride + first;
    if (first < p.columns) store(d, totals[i][v], out, p.columns - first);
  });
}

template <class Bytes, class T>
void int8_product(const Int8Product& p) {
  const Index panels = (p.columns + int8_panel_width - 1) / int8_panel_width;
  // A single row waits for memory, which delivers more when it is read in several places at once.
  constexpr Index streams = 3;
  const Index spacing = p.rows == 1 ? panels / streams : 0;
  for (Index panel = 0; panel < spacing; ++panel) int8_tile<Bytes, T, 1, streams>(p, 0, panel, spacing);
  for (Index panel = spacing * streams; panel < panels; ++panel) {
    for (Index row = 0; row < p.rows;) {
      const auto take = [&]<std::size_t Rows>() HWY_ATTR {
        int8_tile<Bytes, T, Rows>(p, row, panel);
        row += Rows;
      };
      if (p.rows - row >= Index{Bytes::rows})
        take.template operator()<Bytes::rows>();
      else if (p.rows - row >= 2)
        take.template operator()<2>();
      else
        take.template operator()<1>();
    }
  }
}

}  // namespace kiln::detail::cpu::HWY_NAMESPACE
