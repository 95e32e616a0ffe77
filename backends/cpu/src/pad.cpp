#include <ranges>

#include "deferred.hpp"

namespace kiln::detail::cpu {
namespace {

/// Copies each run of output indices that read consecutive input indices, or padding, at once.
Array pad_axis(const Array& x, std::size_t axis, const AxisTaps& taps, const Array& filler) {
  const Shape shape = x.shape().with(axis, taps.output);
  Array out = Array::allocate(x.meta.with(shape), dense_strides(shape, memory_order(x)));
  const auto dim = static_cast<Index>(axis);
  for (Index first = 0, last = 1; first < taps.output; first = last++) {
    const Index cell = taps.cells[first];
    while (last < taps.output && taps.cells[last] == (cell < 0 ? cell : cell + last - first)) ++last;
    const Array part = out.sliced({dim, first, last});
    copy(cell < 0 ? filler.expanded(part.shape()) : x.sliced({dim, cell, cell + last - first}), part);
  }
  return out;
}

}  // namespace

Handle pad(const Taps& taps, Handle x, Scalar value) {
  Array values = take(std::move(x));
  const Array filler = take(Value<Cpu>::full(values.meta.with(Shape{}), value));
  const std::size_t first_axis = values.rank() - taps.size();
  for (std::size_t i = 0; i < taps.size(); ++i) {
    const bool is_unchanged = std::ranges::equal(taps[i].cells, std::views::iota(Index{0}, taps[i].input));
    if (!is_unchanged) values = pad_axis(values, first_axis + i, taps[i], filler);
  }
  return wrap(std::move(values));
}

}  // namespace kiln::detail::cpu
