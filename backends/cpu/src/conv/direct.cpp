#include <numeric>

#include "conv/methods.hpp"
#include "product.hpp"

namespace kiln::detail::cpu::direct {
namespace {

using Margins = std::array<Sides, 3>;

bool in_bf16(const ConvProblem& conv) { return conv.arithmetic == Arithmetic::bf16; }

/// `x` with zeros around it, so that no product has to test for the edge.
Array padded(const Array& x, const Margins& margins) {
  if (margins == Margins{}) return x;
  Dims sizes = x.shape().dims();
  for (std::size_t i = 0; i < 3; ++i) sizes[i + 2] += margins[i].before + margins[i].after;
  Array out = Array::allocate(x.meta.with(sizes), channels_last_strides(sizes));
  const Index pixel = sizes[1] * static_cast<Index>(size_of(x.dtype()));
  parallel_for(sizes[0] * sizes[2] * sizes[3], sizes[4] * sizes[1], [&](Index first, Index last) {
    for (Index line = first; line < last; ++line) {
      const Index z = line / sizes[3] % sizes[2] - margins[0].before;
      const Index y = line % sizes[3] - margins[1].before;
      std::byte* to = out.data + line * sizes[4] * pixel;
      std::byte* end = to + sizes[4] * pixel;
      if (z >= 0 && z < x.shape()[2] && y >= 0 && y < x.shape()[3]) {
        const Index source = (line / sizes[3] / sizes[2] * x.shape()[2] + z) * x.shape()[3] + y;
        to = std::copy_n(x.data + source * x.shape()[4] * pixel, x.shape()[4] * pixel,
                         std::fill_n(to, margins[2].before * pixel, std::byte{0}));
      }
      std::fill(to, end, std::byte{0});
    }
  });
  return out;
}

/// The padded input, as a matrix with a row for each output pixel and a column for each tap and channel of one group.
struct Unfolded {
  Unfolded(const ConvGeometry& conv, const Array& x) {
    Margins margins;
    for (std::size_t i = 0; i < 3; ++i) {
      const WindowAxis& axis = conv.window[i];
      margins[i] = {axis.before, std::max<Index>(0, axis.cell(axis.output - 1, axis.kernel - 1) + 1 - axis.input)};
    }
    input = padded(x, margins);
    pixels = {{conv.batch}, {input.strides[0]}};
    for (std::size_t i = 0; i < 3; ++i) {
      const WindowAxis& axis = conv.window[i];
      pixels.append(axis.output, axis.stride * input.strides[i + 2]);
      taps.append(axis.kernel, axis.dilation * input.strides[i + 2]);
    }
    taps.append(conv.in_channels / conv.groups, 1);
  }

  Array input;
  OffsetGrid pixels;
  OffsetGrid taps;
};

OffsetGrid weight_rows(const Array& weight) {
  OffsetGrid rows;
  for (const std::size_t axis : {2U, 3U, 4U, 1U}) rows.append(weight.shape()[axis], weight.strides[axis]);
  return rows;
}

template <class T>
RightMatrix<T> filters_of(const Array& weight, Index groups, Index group, bool in_bf16 = false) {
  const Index fan_out = weight.shape()[0] / groups;
  return {weight.as<T>() + group * fan_out * weight.strides[0], weight_rows(weight), fan_out, weight.strides[0],
          in_bf16};
}

/// The groups' panels, one group after the other.
template <class T>
std::shared_ptr<const Buffer<std::byte>> packed_filters(const Array& weight, Index groups, bool in_bf16 = false) {
  const Index group_size = filters_of<T>(weight, groups, 0, in_bf16).packed_size();
  return weight.packed(
      {static_cast<Index>(Packing::direct), groups, in_bf16}, groups * group_size * Index{sizeof(T)},
      [&](std::byte* out) {
        for (Index group = 0; group < groups; ++group)
          filters_of<T>(weight, groups, group, in_bf16).pack(reinterpret_cast<T*>(out) + group * group_size);
      });
}

/// The input indices of one axis that equal `first` modulo the stride. The same taps read all of them.
struct Phase {
  Phase(const WindowAxis& axis, Index first)
      : cells(ceil_div(axis.input - first, axis.stride)), tap_step(axis.stride / std::gcd(axis.stride, axis.dilation)) {
    while (first_tap < axis.kernel && (first + axis.before - first_tap * axis.dilation) % axis.stride != 0) ++first_tap;
    taps = ceil_div(axis.kernel - first_tap, tap_step);
    first_window = (first + axis.before - first_tap * axis.dilation) / axis.stride;
    window_step = -tap_step * axis.dilation / axis.stride;
  }

