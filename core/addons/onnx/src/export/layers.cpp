// Linear layers, norms, convs, pools and resampling.

#include "captured_node.hpp"

namespace kiln::detail::onnx {
namespace {

Name linear_layer(const CapturedNode& node) {
  if (node.meta(0).shape.rank() == 2) return node.add("Gemm", node.operands(), {{"transB", 1}});
  const Name y = node.add("MatMul", {node[0], node.add("Transpose", {node[1]})});
  return node.size() > 2 ? node.add("Add", {y, node[2]}) : y;
}

Name norm_layer(const CapturedNode& node, const op::Norm& op) {
  if (op.kind == NormKind::layer_norm)
    return node.add("LayerNormalization", node.operands(),
                    {{"axis", -static_cast<std::int64_t>(node.meta(1).shape.rank())}, {"epsilon", op.eps}});
  const auto for_groups = [&](int value) {
    return node.literal(TensorData::full({op.groups}, value, node.result().dtype));
  };
  const Name groups = node.add("Reshape", {node[0], node.integers({0, op.groups, -1})});
  const Name plain = node.add("InstanceNormalization", {groups, for_groups(1), for_groups(0)}, {{"epsilon", op.eps}});
  const Name channels = node.integers(as_list(Dims{-1} + Dims::filled(node.result().shape.rank() - 2, 1)));
  const Name scaled = node.add(
      "Mul", {node.add("Reshape", {plain, node.add("Shape", {node[0]})}), node.add("Reshape", {node[1], channels})});
  return node.add("Add", {scaled, node.add("Reshape", {node[2], channels})});
}

Name rms_norm_layer(const CapturedNode& node, const op::RmsNorm& op) {
  const std::size_t rank = node.result().shape.rank();
  const Name axes = node.integers(as_list(Dims::range(rank - node.meta(1).shape.rank(), rank)));
  const Name mean = node.add("ReduceMean", {node.add("Mul", {node[0], node[0]}), axes});
  return node.add(
      "Mul",
      {node.add("Div",
                {node[0], node.add("Sqrt", {node.add("Add", {mean, node.number(op.eps_for(node.result().dtype))})})}),
       node[1]});
}

Settings window_settings(const CapturedNode& node, const Window& window, bool is_same) {
  Settings settings{{"kernel_shape", as_list(window.each(&WindowAxis::kernel))},
                    {"strides", as_list(window.each(&WindowAxis::stride))}};
  const auto is_all_ones = [&](std::int64_t WindowAxis::* field) {
    return window.each(field) == Dims::filled(window.rank, 1);
  };
  if (!is_all_ones(&WindowAxis::dilation)) settings["dilations"] = as_list(window.each(&WindowAxis::dilation));
  // Only under a stride does "same" depend on the input's size.
  if (is_same && !is_all_ones(&WindowAxis::stride) && !node.has_fixed_sizes_from(2))
    settings["auto_pad"] = "SAME_UPPER";
  else
    settings["pads"] = as_list(window.each(&WindowAxis::before) + window.each(&WindowAxis::after));
  return settings;
}

Settings pool_settings(const CapturedNode& node, const auto& options) {
  Settings settings = window_settings(node, options.window(node.meta(0).example()), options.padding.same);
  settings["ceil_mode"] = int{options.ceil_mode};
  return settings;
}

/// ONNX counts the indices through the whole tensor, and Kiln within each channel.
template <std::size_t Axes>
std::optional<Names> max_pool_with_indices(const CapturedNode& node) {
  const auto* op = node.as<op::MaxPoolWithIndices<Axes>>();
  if (op == nullptr) return std::nullopt;
  const Names pooled = node.add_with_outputs("MaxPool", {node[0]}, pool_settings(node, op->options), 2);
  return Names{pooled[0], node.add("Mod", {pooled[1], node.sizes({node.meta(0).shape.from(2).sym_numel()})})};
}

/// A transposed conv without padding, which is then cropped or filled up to the input's size.
template <std::size_t Axes>
Name conv_input_gradient(const CapturedNode& node, const ConvOptions<Axes>& options) {
  // Under a stride, the padding "same" needs the real sizes.
  const bool needs_sizes = options.padding.same && options.stride != 1;
  const TensorMeta& x = node.meta(0);
  const TensorMeta sample = needs_sizes ? x.with(x.shape.with(0, 1)) : x.example();
  const Window window = conv_geometry(options, sample, node.meta(1)).window;
  const Name whole = node.add("ConvTranspose", {node[2], node[1]},
                              {{"strides", as_list(options.stride.dims())},
                               {"dilations", as_list(options.dilation.dims())},
                               {"group", options.groups}});
  Dims before;
  Dims after;
  for (std::size_t i = 0; i < Axes; ++i) {
    const SymInt covered = (node.meta(2).shape.dims().sym(i + 2) - 1) * window[i].stride + window[i].reach();
    before.push_back(window[i].before);
    after.push_back(sym_max(0, x.shape.dims().sym(i + 2) + window[i].before - covered));
  }
  const Name axes = node.integers(as_list(Dims::range(2, Axes + 2)));
  const Name filled = node.add("Pad", {whole, node.sizes(Dims::filled(Axes, 0) + after), "", axes});
  const Name starts = node.sizes(before);
  return node.add("Slice", {filled, starts, node.add("Add", {starts, node.sizes(x.shape.from(2).dims())}), axes});
}

template <std::size_t Axes>
Ints listed_pads(const Padding<Axes>& padding) {
  require(!padding.same, "Kiln cannot export its padding \"same\"; give the amounts");
  Ints pads(2 * Axes);
  for (std::size_t i = 0; i < Axes; ++i)
    std::tie(pads[i], pads[Axes + i]) = std::tie(padding.sides[i].before, padding.sides[i].after);
  return pads;
}

/// An adaptive pool, by gathering each window.
Name adaptive_pool(const CapturedNode& node, const Dims& output, bool averages) {
  if (Shape(output).numel() == 1) return node.add(averages ? "GlobalAveragePool" : "GlobalMaxPool", {node[0]});
  Name x = node[0];
  for (std::size_t i = 0; const AxisTaps& taps : adaptive_taps(node.meta(0).shape.from(2), output)) {
    // A window that is shorter than the longest repeats its first cell, which then counts as 0.
    Ints cells = taps.cells;
    std::vector<double> shares;
    for (auto first = cells.begin(); first != cells.end(); first += taps.width) {
      const auto length = static_cast<double>(taps.width - std::count(first, first + taps.width, -1));
      for (std::int64_t& cell : std::span(first, taps.width))
        shares.push_back(std::exchange(cell, cell < 0 ? *first : cell) < 0 ? 0 : 1 / length);
    }
    const auto dim = static_cast<std::int64_t>(2 + i++);
    const Shape table{taps.output, taps.width};
    x = node.add("Gather", {x, node.literal(TensorData::from(cells, table))}, {{"axis", dim}});
    if (averages)
      x = node.add(
          "Mul",
          {x, node.literal(
                  TensorData::from(shares, table + Dims::filled(output.size() - i, 1)).cast(node.result().dtype))});
    x = node.add(averages ? "ReduceSum" : "ReduceMax", {x, node.integers({dim + 1})}, {{"keepdims", 0}});
  }
  return x;
}

template <std::size_t Axes>
Name interpolation(const CapturedNode& node, const InterpolateOptions<Axes>& options) {
  const bool is_nearest = options.mode == InterpolateMode::nearest;
  const Settings settings{{"mode", std::string(to_string(options.mode))},
                          {"nearest_mode", "floor"},
                          {"coordinate_transformation_mode", is_nearest              ? "asymmetric"
                                                             : options.align_corners ? "align_corners"
                                                                                     : "half_pixel"}};
  if (options.scale_factor[0] == 0)
    return node.add("Resize", {node[0], "", "", node.sizes(node.result().shape.dims())}, settings);
  const Name scales =
      node.literal(TensorData::from(as_list(Dims{1, 1} + options.scale_factor.dims()), {Axes + 2}).cast(DType::f32));
  return node.add("Resize", {node[0], "", scales}, settings);
}

/// The opset that is written has no circular padding. `pads` has the amounts before the last axes, then those after.
Name wrapped_around(const CapturedNode& node, const Ints& pads) {
  const std::int64_t axes = std::ssize(pads) / 2;
  Name x = node[0];
  for (std::int64_t axis = 0; axis < axes; ++axis) {
    const auto part = [&](std::int64_t start, std::int64_t stop) {
      return node.add("Slice", {x, node.integers({start}), node.integers({stop}), node.integers({axis - axes})});
    };
    const std::int64_t before = pads[axis];
    const std::int64_t after = pads[axis + axes];
    if (before < 0 || after < 0) x = part(std::max<std::int64_t>(-before, 0), after < 0 ? after : INT64_MAX);
    Names parts{x};
    if (before > 0) parts.insert(parts.begin(), part(-before, INT64_MAX));
    if (after > 0) parts.push_back(part(0, after));
    x = node.add("Concat", parts, {{"axis", axis - axes}});
  }
  return x;
}

template <std::size_t Axes>
std::optional<Name> spatial_layer(const CapturedNode& node) {
  const auto with = [](Settings settings, Settings more) {
    settings.merge(more);
    return settings;
  };
  if (const auto* op = node.as<op::Conv<Axes>>()) {
    const Window window = conv_geometry(op->options, node.meta(0).example(), node.meta(1)).window;
    return node.add("Conv", node.operands(),
                    with(window_settings(node, window, op->options.padding.same), {{"group", op->options.groups}}));
  }
  if (const auto* op = node.as<op::ConvTranspose<Axes>>()) {
    const auto& [stride, padding, extra, dilation, groups] = op->options;
    return node.add("ConvTranspose", node.operands(),
                    {{"strides", as_list(stride.dims())},
                     {"pads", listed_pads(padding)},
                     {"output_padding", as_list(extra.dims())},
                     {"dilations", as_list(dilation.dims())},
                     {"group", groups}});
  }
  if (const auto* op = node.as<op::ConvBackwardInput<Axes>>()) return conv_input_gradient(node, op->options);
  if (const auto* op = node.as<op::MaxPool<Axes>>())
    return node.add("MaxPool", {node[0]}, pool_settings(node, op->options));
  if (const auto* op = node.as<op::AvgPool<Axes>>())
    return node.add(
        "AveragePool", {node[0]},
        with(pool_settings(node, op->options), {{"count_include_pad", int{op->options.count_include_pad}}}));
  if (const auto* op = node.as<op::AdaptiveAvgPool<Axes>>())
    return adaptive_pool(node, op->options.output_size.dims(), true);
  if (const auto* op = node.as<op::AdaptiveMaxPool<Axes>>())
    return adaptive_pool(node, op->options.output_size.dims(), false);
  if (const auto* op = node.as<op::Interpolate<Axes>>()) return interpolation(node, op->options);
  const auto* op = node.as<op::Pad<Axes>>();
  if (op == nullptr) return std::nullopt;
  if (op->options.mode == PadMode::circular) return wrapped_around(node, listed_pads(op->options.padding));
  const std::size_t rank = node.result().shape.rank();
  const std::string mode = op->options.mode == PadMode::replicate ? "edge" : std::string(to_string(op->options.mode));
  return node.add("Pad",
                  {node[0], node.integers(listed_pads(op->options.padding)), node.number(op->options.value),
                   node.integers(as_list(Dims::range(rank - Axes, rank)))},
                  {{"mode", mode}});
}

}  // namespace

std::optional<Names> write_layer(const CapturedNode& node) {
  if (node.as<op::Linear>() != nullptr) return Names{linear_layer(node)};
  if (const auto* op = node.as<op::Norm>(); op != nullptr && op->kind != NormKind::batch_norm)
    return Names{norm_layer(node, *op)};
  if (const auto* op = node.as<op::RmsNorm>()) return Names{rms_norm_layer(node, *op)};
  if (const auto* op = node.as<op::BatchNormInference>())
    return Names{node.add("BatchNormalization", node.operands(), {{"epsilon", op->eps}})};
  for (const auto layer : {spatial_layer<1>, spatial_layer<2>, spatial_layer<3>}) {
    if (const std::optional<Name> result = layer(node)) return Names{*result};
  }
  for (const auto pool : {max_pool_with_indices<1>, max_pool_with_indices<2>, max_pool_with_indices<3>}) {
    if (std::optional<Names> results = pool(node)) return results;
  }
  return std::nullopt;
}

}  // namespace kiln::detail::onnx
