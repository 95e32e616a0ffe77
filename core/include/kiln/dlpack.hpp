#pragma once

#include "kiln/tensor/memory.hpp"

/// Exchanges tensors with NumPy, PyTorch, ONNX Runtime and others by DLPack, without a copy. Include whichever dlpack.h
/// your program has. `Managed` is its `DLManagedTensorVersioned` or its older `DLManagedTensor`.
namespace kiln {

namespace detail::dlpack {

inline constexpr unsigned major_version = 1;
inline constexpr unsigned read_only_flag = 1;

/// The numbers of `DLDataTypeCode` and of `DLDeviceType`.
int code_of(DType dtype);
int code_of(DeviceType type);
DType dtype_from(int code, int bits, int lanes);
Device device_from(int type, int index);

template <class Managed>
struct Export {
  MemoryView view;
  Dims sizes = view.meta.shape.dims();
  Managed managed = {};
};

}  // namespace detail::dlpack

/// `torch.utils.dlpack.to_dlpack`. Whoever takes the result calls its `deleter`, and must not write to the elements.
template <class Managed, class B, std::size_t Rank, class Kind>
Managed* to_dlpack(const Tensor<B, Rank, Kind>& x) {
  using Export = detail::dlpack::Export<Managed>;
  auto exported = std::make_unique<Export>(Export{memory_of(x)});
  const TensorMeta& meta = exported->view.meta;
  Managed& managed = exported->managed;
  auto& tensor = managed.dl_tensor;
  tensor.data = const_cast<void*>(exported->view.data);
  tensor.device = {static_cast<decltype(tensor.device.device_type)>(detail::dlpack::code_of(meta.device.type)),
                   meta.device.index};
  tensor.ndim = int{Rank};
  tensor.dtype = {static_cast<std::uint8_t>(detail::dlpack::code_of(meta.dtype)),
                  static_cast<std::uint8_t>(8 * size_of(meta.dtype)), 1};
  tensor.shape = const_cast<std::int64_t*>(exported->sizes.begin());
  tensor.strides = const_cast<std::int64_t*>(exported->view.strides.begin());
  if constexpr (requires { managed.version; }) {
    managed.version.major = detail::dlpack::major_version;
    managed.flags = detail::dlpack::read_only_flag;
  }
  managed.deleter = [](Managed* self) { delete static_cast<Export*>(self->manager_ctx); };
  managed.manager_ctx = exported.release();
  return &managed;
}

/// `torch.from_dlpack`, with the rules of `from_memory`. It takes over `managed`, and calls its `deleter` when the last
/// tensor over it is gone, or on an error.
template <Backend B, std::size_t Rank, class Kind = Float, class Managed>
Tensor<B, Rank, Kind> from_dlpack(Managed* managed) {
  detail::require(managed != nullptr, "from_dlpack: the tensor is null");
  const std::shared_ptr<Managed> owner(managed, [](Managed* self) {
    if (self->deleter != nullptr) self->deleter(self);
  });
  if constexpr (requires { managed->version; }) {
    detail::require(managed->version.major == detail::dlpack::major_version,
                    "from_dlpack: the tensor has version {} of DLPack, but Kiln reads 1", managed->version.major);
  }
  const auto& tensor = managed->dl_tensor;
  detail::require(tensor.ndim == int{Rank}, "from_dlpack: the tensor has {} axes, but {} are expected", tensor.ndim,
                  Rank);
  const auto list = [](const std::int64_t* numbers) {
    return numbers != nullptr ? Dims(std::span(numbers, Rank)) : Dims();
  };
  return from_memory<B, Rank, Kind>(
      {.data = static_cast<const std::byte*>(tensor.data) + tensor.byte_offset,
       .meta = {list(tensor.shape),
                detail::dlpack::dtype_from(tensor.dtype.code, tensor.dtype.bits, tensor.dtype.lanes),
                detail::dlpack::device_from(static_cast<int>(tensor.device.device_type), tensor.device.device_id)},
       .strides = list(tensor.strides),
       .owner = owner});
}

}  // namespace kiln
