// Included once per target by dispatch.cpp. Products of bytes. Each instruction here sums into 32 bits, so none
// saturates, as AVX2's multiplication of bytes would.

namespace kiln::detail::cpu::HWY_NAMESPACE {

using WordTag = hn::RebindToSigned<Tag>;
using Words = hn::Vec<WordTag>;
using Group = std::array<std::int8_t, int8_group>;

constexpr Index group_words = int8_group / int8_word;
constexpr Index int8_panel_width = int8_panel_vectors * lanes;

/// A way to multiply weights of 8 bits has these.
struct WholeBytes {
  static constexpr Index stored_words = group_words;
  static constexpr int shift = int8_shift;
};

/// Multiplies the even and the odd bytes of a word as pairs of i16. The left matrix has them apart already.
struct WidenedBytes : WholeBytes {
  static constexpr Index value_words = 2 * group_words;
  static constexpr std::size_t rows = panel_vectors == 4 ? tile_rows : 4;

  static HWY_INLINE void store(const Group& values, std::int32_t* words) {
    std::array<std::int16_t, int8_group> halves;
    for (std::size_t i = 0; i < halves.size() / 2; ++i) {
      halves[i] = std::int16_t{values[2 * i]};
      halves[halves.size() / 2 + i] = std::int16_t{values[2 * i + 1]};
    }
    std::memcpy(words, halves.data(), sizeof(halves));
  }

  static HWY_INLINE Words multiply_add(const std::int32_t* left, Words right, Words sums) {
    const hn::Repartition<std::uint16_t, Tag> pairs;
    const auto product = [](std::int32_t word, auto bytes) HWY_ATTR {
      const hn::Repartition<std::int16_t, Tag> halves;
      return hn::WidenMulPairwiseAdd(WordTag(), hn::BitCast(halves, hn::Set(WordTag(), word)),
                                     hn::BitCast(halves, bytes));
    };
    return sums + product(left[0], hn::BitCast(pairs, right) & hn::Set(pairs, 0xFF)) +
           product(left[group_words], hn::ShiftRight<8>(hn::BitCast(pairs, right)));
  }
};

#if HWY_ARCH_X86_64 && HWY_TARGET <= HWY_AVX3
/// VNNI's instruction for all four bytes. bf16-inl.hpp says why it is assembly.
struct VnniBytes : WholeBytes {
  static constexpr Index value_words = group_words;
  static constexpr std::size_t rows = tile_rows;

  static HWY_INLINE void store(const Group& values, std::int32_t* words) {
    std::memcpy(words, values.data(), sizeof(values));
  }

  static HWY_INLINE Words multiply_add(const std::int32_t* left, Words right, Words sums) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(right.raw), "v"(hn::Set(WordTag(), *left).raw));
    return sums;
  }
};
#endif

struct RoundedGroup {
  Group values = {};
  std::int32_t sum = 0;
  float scale = 0;
};

/// Weights get a scale that bf16 holds, and an exact division, so that they equal those of any other backend.
template <bool AreWeights>
HWY_INLINE RoundedGroup round_group(Index count, const float* x) {
  const WordTag words;
  std::array<Vec, int8_group / lanes> parts;
  Words magnitude = hn::Zero(words);
  for (Index i = 0; i < int8_group; i += lanes) {
    parts[i / lanes] = i < count ? load(x + i, count - i) : splat(0);
    magnitude = hn::Max(magnitude, hn::BitCast(words, hn::Abs(parts[i / lanes])));  // as integers, NaN is greatest
  }
  float scale = std::bit_cast<float>(hn::ReduceMax(words, magnitude)) / RoundingScheme::largest;
  if constexpr (AreWeights) scale = BFloat16(scale);
  if (!std::isnormal(scale)) return {.scale = std::isfinite(scale) ? 0 : std::numeric_limits<float>::quiet_NaN()};
  RoundedGroup group{.scale = scale};
  const hn::Rebind<std::int8_t, Tag> bytes;
  Words sums = hn::Zero(words);
  for (Index i = 0; i < int8_group; i += lanes) {
    const Vec part = parts[i / lanes];
    const Words multiples = hn::NearestInt(AreWeights ? part / splat(scale) : part * splat(1 / scale));
    hn::StoreU(hn::DemoteTo(bytes, multiples), bytes, group.values.data() + i);
    sums = sums + multiples;
  }
  group.sum = hn::ReduceSum(words, sums);
  return group;
}

float round_weights(Index count, const float* x, std::uint8_t* bytes) {
  const RoundedGroup group = round_group<true>(count, x);
  for (const std::int8_t value : group.values) *bytes++ = static_cast<std::uint8_t>(value + int8_shift);
  return group.scale;
}

