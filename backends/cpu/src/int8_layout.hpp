#pragma once

#include "array.hpp"
#include "simd/kernels.hpp"

namespace kiln::detail::cpu {

/// Where the operands of an `Int8Product` of some depth have their parts.
struct Int8Layout {
  explicit Int8Layout(Index depth, Rounding weights = Rounding::round_to_int8)
      : rounding(weights), groups(ceil_div(depth, int8_group)) {}

  const QuantizedKernels& kernels() const { return simd().quantized[static_cast<std::size_t>(rounding)]; }

  Index panels(Index columns) const { return ceil_div(columns, width); }
  Index panel_bytes() const { return groups * group_bytes; }
  /// The words of a row of the left matrix.
  Index row_words() const { return groups * int8_left_words; }

  /// The offset in the right matrix of the byte at `column` and depth `k`. With 4 bits, only the first half of a group
  /// has any.
  Index value_at(Index column, Index k) const {
    return group_at(column, k / int8_group) + (k % int8_group / int8_word * width + column % width) * int8_word +
           k % int8_word;
  }
  Index scale_at(Index column, Index group) const {
    return group_at(column, group) + value_bytes * width + column % width * Index{sizeof(std::uint16_t)};
  }

  /// Calls `block(first_row, rows, first_panel, last_panel)` for the blocks of a result, on all threads.
  void for_each_block(Index rows, Index columns, Callback<Index, Index, Index, Index> block) const;

  Rounding rounding;
  Index groups;
  /// Of one column in one group.
  Index value_bytes = int8_group * scheme_of(rounding).bits / 8;
  Index width = int8_panel_vectors * simd().lanes;
  Index group_bytes = width * (value_bytes + Index{sizeof(std::uint16_t)});

 private:
  Index group_at(Index column, Index group) const { return column / width * panel_bytes() + group * group_bytes; }
};

}  // namespace kiln::detail::cpu
