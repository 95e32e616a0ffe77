#include "kiln/ops/window.hpp"

#include <algorithm>

#include "window_rules.hpp"

namespace kiln {

Dims Window::each(std::int64_t WindowAxis::* field) const {
  Dims values;
  for (const WindowAxis& axis : *this) values.push_back(axis.*field);
  return values;
}

Window Window::lifted_to(std::size_t wider_rank) const {
  Window wider{std::max(rank, wider_rank)};
  std::ranges::copy(*this, wider.axes.data() + wider.rank - rank);
  return wider;
}

namespace detail {

AnyPadding AnyPadding::parse(std::string_view word) {
  require(word == "same" || word == "valid", R"(the padding "{:.40}" is neither "same" nor "valid")", word);
  return {.same = word == "same"};
}

AnyPadding AnyPadding::parse(const Json& json, std::size_t axes) {
  if (json.type() == Json::Type::string) return parse(std::string_view(json.string()));
  const bool listed = json.type() == Json::Type::array;
  if (listed && json.items().size() != axes) fail("expected {} entries, not {:.60}", axes, json.dump());
  AnyPadding padding;
  for (std::size_t axis = 0; axis < axes; ++axis) {
    const Dims pair = per_axis_from_json(listed ? json.items()[axis] : json, 2);
    padding.sides[axis] = {pair[0], pair[1]};
  }
  return padding;
}

Json AnyPadding::json(std::size_t axes) const {
  if (same) return "same";
  Json list = Json::array();
  for (const auto [before, after] : std::span(sides).first(axes)) {
    list.push_back(before == after ? Json(before) : Json::array({before, after}));
  }
  return list;
}

Dims per_axis_from_json(const Json& json, std::size_t axes) {
  if (json.type() != Json::Type::array) return Dims::filled(axes, json.integer());
  if (json.items().size() != axes) fail("expected {} entries, not {:.60}", axes, json.dump());
  return from_json<Dims>(json);
}

void check_range(const Check& check, std::string_view option, const Dims& values, std::int64_t lowest) {
  const auto fits = [&](std::int64_t value) { return value >= lowest && value <= largest_option; };
  check(std::ranges::all_of(values.example(), fits), "{} is {}, but each entry must be from {} to {}", option, values,
        lowest, largest_option);
}

void check_spatial(const Check& check, const TensorMeta& x, std::size_t axes) {
  check.is_float("input", x);
  check.has_rank("input", x, axes + 2);
  check(x.shape.example().from(1).numel() > 0, "the input {} is empty; only its batch axis may be", x.shape);
}

Window checked_window(const Check& check, const Shape& input, const Dims& kernel, const Dims& stride,
                      const AnyPadding& padding, const Dims& dilation) {
  check_range(check, "kernel_size", kernel, 1);
  check_range(check, "stride", stride, 1);
  check_range(check, "dilation", dilation, 1);
  Window window{input.rank()};
  for (std::size_t i = 0; i < window.rank; ++i) {
    const auto [before, after] = padding.sides[i];
    check_range(check, "padding", {before, after}, 0);
    window.axes[i] = {.input = input[i],
                      .kernel = kernel[i],
                      .stride = stride[i],
                      .dilation = dilation[i],
                      .before = before,
                      .after = after};
  }
  return window;
}

Window slide_window(const Check& check, const Shape& input, const Dims& kernel, const Dims& stride,
                    const AnyPadding& padding, const Dims& dilation, bool ceil_mode) {
  Window window = checked_window(check, input, kernel, stride, padding, dilation);
  for (WindowAxis& axis : std::span(window.axes).first(window.rank)) {
    if (padding.same) {
      const std::int64_t last_start = (axis.input - 1) / axis.stride * axis.stride;
      const std::int64_t total = std::max<std::int64_t>(0, last_start + axis.reach() - axis.input);
      axis.before = total / 2;
      axis.after = total - axis.before;
    }
    const std::int64_t padded = axis.input + axis.before + axis.after;
    const std::int64_t room = padded - axis.reach() + (ceil_mode ? axis.stride - 1 : 0);
    check(room >= 0, "the kernel {} spans {} cells, but the input's axes {} have only {} there, padding included",
          kernel, axis.reach(), input, padded);
    axis.output = window_count(axis.input, axis, padding.same, ceil_mode);
  }
  return window;
}

SymInt window_count(SymInt input, const WindowAxis& axis, bool is_same, bool ceil_mode) {
  if (is_same) return (input - 1) / axis.stride + 1;
  const SymInt room = input + axis.before + axis.after - axis.reach();
  if (!ceil_mode) return room / axis.stride + 1;
  // The last window must not start in the padding.
  return sym_min(room + axis.stride - 1, input + axis.before - 1) / axis.stride + 1;
}

Shape windowed_sizes(const Shape& x, const Window& window, bool is_same, bool ceil_mode) {
  Dims sizes;
  for (const WindowAxis& axis : window)
    sizes.push_back(window_count(x.dims().sym(2 + sizes.size()), axis, is_same, ceil_mode));
  return sizes;
}

Taps taps_of(const Window& window) {
  Taps taps;
  for (const WindowAxis& axis : window) {
    AxisTaps& along = taps.emplace_back(AxisTaps{axis.input, axis.output, axis.kernel});
    along.cells.reserve(static_cast<std::size_t>(axis.output * axis.kernel));
    for (std::int64_t out_index = 0; out_index < axis.output; ++out_index) {
      for (std::int64_t tap = 0; tap < axis.kernel; ++tap) {
        const std::int64_t cell = axis.cell(out_index, tap);
        along.cells.push_back(cell >= 0 && cell < axis.input ? cell : -1);
      }
    }
  }
  return taps;
}

Taps adaptive_taps(const Shape& input, const Dims& output) {
  Taps taps;
  for (std::size_t axis = 0; axis < output.size(); ++axis) {
    AxisTaps& along = taps.emplace_back(AxisTaps{input[axis], output[axis]});
    const auto start = [&](std::int64_t out_index) { return out_index * along.input / along.output; };
    const auto stop = [&](std::int64_t out_index) {
      return ((out_index + 1) * along.input + along.output - 1) / along.output;
    };
    for (std::int64_t out_index = 0; out_index < along.output; ++out_index)
      along.width = std::max(along.width, stop(out_index) - start(out_index));
    for (std::int64_t out_index = 0; out_index < along.output; ++out_index) {
      for (std::int64_t cell = start(out_index); cell < start(out_index) + along.width; ++cell) {
        along.cells.push_back(cell < stop(out_index) ? cell : -1);
      }
    }
  }
  return taps;
}

namespace {

/// Like `plane_taps`, with -1 for padding.
TensorData combined_taps(const Taps& taps) {
  TensorData table = TensorData::full({1, 1}, 0, DType::i64);
  for (const AxisTaps& axis : taps) {
    const Shape outer = table.shape();
    TensorData wider = TensorData::allocate({outer[0], axis.output, outer[1], axis.width}, DType::i64);
    std::int64_t* out = wider.mutable_values<std::int64_t>().data();
    for (std::int64_t row = 0; row < outer[0]; ++row) {
      const TensorData bases = table.row(row);
      for (const std::int64_t* cells = axis.cells.data(); cells != axis.cells.data() + axis.cells.size();
           cells += axis.width) {
        for (const std::int64_t base : bases.values<std::int64_t>()) {
          out = std::transform(cells, cells + axis.width, out,
                               [&](std::int64_t cell) { return base < 0 || cell < 0 ? -1 : base * axis.input + cell; });
        }
      }
    }
    table = wider.reshape({outer[0] * axis.output, outer[1] * axis.width});
  }
  return table;
}

}  // namespace

TensorData plane_taps(const Taps& taps) {
  std::int64_t plane = 1;
  for (const AxisTaps& axis : taps) plane *= axis.input;
  TensorData table = combined_taps(taps);
  std::ranges::replace(table.mutable_values<std::int64_t>(), -1, plane);
  return table;
}

TensorData inside_plane_taps(const Taps& taps) {
  TensorData table = combined_taps(taps);
  const auto width = static_cast<std::size_t>(table.shape()[1]);
  for (std::span rest = table.mutable_values<std::int64_t>(); !rest.empty(); rest = rest.subspan(width)) {
    const std::span row = rest.first(width);
    const std::int64_t last = std::ranges::max(row);
    std::ranges::fill(std::ranges::remove(row, -1), last);
  }
  return table;
}

}  // namespace detail
}  // namespace kiln
