// Convolutions, and the geometry that they share with pools.

#include "operators.hpp"

namespace kiln::detail::onnx {
namespace {

enum AutoPad : std::uint8_t { explicit_pads, valid_pads, same_upper, same_lower };
std::size_t auto_pad_of(const Call& node) {
  return node.string("auto_pad").empty() ? 0
                                         : choice(node, "auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

Shape spatial_sizes(const Array& x) {
  require(x.rank() > 2, "{} has no spatial axes", x.shape());
  return x.shape().from(2);
}

Ints kernel_of(const Call& node, const Array& weight) {
  const Shape sizes = spatial_sizes(weight);
  require(!node.has_attribute("kernel_shape") || std::ranges::equal(node.integers("kernel_shape"), sizes),
          "its kernel_shape is not that of the weight {}", weight.shape());
  return {sizes.begin(), sizes.end()};
}

auto with_conv_options(const Call& node, const Array& x, const Array& weight, const auto& work) {
  const Sliding window(node, spatial_sizes(x), kernel_of(node, weight));
  return with_axes(window.rank(), [&](auto axes) {
    return work(ConvOptions<axes>{window.stride<axes>(), window.padding<axes>(), window.dilation<axes>(),
                                  node.integer("group")});
  });
}

/// What is cropped from each side of the full result. A negative amount adds zeros.
std::vector<Sides> transposed_crops(const Call& node, const Shape& input, const Shape& full) {
  const std::size_t rank = input.rank();
  const std::size_t mode = auto_pad_of(node);
  const Ints pads = per_axis(node, "pads", 2 * rank, 0, 0);
  const Ints extra = per_axis(node, "output_padding", rank, 0, 0);
  const Ints strides = per_axis(node, "strides", rank, 1, 1);
  const Ints wanted = node.integers("output_shape");
  require(wanted.empty() || wanted.size() == rank || wanted.size() == rank + 2, "its output_shape has {} sizes",
          wanted.size());
  std::vector<Sides> crops;
  for (std::size_t i = 0; i < rank; ++i) {
    if (wanted.empty() && mode < same_upper) {
      crops.emplace_back(pads[i], pads[rank + i] - extra[i]);
      continue;
    }
    const std::int64_t size =
        wanted.empty() ? input[i] * strides[i] : table_size(static_cast<double>(wanted[wanted.size() - rank + i]));
    const std::int64_t total = std::max<std::int64_t>(0, full[i] + extra[i] - size);
    const std::int64_t before = mode == same_upper ? total / 2 : total - total / 2;
    crops.emplace_back(before, full[i] - before - size);
  }
  return crops;
}

Array transposed_conv(Call& node) {
  const Shape input = spatial_sizes(node[0]);
  kernel_of(node, node[1]);
  const Ints strides = per_axis(node, "strides", input.rank(), 1, 1);
  const Ints dilations = per_axis(node, "dilations", input.rank(), 1, 1);
  Array y = with_axes(input.rank(), [&](auto axes) {
    ConvTransposeOptions<axes> options{.groups = node.integer("group")};
    for (std::size_t i = 0; i < axes; ++i)
      std::tie(options.stride[i], options.dilation[i]) = std::tie(strides[i], dilations[i]);
    return run(op::ConvTranspose<axes>{options}, node[0], node[1], std::nullopt);
  });
  for (std::size_t axis = 2; const Sides& crop : transposed_crops(node, input, spatial_sizes(y)))
    y = padded(y, axis++, -crop.before, -crop.after, y.scalar(0));
  return node.has(2) ? y + node[2].per_channel(y.rank()) : y;
}

Array columns_to_image(Call& node) {
  const Array& x = node[0];
  const Shape image = Dims(ints_of(node[1]));
  const Ints block = ints_of(node[2]);
  const Sliding window(node, image, block);
  // The place of each tap and window, built up axis by axis. Padding has the place -1.
  Array places = zeros({1, 1}, DType::i64);
  for (const WindowAxis& axis : window.sized_axes()) {
    const Array cells =
        counting(axis.kernel).per_channel(4) * axis.dilation + counting(axis.output) * axis.stride - axis.before;
    const Array outer = places.reshape({places.size(0), 1, places.size(1), 1});
    const Array is_padding = binary(BinaryKind::logical_or, outer < 0, cells != clamped(cells, 0, axis.input - 1));
    places = where(is_padding, -1, outer * axis.input + cells)
                 .reshape({places.size(0) * axis.kernel, places.size(1) * axis.output});
  }
  require(x.rank() == 3, "it takes [N, C * block, windows], not {}", x.shape());
  const Shape planes{x.size(0), x.size(1) / places.size(0)};
  const Array sums = run(op::IndexAdd{2, true}, zeros(planes + Shape{image.numel() + 1}, x.dtype()), places,
                         x.reshape(planes + places.shape()));
  return sums.slice(2, 0, -1).reshape(planes + image);
}

}  // namespace

Ints per_axis(const Call& node, std::string_view name, std::size_t count, std::int64_t otherwise, std::int64_t least) {
  constexpr std::int64_t most = 1 << 24;
  const Ints sizes = node.has_attribute(name) ? node.integers(name) : Ints(count, otherwise);
  require(sizes.size() == count &&
              std::ranges::all_of(sizes, [&](std::int64_t size) { return size >= least && size <= most; }),
          "its {} must be {} numbers from {} to {}", name, count, least, most);
  return sizes;
}

Sliding::Sliding(const Call& node, const Shape& input, const Ints& kernel)
    : input_(input), rounds_up_(node.integer("ceil_mode") != 0 && auto_pad_of(node) == explicit_pads) {
  const std::size_t rank = input.rank();
  require(kernel.size() == rank, "its kernel has {} axes, but the input has {} spatial ones", kernel.size(), rank);
  const std::size_t mode = auto_pad_of(node);
  const Ints strides = per_axis(node, "strides", rank, 1, 1);
  const Ints dilations = per_axis(node, "dilations", rank, 1, 1);
  const Ints pads = mode == explicit_pads ? per_axis(node, "pads", 2 * rank, 0, 0) : Ints(2 * rank);
  for (std::size_t i = 0; i < rank; ++i) {
    require(kernel[i] > 0 && kernel[i] <= 1 << 24, "its kernel has the size {}", kernel[i]);
    WindowAxis axis{.kernel = kernel[i],
                    .stride = strides[i],
                    .dilation = dilations[i],
                    .before = pads[i],
                    .after = pads[rank + i]};
    const SymInt size = input.dims().sym(i);
    if (mode >= same_upper) {
      // A trace holds only for the sizes that give this amount.
      const auto total = static_cast<std::int64_t>(sym_max(0, axis.reach() - 1 - (size - 1) % axis.stride));
      axis.before = mode == same_upper ? total / 2 : total - total / 2;
      axis.after = total - axis.before;
    }
    require(room(axis, size) >= 0, "its window of {} is larger than the padded input {}", axis.reach(), input);
    axes_.push_back(axis);
  }
}

SymInt Sliding::room(const WindowAxis& axis, SymInt size) const {
  return size + axis.before + axis.after - axis.reach() + (rounds_up_ ? axis.stride - 1 : 0);
}

bool Sliding::is_dilated() const {
  return std::ranges::any_of(axes_, [](const WindowAxis& axis) { return axis.dilation != 1; });
}

bool Sliding::has_modest_padding() const {
  return std::ranges::all_of(
      axes_, [](const WindowAxis& axis) { return 2 * std::max(axis.before, axis.after) <= axis.kernel; });
}

std::vector<WindowAxis> Sliding::sized_axes() const {
  std::vector<WindowAxis> axes = axes_;
  for (std::size_t i = 0; WindowAxis& axis : axes) {
    axis.input = input_[i++];
    axis.output = room(axis, axis.input) / axis.stride + 1;
    // No window starts in the padding at the end.
    if (rounds_up_ && axis.cell(axis.output - 1, 0) >= axis.input) --axis.output;
  }
  return axes;
}

Array convolved(const Call& node, Array x, const Array& weight, const std::optional<AnyBackend::Primitive>& bias) {
  return with_conv_options(node, x, weight, [&]<std::size_t Axes>(const ConvOptions<Axes>& options) {
    return run(op::Conv<Axes>{options}, std::move(x), weight, bias);
  });
}

ConvGeometry geometry_of(const Call& node, const Array& x, const Array& weight) {
  return with_conv_options(node, x, weight,
                           [&](const auto& options) { return conv_geometry(options, {x.shape()}, {weight.shape()}); });
}

void add_convs(KernelTable& table) {
  table["Conv"] = one([](Call& node) {
    const std::optional<Array> exact = conv_of_dequantized(node);
    return exact ? *exact : convolved(node, node.take(0), node[1], node.optional(2));
  });
  table["ConvTranspose"] = one(transposed_conv);
  table["Col2Im"] = one(columns_to_image);
}

}  // namespace kiln::detail::onnx
