// Included once per target by dispatch.cpp, after int8-inl.hpp. What an exact product of given bytes needs, as in a
// quantized ONNX model.

namespace kiln::detail::cpu::HWY_NAMESPACE {

std::uint32_t sum_of_bytes(Index count, const std::uint8_t* x) {
  constexpr Index width = lanes * int8_word;
  Words sums = hn::Zero(WordTag());
  for (Index i = 0; i < count; i += width)
    sums = sums + add_pairs(multiply_pairs(load(ByteTag(), x + i, count - i), word_of_ones));
  return static_cast<std::uint32_t>(hn::ReduceSum(WordTag(), sums));
}

/// Takes from `rest` the word of four signed bytes that `PairedBytes` can multiply.
HWY_INLINE std::int32_t take_word(std::array<int, int8_word>& rest) {
  std::array<std::int8_t, int8_word> bytes{};
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    const int partner = i % 2 == 0 ? 0 : bytes[i - 1];
    const int value = std::clamp(rest[i], -largest_pair - partner, largest_pair - partner);
    bytes[i] = static_cast<std::int8_t>(std::clamp(value, INT8_MIN, INT8_MAX));
    rest[i] -= bytes[i];
  }
  return std::bit_cast<std::int32_t>(bytes);
}

/// Stores what fits of a group's `x - shift`, and appends the rest to the row's excess.
HWY_NOINLINE void split_group(const std::uint8_t* x, Index group, std::int32_t* words, ShiftedRow& row) {
  for (Index word = 0; word < group_words; ++word, x += int8_word) {
    std::array rest{x[0] - row.shift, x[1] - row.shift, x[2] - row.shift, x[3] - row.shift};
    words[word] = take_word(rest);
    while ((rest[0] | rest[1] | rest[2] | rest[3]) != 0)
      row.excess.push_back({static_cast<std::uint32_t>(group * group_words + word), take_word(rest)});
  }
}

/// Stores a group's `x - shift`. Returns true only if each value and each pair is below `largest_pair`.
HWY_INLINE bool shift_group(const std::uint8_t* x, int shift, std::int8_t* values) {
  const HalfWordTag d;
  const hn::Rebind<std::uint8_t, HalfWordTag> bytes;
  const hn::Rebind<std::int8_t, HalfWordTag> signed_bytes;
  auto greatest = hn::Zero(d);
  for (Index i = 0; i < int8_group; i += 2 * lanes) {
    const auto part = hn::PromoteTo(d, hn::LoadU(bytes, x + i)) - hn::Set(d, static_cast<std::int16_t>(shift));
    greatest = hn::Max(greatest, hn::Max(hn::Abs(part), hn::Abs(part + hn::Reverse2(d, part))));
    hn::StoreU(hn::DemoteTo(signed_bytes, part), signed_bytes, values + i);
  }
  return hn::AllFalse(d, greatest >= hn::Set(d, largest_pair));
}

template <class Bytes>
ShiftedRow shift_left_row(Index depth, const std::uint8_t* x, std::int32_t* words) {
  ShiftedRow row{.sum = sum_of_bytes(depth, x)};
  // Around their mean, few values are too large.
  row.shift = Bytes::limits_pairs ? static_cast<std::uint8_t>(row.sum / depth) : int8_shift;
  std::array<std::uint8_t, int8_group> last_group;
  last_group.fill(row.shift);
  for (Index k = 0; k < depth; k += int8_group, words += int8_left_words) {
    const std::uint8_t* group = x + k;
    if (depth - k < int8_group) {
      std::memcpy(last_group.data(), group, static_cast<std::size_t>(depth - k));
      group = last_group.data();
    }
    const bool fits = shift_group(group, row.shift, reinterpret_cast<std::int8_t*>(words));
    if (Bytes::limits_pairs && !fits) split_group(group, k / int8_group, words, row);
  }
  return row;
}

