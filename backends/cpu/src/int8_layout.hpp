#pragma once

#include "array.hpp"
#include "simd/kernels.hpp"

namespace kiln::detail::cpu {

/// Where the operands of an `Int8Product` of some depth have their parts.
struct Int8Layout {
  explicit Int8Layout(Index depth) : groups(ceil_div(depth, int8_group)) {}

  Index panels(Index columns) const { return ceil_div(columns, width); }
  Index panel_bytes() const { return groups * group_bytes; }
  /// The words of a row of the left matrix.
  Index row_words() const { return groups * simd().int8_left_words; }

  /// The offset in the right matrix of the value at `column` and depth `k`.
  Index value_at(Index column, Index k) const {
    return group_at(column, k / int8_group) + (k % int8_group / int8_word * width + column % width) * int8_word +
           k % int8_word;
  }
  Index scale_at(Index column, Index group) const {
    return group_at(column, group) + int8_group * width + column % width * Index{sizeof(std::uint16_t)};
  }

  /// Calls `block(first_row, rows, first_panel, last_panel)` for the blocks of a result, on all threads.
  void for_each_block(Index rows, Index columns, Callback<Index, Index, Index, Index> block) const;

  Index groups;
  Index width = int8_panel_vectors * simd().lanes;
  Index group_bytes = width * (int8_group + Index{sizeof(std::uint16_t)});

 private:
  Index group_at(Index column, Index group) const { return column / width * panel_bytes() + group * group_bytes; }
};

}  // namespace kiln::detail::cpu
