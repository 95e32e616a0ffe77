#include <cstring>

#include "deferred.hpp"
#include "kiln/base/elements.hpp"

namespace kiln {

using namespace detail::cpu;

void Cpu::require_device(Device device) {
  detail::require(device == Device::cpu(), "the cpu backend does not run on the device {}; the libtorch backend may",
                  device);
}

TensorData Cpu::read(const Primitive& x) {
  const Array values = take(x);
  TensorData data = TensorData::allocate(values.shape(), values.dtype());
  copy(values, {values.meta, values.shape().strides(), data.mutable_bytes().data(), nullptr});
  return data;
}

Handle Cpu::run(const op::Constant& op) {
  require_device(op.device);
  Array given{op.data.meta(), op.data.shape().strides(), const_cast<std::byte*>(op.data.bytes().data()), nullptr};
  if (op.data.is_sealed()) {
    given.storage = std::make_shared<Storage>(0);
    given.storage->bytes = std::ssize(op.data.bytes());
    given.storage->outside_owner = std::make_shared<TensorData>(op.data);
    given.storage->is_read_only = true;
    return wrap(std::move(given));
  }
  Array out = Array::allocate(given.meta);
  copy(given, out);
  return wrap(std::move(out));
}

Handle Cpu::run(const op::Full& op) {
  require_device(op.device);
  Array out = Array::allocate({op.shape, op.dtype});
  detail::with_element(op.dtype, [&]<class T>(T) {
    const T value = detail::element_of<T>(op.value);
    parallel_for(out.numel(), 1,
                 [&](Index first, Index last) { std::fill(out.as<T>() + first, out.as<T>() + last, value); });
  });
  return wrap(std::move(out));
}

Handle Cpu::run(const op::Cast& op, Primitive x) { return wrap(converted(take(std::move(x)), op.dtype)); }

}  // namespace kiln
