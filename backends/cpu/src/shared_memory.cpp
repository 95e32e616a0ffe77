#include "deferred.hpp"

namespace kiln {

using namespace detail::cpu;

Handle Cpu::borrow(const MemoryView& view) {
  require_device(view.meta.device);
  if (view.meta.shape.numel() == 0) return wrap(Array::allocate(view.meta));
  const auto storage = std::make_shared<Storage>(0);
  storage->outside_owner = view.owner;
  storage->outside_users = 1;
  return wrap_view({view.meta, view.strides, static_cast<std::byte*>(const_cast<void*>(view.data)), storage});
}

MemoryView Cpu::lend(Primitive x) {
  Array array = take(std::move(x));
  // Work that was put off must see the elements as they are now.
  if (array.storage.use_count() > 1) sync(Device::cpu());
  // Few libraries take the negative strides of a flipped view.
  if (std::ranges::any_of(array.strides, [](Index stride) { return stride < 0; })) array = contiguous(std::move(array));
  const std::shared_ptr<Storage> storage = array.storage;
  const std::scoped_lock lock(storage->packed_mutex);
  storage->packed.reset();
  storage->packed_key.clear();
  ++storage->outside_users;
  return {array.data, array.meta, array.strides,
          std::shared_ptr<const void>(array.data, [storage](const void*) { --storage->outside_users; })};
}

}  // namespace kiln
