#include "kiln/base/memory_view.hpp"

#include <algorithm>

namespace kiln {

MemoryView detail::checked(MemoryView view) {
  const TensorMeta& meta = view.meta;
  if (view.strides.empty() || meta.shape.numel() == 0) view.strides = meta.shape.strides();
  require(view.strides.size() == meta.shape.rank(), "from_memory: the strides {} do not fit the shape {}", view.strides,
          meta.shape);
  require(std::ranges::none_of(view.strides, [](std::int64_t stride) { return stride < 0; }),
          "from_memory: the strides are {}, but must not be negative", view.strides);
  require(view.data != nullptr || meta.shape.numel() == 0, "from_memory: the address of {} is null", meta);
  require(reinterpret_cast<std::uintptr_t>(view.data) % size_of(meta.dtype) == 0,
          "from_memory: the address of {} is no multiple of {}", meta, size_of(meta.dtype));
  return view;
}

}  // namespace kiln