  Index cells;
  Index tap_step;
  Index first_tap = 0;
  Index taps = 0;
  /// The output index at which the first tap reads input index `first`, and its change with each further tap.
  Index first_window = 0;
  Index window_step = 0;
};

template <class T>
void scatter_phase(const ConvProblem& conv, const Dims& firsts, const Array& weight, const Array& dy,
                   const Margins& margins, const Array& dx) {
  const Index fan_in = conv.in_channels / conv.groups;
  const Index fan_out = conv.out_channels / conv.groups;
  Product<T> product{.a = nullptr,
                     .a_rows = {{conv.batch}, {dy.strides[0]}},
                     .a_depth = {},
                     .b = {nullptr, {}, fan_in, weight.strides[1], in_bf16(conv)},
                     .c = nullptr,
                     .c_rows = {{conv.batch}, {dx.strides[0]}}};
  for (std::size_t i = 0; i < 3; ++i) {
    const Phase phase(conv.window[i], firsts[i]);
    product.a_rows.append(phase.cells, dy.strides[i + 2]);
    product.a_depth.append(phase.taps, phase.window_step * dy.strides[i + 2],
                           (phase.first_window + margins[i].before) * dy.strides[i + 2]);
    product.b.depth.append(phase.taps, phase.tap_step * weight.strides[i + 2], phase.first_tap * weight.strides[i + 2]);
    product.c_rows.append(phase.cells, conv.window[i].stride * dx.strides[i + 2], firsts[i] * dx.strides[i + 2]);
  }
  product.a_depth.append(fan_out, 1);
  product.b.depth.append(fan_out, weight.strides[0]);
  const Index group_size = product.b.packed_size();
  const Buffer<T> packed(conv.groups * group_size);
  std::vector<Product<T>> products(static_cast<std::size_t>(conv.groups), product);
  const Index parts = parts_for(conv.groups, group_size);
  split(conv.groups, parts, [&](Index, Index first, Index last) {
    for (Index group = first; group < last; ++group) {
      Product<T>& own = products[group];
      own.a = dy.as<T>() + group * fan_out;
      own.b.data = weight.as<T>() + group * fan_out * weight.strides[0];
      own.c = dx.as<T>() + group * fan_in;
      own.packed_b = packed.get() + group * group_size;
      own.b.pack(packed.get() + group * group_size, parts > 1 ? 1 : Cpu::threads());
    }
  });
  run_interleaved(products);
}

}  // namespace

void forward(const ConvProblem& conv, const Array& x, const Array& weight, const Epilogue& epilogue, const Array& y) {
  const Unfolded unfolded(conv, x);
  const Index fan_out = conv.out_channels / conv.groups;
  with_real(y.dtype(), [&]<class T>(T) {
    const auto packed = packed_filters<T>(weight, conv.groups, in_bf16(conv));
    std::vector<Finish> finishes(static_cast<std::size_t>(conv.groups));
    std::vector<Product<T>> products;
    for (Index group = 0; group < conv.groups; ++group) {
      const RightMatrix<T> filters = filters_of<T>(weight, conv.groups, group, in_bf16(conv));
      finishes[group] = epilogue.finish_at(0).from_channel(group * fan_out);
      products.push_back({.a = unfolded.input.as<T>() + group * weight.shape()[1],
                          .a_rows = unfolded.pixels,
                          .a_depth = unfolded.taps,
                          .b = filters,
                          .c = y.as<T>() + group * fan_out,
                          .c_rows = {{unfolded.pixels.count()}, {conv.out_channels}},
                          .packed_b = reinterpret_cast<const T*>(packed->get()) + group * filters.packed_size(),
                          .finish = epilogue.is_empty() ? nullptr : &finishes[group]});
    }
    run_interleaved(products);
  });
}

LineWriter pointwise_lines(const Array& x, const Array& weight, const Epilogue& epilogue) {
  return [&x, &epilogue, filters = filters_of<float>(weight, 1, 0), packed = packed_filters<float>(weight, 1)](
             Index line, float* out) {
    const Index channels = x.shape()[1];
    const Index pixels = x.shape().size(-1);
    const Finish finish = epilogue.finish_at(line * pixels * filters.columns);
    Product<float>{.a = x.as<float>() + line * pixels * channels,
                   .a_rows = {{pixels}, {channels}},
                   .a_depth = {{channels}, {1}},
                   .b = filters,
                   .c = out,
                   .c_rows = {{pixels}, {filters.columns}},
                   .packed_b = reinterpret_cast<const float*>(packed->get()),
                   .finish = &finish}
        .run(1);
  };
}

// A strided conv's input gradient is one small conv for each phase, so no zeros are multiplied.
void input_gradient(const ConvProblem& conv, const Array& weight, const Array& dy, const Array& dx) {
  Margins margins;
  for (std::size_t i = 0; i < 3; ++i) {
    const WindowAxis& axis = conv.window[i];
    margins[i] = {std::max<Index>(0, (axis.reach() - 1 - axis.before) / axis.stride),
                  std::max<Index>(0, (axis.input - 1 + axis.before) / axis.stride + 1 - axis.output)};
  }
  const Array source = padded(dy, margins);
  const auto& [deep, high, wide] = conv.window.axes;
  with_real(dx.dtype(), [&]<class T>(T) {
    for (Index z = 0; z < std::min(deep.stride, deep.input); ++z) {
      for (Index y = 0; y < std::min(high.stride, high.input); ++y) {
        for (Index x = 0; x < std::min(wide.stride, wide.input); ++x)
          scatter_phase<T>(conv, {z, y, x}, weight, source, margins, dx);
      }
    }
  });
}

void weight_gradient(const ConvProblem& conv, const Array& x, const Array& dy, const Array& dw) {
  const Unfolded unfolded(conv, x);
  const Index fan_out = conv.out_channels / conv.groups;
  with_real(dw.dtype(), [&]<class T>(T) {
    std::vector<Product<T>> products;
    for (Index group = 0; group < conv.groups; ++group) {
      const RightMatrix<T> gradient{
          dy.as<T>() + group * fan_out, {{unfolded.pixels.count()}, {conv.out_channels}}, fan_out, 1, in_bf16(conv)};
      products.push_back({.a = unfolded.input.as<T>() + group * dw.shape()[1],
                          .a_rows = unfolded.taps,
                          .a_depth = unfolded.pixels,
                          .b = gradient,
                          .c = dw.as<T>() + group * fan_out,
                          .c_rows = weight_rows(dw)});
    }
    run_interleaved(products);
  });
}

}  // namespace kiln::detail::cpu::direct
