#pragma once

#include "array.hpp"
#include "simd/kernels.hpp"

namespace kiln::detail::cpu::winograd {

inline constexpr Index tile_side = 4;
inline constexpr Index planes = 36;

/// A kernel split into 3x3 pieces, numbered by depth, row and column. The last ones are padded with zeros.
struct Pieces {
  explicit Pieces(const Shape& weight) : deep(weight[2]), high(ceil_div(weight[3], 3)), wide(ceil_div(weight[4], 3)) {}

  Index count() const { return deep * high * wide; }

  Index deep;
  Index high;
  Index wide;
};

/// A buffer for a transform's 36 planes. They are an odd number of cache lines apart, to avoid cache set conflicts.
class Planes {
 public:
  static Index stride_for(Index floats) { return (ceil_div(floats, 16) | 1) * 16; }

  explicit Planes(Index floats) : stride_(stride_for(floats)), memory_(planes * stride_) {}

  Index stride() const { return stride_; }
  float* plane(Index number = 0) const { return memory_.get() + number * stride_; }

 private:
  Index stride_;
  Buffer<float> memory_;
};

/// The output cut into tiles of 4 by 4 pixels, numbered by sample, depth, row and column.
class Tiles {
 public:
  /// `before` is the padding in front on each axis, which may be negative.
  Tiles(const Array& input, const Shape& output, const Dims& before, const Pieces& pieces);

  Index count() const { return count_; }
  /// The input's channels times the window's pieces.
  Index fan_in() const { return std::ssize(shifts_) * input_.shape()[1]; }
  /// The stride between tiles in a plane. It leaves room for whole vectors, and avoids cache set conflicts.
  Index row_floats() const {
    return Planes::stride_for(fan_in() + (fan_in() % 16 == 0 && shifts_.size() == 1 ? 0 : 16));
  }

  /// Writes tiles `first` to `last` as rows of `to`, from row `first_row` on.
  void transform_inputs(Index first, Index last, const Planes& to, Index first_row) const;
  /// Writes the same tiles of `dy` as rows of panels, each of which has room for `rows`.
  void transform_gradients(const Array& dy, Index first, Index last, const Planes& to, Index first_row,
                           Index rows) const;
  /// Where the pixels of a tile start in a channels-last output; -1 for those outside it.
  std::array<Index, 16> output_offsets(Index tile) const;

 private:
  struct Corner {
    Index sample, z, y, x;
  };
  Corner corner_of(Index tile) const;

  const Array& input_;
  Shape output_;
  /// For each piece, the offset from a tile's corner in the output to its corner in the input.
  std::vector<Corner> shifts_;
  Index rows_;
  Index columns_;
  Index count_;
  std::vector<float> zeros_;
};

}  // namespace kiln::detail::cpu::winograd