template <class Bytes>
constexpr Index left_words = Bytes::value_words + 2;

template <class Bytes>
HWY_INLINE void store_left(const RoundedGroup& group, std::int32_t* words) {
  Bytes::store(group.values, words);
  words[Bytes::value_words] = -Bytes::shift * group.sum;
  words[Bytes::value_words + 1] = std::bit_cast<std::int32_t>(group.scale);
}

template <class Bytes>
void round_left_row(Index depth, const float* x, std::int32_t* words) {
  for (Index k = 0; k < depth; k += int8_group, words += left_words<Bytes>)
    store_left<Bytes>(round_group<false>(depth - k, x + k), words);
}

template <class Bytes>
std::int32_t shift_left_row(Index depth, const std::uint8_t* x, std::int32_t* words) {
  std::uint32_t total = 0;
  for (Index k = 0; k < depth; k += int8_group, words += left_words<Bytes>) {
    RoundedGroup group;
    const auto shift = [&](Index count) {
      for (Index i = 0; i < count; ++i) group.sum += group.values[i] = static_cast<std::int8_t>(x[k + i] - int8_shift);
    };
    depth - k >= int8_group ? shift(int8_group) : shift(depth - k);
    store_left<Bytes>(group, words);
    total += static_cast<std::uint32_t>(group.sum);
  }
  return static_cast<std::int32_t>(total);
}

constexpr Index int8_group_bytes = int8_panel_width * (int8_group + Index{sizeof(std::uint16_t)});

/// What lies past the depth does not matter, since the left rows are 0 there.
void pack_bytes(Index depth, Index columns, const std::uint8_t* b, Index stride, std::byte* panels) {
  // The processor does not foresee a stride of a whole row.
  constexpr Index rows_ahead = 32;
  const hn::FixedTag<std::uint8_t, int8_panel_width> d;
  const Index groups = (depth + int8_group - 1) / int8_group;
  for (Index k = 0; k < groups * int8_group; k += int8_word) {
    auto* out =
        reinterpret_cast<std::uint8_t*>(panels) + k / int8_group * int8_group_bytes + k % int8_group * int8_panel_width;
    for (Index first = 0; first < columns; first += int8_panel_width, out += groups * int8_group_bytes) {
      const auto row = [&](Index i) HWY_ATTR {
        if (k + i >= depth) return hn::Zero(d);
        const std::uint8_t* values = b + (k + i) * stride + first;
        prefetch_address(reinterpret_cast<std::uintptr_t>(values) + static_cast<std::uintptr_t>(rows_ahead * stride));
        if (columns - first >= int8_panel_width) return hn::LoadU(d, values);
        return hn::LoadN(d, values, static_cast<std::size_t>(columns - first));
      };
      hn::StoreInterleaved4(row(0), row(1), row(2), row(3), d, out);
    }
  }
}

void pack_transposed_bytes(Index depth, Index columns, const std::uint8_t* b, Index stride, std::byte* panels) {
  std::array<std::uint8_t, int8_group> last_group{};
  for (Index first = 0; first < columns; first += int8_panel_width) {
    for (Index k = 0; k < depth; k += int8_group, panels += int8_group_bytes) {
      for (Index j = 0; j < int8_panel_width; ++j) {
        const std::uint8_t* values = b + std::min(first + j, columns - 1) * stride + k;
        if (depth - k < int8_group) {
          std::memcpy(last_group.data(), values, static_cast<std::size_t>(depth - k));
          values = last_group.data();
        }
        for (Index i = 0; i < int8_group; i += int8_word)
          std::memcpy(panels + i * int8_panel_width + j * int8_word, values + i, int8_word);
      }
    }
  }
}

void add_zero_points(Index count, const std::uint8_t* zeros, std::uint32_t of_row, std::uint32_t of_columns,
                     const std::uint32_t* column_sums, bool makes_floats, std::uint32_t* sums) {
  const hn::RebindToUnsigned<Tag> d;
  const hn::Rebind<std::uint8_t, Tag> bytes;
  for_each_vector(count, [&](Index i, Index n) {
    const auto size = static_cast<std::size_t>(n);
    const auto shifts = hn::Set(d, int8_shift) - hn::PromoteTo(d, hn::LoadN(bytes, zeros + i, size));
    const auto added = shifts * hn::Set(d, of_row) + hn::Set(d, of_columns) * hn::LoadN(d, column_sums + i, size);
    const auto total = hn::LoadN(d, sums + i, size) + added;
    hn::StoreN(makes_floats ? hn::BitCast(d, hn::ConvertTo(tag, hn::BitCast(WordTag(), total))) : total, d, sums + i,
               size);
  });
}

