#include "conv/tiles.hpp"

namespace kiln::detail::cpu::winograd {

Tiles::Tiles(const Array& input, const Shape& output, const Dims& before, const Pieces& pieces)
    : input_(input),
      output_(output),
      rows_(ceil_div(output[3], tile_side)),
      columns_(ceil_div(output[4], tile_side)),
      count_(output[0] * output[2] * rows_ * columns_),
      zeros_(static_cast<std::size_t>(std::max(input.shape()[1], output[1]))) {
  for (Index z = 0; z < pieces.deep; ++z) {
    for (Index y = 0; y < pieces.high; ++y) {
      for (Index x = 0; x < pieces.wide; ++x)
        shifts_.push_back({0, z - before[0], 3 * y - before[1], 3 * x - before[2]});
    }
  }
}

Tiles::Corner Tiles::corner_of(Index tile) const {
  const Index slice = tile / columns_ / rows_;
  return {slice / output_[2], slice % output_[2], tile / columns_ % rows_ * tile_side, tile % columns_ * tile_side};
}

void Tiles::transform_inputs(Index first, Index last, const Planes& to, Index first_row) const {
  const Shape& shape = input_.shape();
  const Index channels = shape[1];
  const Index row_step = row_floats();
  const auto is_within = [](Index cell, Index size) {
    return static_cast<std::uint64_t>(cell) < static_cast<std::uint64_t>(size);
  };
  std::array<const float*, planes> pixels{};
  for (Index tile = first; tile < last; ++tile) {
    const Corner corner = corner_of(tile);
    float* row = to.plane() + (first_row + tile - first) * row_step;
    for (const Corner& shift : shifts_) {
      const Index z = corner.z + shift.z;
      const Index left = corner.x + shift.x;
      const float** next = pixels.data();
      for (Index y = corner.y + shift.y, end = y + 6; y < end; ++y) {
        const Index width = is_within(z, shape[2]) && is_within(y, shape[3]) ? shape[4] : 0;
        const Index line = ((corner.sample * shape[2] + z) * shape[3] + y) * shape[4];
        for (Index x = left; x < left + 6; ++x)
          *next++ = is_within(x, width) ? input_.as<float>() + (line + x) * channels : zeros_.data();
      }
      simd().transform_input(pixels.data(), channels, std::exchange(row, row + channels), to.stride());
    }
  }
}

void Tiles::transform_gradients(const Array& dy, Index first, Index last, const Planes& to, Index first_row,
                                Index rows) const {
  const Index width = simd().panel_width;
  const Index channels = output_[1];
  std::array<const float*, 16> pixels{};
  for (Index tile = first; tile < last; ++tile) {
    std::ranges::transform(output_offsets(tile), pixels.begin(),
                           [&](Index offset) { return offset < 0 ? zeros_.data() : dy.as<float>() + offset; });
    for (Index k = 0; k < channels; k += width) {
      simd().transform_gradient(pixels.data(), k, std::min(width, channels - k),
                                to.plane() + k * rows + (first_row + tile - first) * width, to.stride());
    }
  }
}

std::array<Index, 16> Tiles::output_offsets(Index tile) const {
  const Corner corner = corner_of(tile);
  std::array<Index, 16> offsets{};
  Index* next = offsets.data();
  for (Index y = corner.y; y < corner.y + tile_side; ++y) {
    const Index line = ((corner.sample * output_[2] + corner.z) * output_[3] + y) * output_[4];
    for (Index x = corner.x; x < corner.x + tile_side; ++x)
      *next++ = y < output_[3] && x < output_[4] ? (line + x) * output_[1] : -1;
  }
  return offsets;
}

}  // namespace kiln::detail::cpu::winograd
