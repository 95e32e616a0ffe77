#include "arrays.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "kiln/cpu.hpp"

namespace kiln::detail::c {
namespace {

static_assert(KILN_MAX_RANK == max_rank && KILN_BOOL == dtype_table.size(), "kiln.h must follow DType and max_rank");

MemoryView view_of(const kiln_array& array) {
  require(array.dtype > KILN_NONE && array.dtype <= KILN_BOOL, "its dtype is {}, which is no kiln_dtype", array.dtype);
  require(array.rank >= 0 && array.rank <= KILN_MAX_RANK, "its rank is {}, but must be from 0 to {}", array.rank,
          max_rank);
  const auto rank = static_cast<std::size_t>(array.rank);
  const Shape shape(Dims(std::span(array.shape, rank)));
  const Dims strides(std::span(array.strides, rank));
  double extent = 0;
  for (std::size_t axis = 0; axis < rank; ++axis)
    extent += static_cast<double>(shape[axis]) * static_cast<double>(strides[axis]);
  require(extent < static_cast<double>(most_elements), "its strides {} reach beyond any memory", strides);
  return checked(MemoryView{.data = array.data,
                            .meta = {shape, static_cast<DType>(array.dtype - 1)},
                            .strides = strides == Dims::filled(rank, 0) ? Dims() : strides});
}

/// Whether two elements may have one address. The axes are in memory order.
bool may_overlap(const MemoryView& view) {
  std::int64_t extent = 1;
  for (std::size_t axis = view.strides.size(); axis-- > 0;) {
    if (view.meta.shape[axis] > 1 && view.strides[axis] < extent) return true;
    extent += (view.meta.shape[axis] - 1) * view.strides[axis];
  }
  return false;
}

/// Fills the part of `view` at `out` that has the axes from `axis` on, and returns where the next part's values are.
const std::byte* fill(const MemoryView& view, std::size_t axis, std::byte* out, const std::byte* in) {
  const auto width = static_cast<std::int64_t>(size_of(view.meta.dtype));
  const std::size_t rank = view.meta.shape.rank();
  if (axis == rank || (axis + 1 == rank && view.strides[axis] == 1)) {
    const std::int64_t bytes = axis == rank ? width : width * view.meta.shape[axis];
    std::memcpy(out, in, static_cast<std::size_t>(bytes));
    return in + bytes;
  }
  for (std::int64_t i = 0; i < view.meta.shape[axis]; ++i)
    in = fill(view, axis + 1, out + i * view.strides[axis] * width, in);
  return in;
}

}  // namespace

std::optional<Place> Place::of(const kiln_array& array, std::string name) {
  if (array.dtype == KILN_NONE && array.data == nullptr) return std::nullopt;
  MemoryView view = in_context(name, [&] { return view_of(array); });
  return Place{std::move(name), std::move(view)};
}

Dims Place::memory_order() const {
  std::vector<std::int64_t> order(view.strides.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](std::int64_t axis) { return view.strides[axis]; });
  return Dims(std::span<const std::int64_t>(order));
}

Array Place::borrowed() const { return Dynamic::from_inner(AnyBackend::wrap<Cpu>(Cpu::borrow(view))); }

Array Place::copied() const { return Array::from(Dynamic::read(borrowed()), Device::cpu()); }

void Place::require_like(const TensorMeta& wanted) const {
  require(view.meta == wanted, "{} is {}, but must be {}", name, view.meta, wanted);
}

void require_list(const void* first, int count, std::size_t most, std::string_view role) {
  require(count >= 0 && std::cmp_less_equal(count, most), "the count of {}s is {}, but must be from 0 to {}", role,
          count, most);
  require(first != nullptr || count == 0, "the list of {}s is null", role);
}

Places places_of(const kiln_array* arrays, int count, std::size_t total, std::string_view role) {
  require_list(arrays, count, total, role);
  Places places(total);
  for (int i = 0; i < count; ++i) places[i] = Place::of(arrays[i], text("{} {}", role, i));
  return places;
}

void Results::add(const std::optional<Place>& place, const Array& values) {
  if (!place) return;
  place->require_like(values.meta());
  if (place->view.meta.shape.numel() == 0) return;
  const Dims order = place->memory_order();
  MemoryView target{place->view.data, op::Permute{order}.infer(values.meta())};
  for (const std::int64_t axis : order) target.strides.push_back(place->view.strides[axis]);
  require(!may_overlap(target), "{} has the strides {}, with which its elements overlap", place->name,
          place->view.strides);
  results_.emplace_back(target, Dynamic::read(permute(values.detach(), order)));
}

void Results::write() const {
  for (const auto& [target, values] : results_)
    fill(target, 0, static_cast<std::byte*>(const_cast<void*>(target.data)), values.bytes().data());
}

kiln_port port_of(const char* name, DType dtype, const std::optional<Dims>& shape) {
  kiln_port port{name, static_cast<std::int32_t>(dtype) + 1, shape ? static_cast<std::int32_t>(shape->size()) : -1, {}};
  if (shape) std::ranges::copy(*shape, port.shape);
  return port;
}

}  // namespace kiln::detail::c