std::array<float, 2> bounds(Index count, const float* x) {
  Vec least = splat(0);
  Vec greatest = splat(0);
  auto are_finite = hn::FirstN(tag, lanes);
  for_each_vector(count, [&](Index i, Index n) {
    const Vec values = load(x + i, n);
    least = hn::Min(least, values);
    greatest = hn::Max(greatest, values);
    are_finite = hn::And(are_finite, hn::IsFinite(values));
  });
  if (!hn::AllTrue(tag, are_finite)) return {NAN, NAN};
  return {hn::ReduceMin(tag, least), hn::ReduceMax(tag, greatest)};
}

void quantize(Index count, const float* x, float scale, float zero_point, std::uint8_t* y) {
  const hn::Rebind<std::uint8_t, Tag> bytes;
  const Words zero = hn::NearestInt(splat(zero_point));
  for_each_vector(count, [&](Index i, Index n) {
    const Words steps = hn::NearestInt(load(x + i, n) / splat(scale)) + zero;
    hn::StoreN(hn::DemoteTo(bytes, steps), bytes, y + i, static_cast<std::size_t>(n));
  });
}

bool to_bytes(Index count, const float* x, std::uint8_t* y) {
  const hn::Rebind<std::uint8_t, Tag> bytes;
  auto all_fit = hn::FirstN(tag, lanes);
  for_each_vector(count, [&](Index i, Index n) {
    const Vec values = load(x + i, n);
    all_fit = hn::And(all_fit, hn::And(values >= splat(0), values < splat(256)));
    hn::StoreN(hn::DemoteTo(bytes, hn::ConvertTo(WordTag(), values)), bytes, y + i, static_cast<std::size_t>(n));
  });
  return hn::AllTrue(tag, all_fit);
}

bool to_words(Index count, const float* x, std::int32_t* y) {
  for_each_vector(count, [&](Index i, Index n) {
    hn::StoreN(hn::ConvertTo(WordTag(), load(x + i, n)), WordTag(), y + i, static_cast<std::size_t>(n));
  });
  return all_within(count, x, -0x1p30F, 0x1p30F);
}

/// `Rows` rows of `Panels` panels that are `spacing` panels apart. `T` is float to apply the scales, or i32.
template <class Bytes, class T, std::size_t Rows, std::size_t Panels = 1>
HWY_NOINLINE HWY_FLATTEN void int8_tile(const Int8Product& p, Index row, Index panel, Index spacing = 0) {
  constexpr std::size_t vectors = int8_panel_vectors;
  constexpr std::size_t bytes_ahead = 4096;
  constexpr Index group_bytes = int8_panel_width * (Bytes::stored_words * int8_word + Index{sizeof(std::uint16_t)});
  const hn::ScalableTag<T> d;
  const auto each = [](const auto& visit) { for_each_in_tile<Rows * Panels, vectors>(visit); };
  const Index a_stride = p.groups * left_words<Bytes>;
  const Index panel_bytes = p.groups * group_bytes;
  const std::int32_t* a = p.a + row * a_stride;
  const std::byte* b = p.b + panel * panel_bytes;
  const auto left = [&](std::size_t i) { return a + i / Panels * a_stride; };
  const auto right = [&](std::size_t i) {
    return reinterpret_cast<const std::int32_t*>(b + i % Panels * spacing * panel_bytes);
  };
  Tile<T, Rows * Panels, vectors> totals;
  each([&](auto i, auto v) { totals[i][v] = hn::Zero(d); });
  for (Index group = 0; group < p.groups; ++group, a += left_words<Bytes>, b += group_bytes) {
    // The first rows of a panel read it from memory. With several panels, the processor's own prefetching is faster.
    for (std::size_t line = 0; Panels == 1 && row == 0 && line < group_bytes; line += cache_line)
      prefetch_address(reinterpret_cast<std::uintptr_t>(b) + bytes_ahead + line);
    Tile<std::int32_t, Rows * Panels, vectors> sums;
    each([&](auto i, auto v) {
      sums[i][v] = hn::Set(WordTag(), left(i)[Bytes::value_words]);
      if constexpr (!std::is_same_v<T, float>) sums[i][v] = sums[i][v] + totals[i][v];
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
        const Vec scale = hn::BitCast(tag, hn::Set(WordTag(), left(i)[Bytes::value_words + 1]));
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
    if (first < p.columns) hn::StoreN(totals[i][v], d, out, static_cast<std::size_t>(p.columns - first));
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
