#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>

#include "aten.hpp"
#include "packed_weights.hpp"

namespace kiln {

using namespace detail::libtorch;

Handle LibTorch::borrow(const MemoryView& view) {
  return kernel("from_memory", [&] {
    const auto sizes = sizes_of(view.meta.shape);
    if (view.meta.shape.numel() == 0) return at::empty(sizes, options_of(view.meta));
    return at::from_blob(
        const_cast<void*>(view.data), sizes, list_of(view.strides), [owner = view.owner](void*) {},
        options_of(view.meta));
  });
}

MemoryView LibTorch::lend(Primitive x) {
  const TensorMeta described = meta(x);
  sync(described.device);
  // As another view of the storage, it keeps kernels from writing over that, and from keeping packed copies.
  const auto tensor = std::make_shared<at::Tensor>(Access::take(std::move(x)).detach());
  forget_packed_weight(tensor->storage());
  return {tensor->const_data_ptr(), described, Dims(std::span(tensor->strides())), tensor};
}

}  // namespace kiln
