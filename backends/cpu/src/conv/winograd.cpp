#include "conv/methods.hpp"
#include "conv/tiles.hpp"
#include "product.hpp"

// Each of the 36 planes is a matrix product [tiles, channels] x [channels, filters]. The larger operand is transformed
// block by block, just before its use, so that its transformed form, which is bigger, never leaves the cache.
namespace kiln::detail::cpu::winograd {
namespace {

/// The most floats that one block's planes should take, to stay in the L2 cache.
constexpr Index cached_floats = 96 << 10;
constexpr Index channel_block = 96;

std::vector<Index> steps_of(Index count, Index stride) { return OffsetGrid{{count}, {stride}}.offsets(); }

Index tiles_per_block(Index floats_per_tile, Index fewest) {
  return std::clamp(cached_floats / (planes * floats_per_tile) / tile_rows * tile_rows, fewest, 16 * tile_rows);
}

/// A panel's columns if `filters` are left. The output transform reads whole vectors.
Index whole_vectors(Index filters) { return std::min(simd().panel_width, round_up(filters, simd().lanes)); }

bool has_whole_pieces(const Array& weight) { return weight.shape()[3] % 3 == 0 && weight.shape()[4] % 3 == 0; }

/// Allocates a weight whose height and width are rounded up to multiples of 3, with the filters innermost.
Array whole_pieces(const Shape& weight) {
  const Shape shape = weight.before(3) + Shape{round_up(weight[3], 3), round_up(weight[4], 3)};
  return Array::allocate({shape}, weight_strides(shape));
}

Array filled_up(const Array& weight) {
  if (has_whole_pieces(weight)) return weight;
  Array whole = whole_pieces(weight.shape());
  std::fill_n(whole.as<float>(), whole.numel(), 0.0F);
  copy(weight, whole.view(weight.shape(), whole.strides));
  return whole;
}

/// The offset of the first tap of each 3x3 piece and channel of a weight, as further axes of `outer`.
OffsetGrid piece_rows(const Array& whole, OffsetGrid outer = {}) {
  const Pieces pieces(whole.shape());
  outer.append(pieces.deep, whole.strides[2]);
  outer.append(pieces.high, 3 * whole.strides[3]);
  outer.append(pieces.wide, 3 * whole.strides[4]);
  outer.append(whole.shape()[1], whole.strides[1]);
  return outer;
}

/// `weight` [K, C, D, H, W] in any layout.
class Filters {
 public:
  explicit Filters(const Array& weight)
      : whole_(filled_up(weight)),
        matrix_{whole_.as<float>(), piece_rows(whole_, {{3, 3}, {whole_.strides[3], whole_.strides[4]}}),
                whole_.shape()[0], whole_.strides[0]},
        fan_in_(matrix_.depth.count() / 9),
        offsets_(matrix_.depth.offsets()) {}

  Index panels() const { return matrix_.panels(); }

  /// Transforms `count` rows of one panel from `first` on. `scratch` has room for their 9 taps.
  void transform(Index panel, Index first, Index count, float* scratch, float* to, Index plane) const {
    const Index floats = count * simd().panel_width;
    for (Index tap = 0; tap < 9; ++tap) {
      matrix_.pack_panel(panel, std::span(offsets_.data() + tap * fan_in_ + first, static_cast<std::size_t>(count)),
                         scratch + tap * floats);
    }
    simd().transform_weight(scratch, floats, to, plane);
  }

