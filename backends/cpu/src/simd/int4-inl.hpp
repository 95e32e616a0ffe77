// Included once per target by dispatch.cpp, after integer-inl.hpp. Weights of 4 bits are the numbers of levels. A
// shuffle of bytes looks those up, and the products are then those of 8 bits.

namespace kiln::detail::cpu::HWY_NAMESPACE {

/// A way to multiply weights of 4 bits has these.
struct Nibbles {
  static constexpr Index stored_words = group_words / 2;
  static constexpr int shift = -int4_levels.front();
  static constexpr bool limits_pairs = false;

  /// The levels of the low nibbles and of the high ones, with `shift` added.
  static HWY_INLINE std::array<hn::Vec<ByteTag>, 2> levels_of(Words packed) {
    alignas(16) static constexpr std::array<std::uint8_t, 16> shifted = [] {
      std::array<std::uint8_t, 16> table{};
      for (std::size_t i = 0; i < table.size(); ++i) table[i] = static_cast<std::uint8_t>(int4_levels[i] + shift);
      return table;
    }();
    const auto table = hn::LoadDup128(ByteTag(), shifted.data());
    const Words low = hn::Set(WordTag(), 0x0F0F0F0F);
    return {hn::TableLookupBytes(table, hn::BitCast(ByteTag(), packed & low)),
            hn::TableLookupBytes(table, hn::BitCast(ByteTag(), hn::ShiftRight<4>(packed) & low))};
  }
};

/// The levels are small enough for sums of four products in 16 bits.
struct PairedNibbles : Nibbles {
  static constexpr std::size_t rows = PairedBytes::rows;
  static_assert(4 * (int4_levels.back() + shift) * RoundingScheme::largest <= INT16_MAX);

  static HWY_INLINE Words multiply_add(const std::int32_t* left, Words right, Words sums) {
    const auto [low, high] = levels_of(right);
    return sums + add_pairs(multiply_pairs(low, left[0]) + multiply_pairs(high, left[stored_words]));
  }
};

#if HWY_ARCH_X86_64 && HWY_TARGET <= HWY_AVX3
struct VnniNibbles : Nibbles {
  static constexpr std::size_t rows = VnniBytes::rows;

  static HWY_INLINE Words multiply_add(const std::int32_t* left, Words right, Words sums) {
    const auto [low, high] = levels_of(right);
    sums = VnniBytes::multiply_add(left, hn::BitCast(WordTag(), low), sums);
    return VnniBytes::multiply_add(left + stored_words, hn::BitCast(WordTag(), high), sums);
  }
};
#endif

/// One of a `RoundingScheme`'s trials on a group.
struct Trial {
  GroupParts levels;
  float scale;
  /// The sum of squares, as a share of the square of the greatest magnitude.
  float error;
};

HWY_INLINE Vec nearest_level(Vec x) {
  Vec level = splat(int4_levels[0]);
  HWY_UNROLL(16)
  for (std::size_t i = 1; i < int4_levels.size(); ++i)
    level = hn::IfThenElse(x >= splat(static_cast<float>(int4_levels[i - 1] + int4_levels[i]) / 2),
                           splat(int4_levels[i]), level);
  return level;
}

/// `shares` are the values over `extreme`, which is the one of the greatest magnitude.
HWY_INLINE Trial try_scale(const GroupParts& shares, float extreme, float extreme_level) {
  Trial trial{};
  Vec products = splat(0);
  Vec squares = splat(0);
  for (std::size_t i = 0; i < shares.size(); ++i) {
    trial.levels[i] = nearest_level(shares[i] * splat(extreme_level));
    products = hn::MulAdd(shares[i], trial.levels[i], products);
    squares = hn::MulAdd(trial.levels[i], trial.levels[i], squares);
  }
  trial.scale = BFloat16(hn::ReduceSum(tag, products) / hn::ReduceSum(tag, squares) * extreme);
  Vec errors = splat(0);
  for (std::size_t i = 0; i < shares.size(); ++i) {
    // In this order, a group that has been rounded already has an error of exactly 0.
    const Vec miss = shares[i] - trial.levels[i] * splat(trial.scale) / splat(extreme);
    errors = hn::MulAdd(miss, miss, errors);
  }
  trial.error = hn::ReduceSum(tag, errors);
  return trial;
}

/// Writes the numbers of the `levels`, two in a byte.
HWY_INLINE void store_nibbles(const GroupParts& levels, std::uint8_t* bytes) {
  std::array<std::uint8_t, int8_group> numbers;
  const hn::Rebind<std::uint8_t, Tag> narrow;
  for (std::size_t part = 0; part < levels.size(); ++part) {
    Words number = hn::Zero(WordTag());
    for (std::size_t i = 1; i < int4_levels.size(); ++i)
      number = number - hn::BitCast(WordTag(), hn::VecFromMask(tag, levels[part] >= splat(int4_levels[i])));
    hn::StoreU(hn::DemoteTo(narrow, number), narrow, numbers.data() + part * lanes);
  }
  for (Index i = 0; i < int8_group / 2; ++i)
    bytes[i] = static_cast<std::uint8_t>(numbers[i] | numbers[i + int8_group / 2] << 4);
}

float round_nibbles(Index count, const float* x, std::uint8_t* bytes) {
  GroupParts shares = load_group(count, x);
  Words magnitudes = hn::Zero(WordTag());
  Vec greatest = splat(0);
  for (const Vec part : shares) {
    magnitudes = hn::Max(magnitudes, hn::BitCast(WordTag(), hn::Abs(part)));  // as integers, NaN is greatest
    greatest = hn::Max(greatest, part);
  }
  const auto magnitude = std::bit_cast<float>(hn::ReduceMax(WordTag(), magnitudes));
  if (!std::isnormal(magnitude / RoundingScheme::largest)) {
    std::memset(bytes, 0, int8_group / 2);
    return zero_or_nan(magnitude);
  }
  const float extreme = hn::ReduceMax(tag, greatest) == magnitude ? magnitude : -magnitude;
  for (Vec& part : shares) part = part / splat(extreme);
  Trial best = try_scale(shares, extreme, int4_trials[0]);
  for (std::size_t i = 1; i < int4_trials.size() && best.error > 0; ++i) {
    const Trial trial = try_scale(shares, extreme, int4_trials[i]);
    if (trial.error < best.error) best = trial;
  }
  store_nibbles(best.levels, bytes);
  return best.scale;
}

template <class Bytes, class Halves>
void use_integer_products(SimdKernels& table) {
  table.quantized = {{{round_weights, round_left_row<Bytes>, int8_product<Bytes, float>},
                      {round_nibbles, round_left_row<Halves>, int8_product<Halves, float>}}};
  use_exact_products<Bytes>(table);
}

void add_integer_kernels(SimdKernels& table) {
#if HWY_ARCH_X86_64 && HWY_TARGET <= HWY_AVX3
  if (__builtin_cpu_supports("avx512vnni") != 0) return use_integer_products<VnniBytes, VnniNibbles>(table);
#endif
  constexpr bool multiplies_pairs = HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3;
  use_integer_products<std::conditional_t<multiplies_pairs, PairedBytes, WidenedBytes>, PairedNibbles>(table);
}

}  // namespace kiln::detail::cpu::HWY_NAMESPACE