constexpr Index int8_group_bytes = bytes_of_group<WholeBytes>;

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
        return load(d, values, columns - first);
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

/// Adds the products of a row's excess with one panel to its `count` sums.
HWY_INLINE void add_excess(std::span<const Excess> excess, const std::byte* panel, Index count, std::int32_t* sums) {
  Tile<std::int32_t, 1, int8_panel_vectors> added;
  added[0].fill(hn::Zero(WordTag()));
  for (const Excess& each : excess) {
    const auto* group = reinterpret_cast<const std::int32_t*>(panel + each.word / group_words * int8_group_bytes);
    const std::int32_t* right = group + each.word % group_words * int8_panel_width;
    for_each_in_tile<1, int8_panel_vectors>([&](auto, auto v) {
      added[0][v] = PairedBytes::multiply_add(&each.values, hn::LoadU(WordTag(), right + v * lanes), added[0][v]);
    });
  }
  for_each_in_tile<1, int8_panel_vectors>([&](auto, auto v) {
    const Index first = static_cast<Index>(v) * lanes;
    if (first < count)
      store(WordTag(), load(WordTag(), sums + first, count - first) + added[0][v], sums + first, count - first);
  });
}

void complete_row(const RowOfSums& row, Index count, std::uint32_t* sums) {
  for (Index first = 0; !row.excess.empty() && first < count; first += int8_panel_width) {
    add_excess(row.excess, row.b + first / int8_panel_width * row.groups * int8_group_bytes, count - first,
               reinterpret_cast<std::int32_t*>(sums) + first);
  }
  const hn::RebindToUnsigned<Tag> d;
  const hn::Rebind<std::uint8_t, Tag> bytes;
  for_each_vector(count, [&](Index i, Index n) {
    const auto total = load(d, sums + i, n) + hn::Set(d, row.shift) * load(d, row.column_sums + i, n) -
                       hn::Set(d, row.sum) * hn::PromoteTo(d, load(bytes, row.b_zero + i, n));
    store(d, row.makes_floats ? hn::BitCast(d, hn::ConvertTo(tag, hn::BitCast(WordTag(), total))) : total, sums + i, n);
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
    store(bytes, hn::DemoteTo(bytes, steps), y + i, n);
  });
}

bool to_bytes(Index count, const float* x, std::uint8_t* y) {
  const hn::Rebind<std::uint8_t, Tag> bytes;
  auto all_fit = hn::FirstN(tag, lanes);
  for_each_vector(count, [&](Index i, Index n) {
    const Vec values = load(x + i, n);
    all_fit = hn::And(all_fit, hn::And(values >= splat(0), values < splat(256)));
    store(bytes, hn::DemoteTo(bytes, hn::ConvertTo(WordTag(), values)), y + i, n);
  });
  return hn::AllTrue(tag, all_fit);
}

bool to_words(Index count, const float* x, std::int32_t* y) {
  for_each_vector(count,
                  [&](Index i, Index n) { store(WordTag(), hn::ConvertTo(WordTag(), load(x + i, n)), y + i, n); });
  return all_within(count, x, -0x1p30F, 0x1p30F);
}

template <class Bytes>
void use_exact_products(SimdKernels& table) {
  using Unlimited = std::conditional_t<Bytes::limits_pairs, WidenedBytes, Bytes>;
  table.bytes = {shift_left_row<Bytes>, int8_product<Bytes, std::int32_t>};
  table.bytes_without_excess = {shift_left_row<Unlimited>, int8_product<Unlimited, std::int32_t>};
  table.pack_bytes = pack_bytes;
  table.pack_transposed_bytes = pack_transposed_bytes;
  table.complete_row = complete_row;
  table.to_bytes = to_bytes;
  table.to_words = to_words;
  table.bounds = bounds;
  table.quantize = quantize;
}

}  // namespace kiln::detail::cpu::HWY_NAMESPACE