 private:
  Array whole_;
  RightMatrix<float> matrix_;
  Index fan_in_;
  std::vector<Index> offsets_;
};

/// For many tiles: all filters are transformed first, and cached in the weight's storage if `keeps`.
void correlate_by_tiles(const Tiles& tiles, const Array& weight, const Epilogue& epilogue, const Array& y, bool keeps) {
  const Index width = simd().panel_width;
  const Index fan_in = tiles.fan_in();
  const Index fan_out = y.shape()[1];
  const Index padded_out = round_up(fan_out, width);
  const Index filter_plane = Planes::stride_for(fan_in * padded_out);
  const auto transform_all = [&](std::byte* out) {
    const Filters filters(weight);
    parallel_for(filters.panels(), planes * fan_in * width, [&](Index first, Index last) {
      const Buffer<float> scratch(9 * fan_in * width);
      for (Index panel = first; panel < last; ++panel) {
        filters.transform(panel, 0, fan_in, scratch.get(), reinterpret_cast<float*>(out) + panel * fan_in * width,
                          filter_plane);
      }
    });
  };
  const Index bytes = planes * filter_plane * Index{sizeof(float)};
  const auto filters = keeps ? weight.packed({static_cast<Index>(Packing::winograd)}, bytes, transform_all)
                             : std::make_shared<const Buffer<std::byte>>(bytes);
  if (!keeps) transform_all(filters->get());

  const Index product_row = Planes::stride_for(padded_out);
  const Index block = tiles_per_block(fan_in + fan_out, 4 * tile_rows);
  const std::vector<Index> input_rows = steps_of(block, tiles.row_floats());
  const std::vector<Index> product_rows = steps_of(block, product_row);
  const std::vector<Index> depth = steps_of(fan_in, 1);
  const Finish finish = epilogue.finish_at(0);
  const auto panel_size = static_cast<std::size_t>(fan_in * width);
  const Index parts = parts_for(tiles.count(), 2 * fan_in * fan_out);
  const Index blocks = std::min(tiles.count(), round_up(ceil_div(tiles.count(), block), parts));
  TaskQueue queue(blocks, parts);
  split(parts, parts, [&](Index part, Index, Index) {
    const Planes inputs(block * tiles.row_floats());
    const Planes products(block * product_row);
    queue.drain(part, [&](Index task) {
      const Index start = tiles.count() * task / blocks;
      const Index count = tiles.count() * (task + 1) / blocks - start;
      tiles.transform_inputs(start, start + count, inputs, 0);
      for (Index plane = 0; plane < planes; ++plane) {
        const float* right = reinterpret_cast<const float*>(filters->get()) + plane * filter_plane;
        for (Index k = 0; k < fan_out; k += width) {
          const bool is_last = plane + 1 == planes && k + width >= fan_out;
          multiply_panel(PanelProduct<float>{
              .rows = count,
              .columns = whole_vectors(fan_out - k),
              .depth = fan_in,
              .a = inputs.plane(plane),
              .a_rows = input_rows.data(),
              .a_depth = depth.data(),
              .b = right + k * fan_in,
              .b_stride = width,
              .c = products.plane(plane) + k,
              .c_rows = product_rows.data(),
              .accumulates = false,
              .upcoming = is_last ? std::span<const float>() : std::span(right + (k + width) * fan_in, panel_size)});
        }
      }
      for (Index i = 0; i < count; ++i) {
        simd().transform_output(products.plane() + i * product_row, products.stride(), fan_out,
                                tiles.output_offsets(start + i).data(), finish, y.as<float>());
      }
    });
  });
}

Planes all_inputs(const Tiles& tiles) {
  Planes inputs(tiles.count() * tiles.row_floats());
  parallel_for(tiles.count(), planes * tiles.fan_in(),
               [&](Index first, Index last) { tiles.transform_inputs(first, last, inputs, first); });
  return inputs;
}

/// For many filters: all tiles are transformed first. If `keeps`, a weight that is used again keeps its transform.
void correlate_by_filters(const Tiles& tiles, const Array& weight, const Epilogue& epilogue, const Array& y,
                          bool keeps) {
  const Index width = simd().panel_width;
  const Filters filters(weight);
  const Planes inputs = all_inputs(tiles);
  const Index blocks = ceil_div(tiles.fan_in(), 128);
  const Index block = ceil_div(tiles.fan_in(), blocks);
  const Index filter_plane = Planes::stride_for(block * width);
  const auto block_start = [&](Index panel, Index c) { return (panel * blocks + c / block) * planes * filter_plane; };
  const auto transform_all = [&](std::byte* out) {
    parallel_for(filters.panels(), planes * tiles.fan_in() * width, [&](Index first, Index last) {
      const Buffer<float> scratch(9 * block * width);
      for (Index panel = first; panel < last; ++panel) {
        for (Index c = 0; c < tiles.fan_in(); c += block) {
          filters.transform(panel, c, std::min(block, tiles.fan_in() - c), scratch.get(),
                            reinterpret_cast<float*>(out) + block_start(panel, c), filter_plane);
        }
      }
    });
  };
  const Index floats = block_start(filters.panels(), 0);
  // Transformed filters take four times the room, and this much holds a ResNet's.
  constexpr Index most_kept_bytes = 128 << 20;
  const auto kept = keeps ? weight.packed_if_reused({static_cast<Index>(Packing::winograd), block},
                                                    floats * Index{sizeof(float)}, most_kept_bytes, transform_all)
                          : nullptr;

  const std::vector<Index> input_rows = steps_of(tiles.count(), tiles.row_floats());
  const std::vector<Index> product_rows = steps_of(tiles.count(), width);
  const std::vector<Index> depth = steps_of(block, 1);
  const Index parts = parts_for(filters.panels(), planes * tiles.count() * tiles.fan_in());
  share_out(filters.panels(), ceil_div(32, width), parts, [&](Index first, Index last) {
    const Buffer<float> scratch(9 * block * width);
    const Planes transformed(block * width);
    const Planes products(tiles.count() * width);
    for (Index panel = first; panel < last; ++panel) {
      for (Index c = 0; c < tiles.fan_in(); c += block) {
        const Index count = std::min(block, tiles.fan_in() - c);
        if (!kept) filters.transform(panel, c, count, scratch.get(), transformed.plane(), filter_plane);
        for (Index plane = 0; plane < planes; ++plane) {
          const Index at = block_start(panel, c) + plane * filter_plane;
          const float* right = kept ? reinterpret_cast<const float*>(kept->get()) + at : transformed.plane(plane);
          const bool has_next = kept && at + filter_plane < floats;
          multiply_panel(PanelProduct<float>{
              .rows = tiles.count(),
              .columns = whole_vectors(y.shape()[1] - panel * width),
              .depth = count,
              .a = inputs.plane(plane) + c,
              .a_rows = input_rows.data(),
              .a_depth = depth.data(),
              .b = right,
              .b_stride = width,
              .c = products.plane(plane),
              .c_rows = product_rows.data(),
              .accumulates = c > 0,
              .upcoming = {right + filter_plane, static_cast<std::size_t>(has_next ? filter_plane : 0)}});
        }
      }
      const Index k = panel * width;
      for (Index tile = 0; tile < tiles.count(); ++tile) {
        simd().transform_output(products.plane() + tile * width, products.stride(), std::min(width, y.shape()[1] - k),
                                tiles.output_offsets(tile).data(), epilogue.finish_at(k, k), y.as<float>() + k);
      }
    }
  });
}

void correlate(const Array& x, const Array& weight, const Dims& before, const Epilogue& epilogue, const Array& y,
               bool keeps_filters) {
  const Tiles tiles(x, y.shape(), before, Pieces(weight.shape()));
  if (2 * tiles.count() > y.shape()[1])
    correlate_by_tiles(tiles, weight, epilogue, y, keeps_filters);
  else
    correlate_by_filters(tiles, weight, epilogue, y, keeps_filters);
}

/// Transforms `rows` of one panel of sums, for the filters from `k` on, back into taps of the weight's gradient.
void write_weight_gradient(const float* sums, Index plane, Index first_row, Index rows, Index k, const Array& dw) {
  const Index width = simd().panel_width;
  std::vector<Index> starts(static_cast<std::size_t>(rows));
  piece_rows(dw).fill(first_row, rows, starts.data());
  for (const Index start : starts) {
    simd().transform_weight_gradient(std::exchange(sums, sums + width), plane, std::min(width, dw.shape()[0] - k),
                                     dw.as<float>() + start + k, dw.strides[3], dw.strides[4]);
  }
}

/// For many tiles: each thread sums over its own tiles, and the partial sums are added in a fixed order.
void weight_gradient_by_tiles(const Tiles& tiles, const Array& dy, const Array& dw) {
  const Index width = simd().panel_width;
  const Index fan_in = tiles.fan_in();
  const Index fan_out = dw.shape()[0];
  const Index padded_out = round_up(fan_out, width);
  const Index block = tiles_per_block(fan_in + fan_out, 8 * tile_rows);
  const std::vector<Index> channels = steps_of(fan_in, 1);
  const std::vector<Index> depth = steps_of(block, tiles.row_floats());
  const std::vector<Index> sum_rows = steps_of(fan_in, width);
  const Index parts = parts_for(tiles.count(), 2 * fan_in * fan_out);
  std::vector<Planes> sums;
  while (std::ssize(sums) < parts) sums.emplace_back(fan_in * padded_out);
  split(tiles.count(), parts, [&](Index part, Index first, Index last) {
    const Planes inputs(block * tiles.row_floats());
    const Planes gradients(block * padded_out);
    for (Index start = first; start < last; start += block) {
      const Index count = std::min(block, last - start);
      tiles.transform_inputs(start, start + count, inputs, 0);
      tiles.transform_gradients(dy, start, start + count, gradients, 0, block);
      for (Index plane = 0; plane < planes; ++plane) {
        for (Index k = 0; k < fan_out; k += width) {
          multiply_panel(PanelProduct<float>{.rows = fan_in,
                                             .columns = std::min(width, fan_out - k),
                                             .depth = count,
                                             .a = inputs.plane(plane),
                                             .a_rows = channels.data(),
                                             .a_depth = depth.data(),
                                             .b = gradients.plane(plane) + k * block,
                                             .b_stride = width,
                                             .c = sums[part].plane(plane) + k * fan_in,
                                             .c_rows = sum_rows.data(),
                                             .accumulates = start > first});
        }
      }
    }
  });
  const Index floats = planes * sums[0].stride();
  parallel_for(floats, parts, [&](Index first, Index last) {
    float* total = sums[0].plane() + first;
    for (const Planes& other : std::span(sums).subspan(1))
      simd().binary(BinaryKind::add, last - first, total, other.plane() + first, total);
  });
  parallel_for(padded_out / width, planes * fan_in * width, [&](Index first, Index last) {
    for (Index k = first * width; k < last * width; k += width) {
      write_weight_gradient(sums[0].plane() + k * fan_in, sums[0].stride(), 0, fan_in, k, dw);
    }
  });
}

/// For many filters: each block of the sums is complete at once, and is transformed while it is in the cache.
void weight_gradient_by_filters(const Tiles& tiles, const Array& dy, const Array& dw) {
  const Index width = simd().panel_width;
  const Index fan_out = dw.shape()[0];
  const Index panels = ceil_div(fan_out, width);
  const Planes inputs = all_inputs(tiles);
  const Planes gradients(tiles.count() * panels * width);
  parallel_for(tiles.count(), planes * fan_out, [&](Index first, Index last) {
    tiles.transform_gradients(dy, first, last, gradients, first, tiles.count());
  });
  const std::vector<Index> channels = steps_of(channel_block, 1);
  const std::vector<Index> depth = steps_of(tiles.count(), tiles.row_floats());
  const std::vector<Index> sum_rows = steps_of(channel_block, width);
  parallel_for(panels, planes * tiles.count() * tiles.fan_in(), [&](Index first, Index last) {
    const Planes sums(channel_block * width);
    for (Index c = 0; c < tiles.fan_in(); c += channel_block) {
      const Index rows = std::min(channel_block, tiles.fan_in() - c);
      for (Index k = first * width; k < last * width; k += width) {
        for (Index plane = 0; plane < planes; ++plane) {
          multiply_panel(PanelProduct<float>{.rows = rows,
                                             .columns = std::min(width, fan_out - k),
                                             .depth = tiles.count(),
                                             .a = inputs.plane(plane) + c,
                                             .a_rows = channels.data(),
                                             .a_depth = depth.data(),
                                             .b = gradients.plane(plane) + k * tiles.count(),
                                             .b_stride = width,
                                             .c = sums.plane(plane),
                                             .c_rows = sum_rows.data(),
                                             .accumulates = false});
        }
        write_weight_gradient(sums.plane(), sums.stride(), c, rows, k, dw);
      }
    }
  });
}

}  // namespace

bool applies(const ConvGeometry& conv) {
  const auto is_plain = [](const WindowAxis& axis) { return axis.stride == 1 && axis.dilation == 1; };
  return conv.groups == 1 && std::ranges::all_of(conv.window, is_plain) && conv.window[1].kernel >= 3 &&
         conv.window[2].kernel >= 3;
}

bool pays(const ConvProblem& conv) {
  // The cost, in multiply-adds, of transforming one channel of a tile, and one channel of a filter.
  constexpr double per_tile_channel = 500;
  constexpr double per_filter_channel = 400;
  const auto& [deep, high, wide] = conv.window.axes;
  const auto slices = static_cast<double>(conv.batch * deep.output);
  const double tiles =
      slices * static_cast<double>(ceil_div(high.output, tile_side) * ceil_div(wide.output, tile_side));
  const Index pieces = Pieces(conv.weight()).count();
  const auto pairs = static_cast<double>(conv.in_channels * pieces * conv.out_channels);
  const auto channels = static_cast<double>(round_up(conv.in_channels, simd().lanes) * pieces + conv.out_channels);
  const double cost = tiles * (planes * pairs + per_tile_channel * channels) + per_filter_channel * pairs;
  // Its transforms would magnify bf16's error, so it stays in f32, and then has to beat a faster direct conv.
  if (conv.arithmetic == Arithmetic::bf16 && uses_amx()) return false;
  const double direct_cost = conv.arithmetic == Arithmetic::bf16 ? 0.55 : 0.9;
  return cost < direct_cost * slices * static_cast<double>(high.output * wide.output) *
                    static_cast<double>(conv.weight().numel());
}

void forward(const ConvProblem& conv, const Array& x, const Array& weight, const Epilogue& epilogue, const Array& y) {
  correlate(x, weight, conv.window.each(&WindowAxis::before), epilogue, y, true);
}

// The forward conv, with the kernel flipped and the weight's input and output channels swapped.
void input_gradient(const ConvProblem& conv, const Array& weight, const Array& dy, const Array& dx) {
  Dims before;
  Dims strides{weight.strides[1], weight.strides[0]};
  Index last_tap = 0;
  for (const WindowAxis& axis : conv.window) {
    before.push_back(axis.kernel - 1 - axis.before);
    last_tap += (axis.kernel - 1) * weight.strides[strides.size()];
    strides.push_back(-weight.strides[strides.size()]);
  }
  correlate(dy, weight.view(Shape{conv.in_channels, conv.out_channels} + weight.shape().from(2), strides, last_tap),
            before, {}, dx, false);
}

void weight_gradient(const ConvProblem& conv, const Array& x, const Array& dy, const Array& dw) {
  const Tiles tiles(x, dy.shape(), conv.window.each(&WindowAxis::before), Pieces(dw.shape()));
  const Array whole = has_whole_pieces(dw) ? dw : whole_pieces(dw.shape());
  if (tiles.count() > 2 * conv.out_channels)
    weight_gradient_by_tiles(tiles, dy, whole);
  else
    weight_gradient_by_filters(tiles, dy, whole);
  if (!has_whole_pieces(dw)) copy(whole.view(dw.shape(), whole.strides), dw);
}

}  // namespace kiln::detail::cpu::winograd
