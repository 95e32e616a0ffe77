#pragma once

#include "kiln.h"
#include "kiln/any_backend.hpp"
#include "kiln/autodiff.hpp"
#include "kiln/base/memory_view.hpp"

/// Between the caller's arrays and tensors. All of it runs in a `BackendScope` of `Cpu`.
namespace kiln::detail::c {

using Dynamic = Autodiff<AnyBackend>;
using Array = Value<Dynamic>;

/// An array of the caller's that has been checked.
struct Place {
  /// As in "input 0".
  std::string name;
  MemoryView view;

  /// Nothing for `KILN_NONE`.
  static std::optional<Place> of(const kiln_array& array, std::string name);

  /// The axes from the greatest stride to the least.
  Dims memory_order() const;
  /// A tensor over the memory itself.
  Array borrowed() const;
  Array copied() const;
  void require_like(const TensorMeta& wanted) const;
};

using Places = std::vector<std::optional<Place>>;

/// Throws unless there can be `count` items at `first`.
void require_list(const void* first, int count, std::size_t most, std::string_view role);
/// It has `total` entries, of which those after `count` are left out.
Places places_of(const kiln_array* arrays, int count, std::size_t total, std::string_view role);

/// Results on their way to the caller. None is written until all are there, since a later one may be refused, or may
/// be a view of the same memory.
class Results {
 public:
  /// Does nothing if `place` is left out.
  void add(const std::optional<Place>& place, const Array& values);
  void write() const;

 private:
  /// Both have their axes in the order of the caller's memory.
  std::vector<std::pair<MemoryView, TensorData>> results_;
};

kiln_port port_of(const char* name, DType dtype, const std::optional<Dims>& shape);

}  // namespace kiln::detail::c
