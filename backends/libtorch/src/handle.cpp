#include <ATen/ops/empty_strided.h>

#include <algorithm>

#include "attached.hpp"
#include "kiln/libtorch/interop.hpp"
#include "narrow.hpp"
#include "packed_weights.hpp"

namespace kiln {

std::string to_string(const TchShape& shape) {
  std::string sizes;
  for (const std::int64_t size : shape.dims) sizes += detail::text("{}{}", sizes.empty() ? "" : ", ", size);
  return "TchShape([" + sizes + "])";
}

TensorMeta LibTorch::meta(const Primitive& x) {
  TensorMeta described = detail::libtorch::meta_of(detail::libtorch::Access::impl(x));
  if (detail::libtorch::is_narrow(x)) described.dtype = DType::f32;
  return described;
}

namespace detail::libtorch {
namespace {

using ImplPointer = c10::intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>;

DType dtype_from(at::ScalarType type) {
  for (const DTypeFacts& row : dtype_table) {
    if (to_aten(row.dtype) == type) return row.dtype;
  }
  fail("Kiln has no dtype for LibTorch's {}", c10::toString(type));
}

Device device_from(at::Device device) {
  if (device.is_cpu()) return Device::cpu();
  if (device.is_meta()) return Device::meta();
  if (device.is_cuda()) return Device::cuda(device.index());
  fail("Kiln does not run on LibTorch's device {}", device.str());
}

}  // namespace

Handle::Handle(const Handle& other) : width_(other.width_) {
  if (other.impl_ != nullptr) impl_ = ImplPointer::reclaim_copy(static_cast<c10::TensorImpl*>(other.impl_)).release();
}

void Handle::drop() noexcept { ImplPointer::reclaim(static_cast<c10::TensorImpl*>(impl_)); }

at::Tensor Access::take(Handle x) {
  impl(x);
  at::Tensor held(ImplPointer::reclaim(static_cast<c10::TensorImpl*>(std::exchange(x.impl_, nullptr))));
  if (x.width_ != Width::full) return held.to(at::kFloat);
  return held;
}

Handle Access::wrap(at::Tensor x) {
  Handle handle;
  handle.impl_ = x.unsafeReleaseTensorImpl();
  return handle;
}

const c10::TensorImpl& Access::impl(const Handle& x) {
  require(x.impl_ != nullptr, "a tensor is used after it was moved from");
  return *static_cast<const c10::TensorImpl*>(x.impl_);
}

Handle widened_lazily(Handle x) {
  if (!has_16_bits(x)) return x;
  return Access::with_width(std::move(x), Width::narrow);
}

Handle as_held(Handle x) { return Access::with_width(std::move(x), Width::full); }

at::Tensor share(const Handle& x) { return Access::take(x).detach(); }

Handle adopt(const at::Tensor& x) {
  require(x.defined() && x.layout() == at::kStrided, "from_aten: the tensor must be defined and dense");
  at::Tensor own = x.detach();
  drop_attached(own);  // its maker may have changed the values
  return Access::wrap(std::move(own));
}

at::ScalarType to_aten(DType dtype) {
  switch (dtype) {
    case DType::f32: return at::kFloat;
    case DType::f64: return at::kDouble;
    case DType::f16: return at::kHalf;
    case DType::bf16: return at::kBFloat16;
    case DType::i64: return at::kLong;
    case DType::i32: return at::kInt;
    case DType::u8: return at::kByte;
    case DType::boolean: break;
  }
  return at::kBool;
}

at::Device to_aten(Device device) {
  if (device.type == DeviceType::cpu) return at::kCPU;
  if (device.type == DeviceType::meta) return at::kMeta;
  LibTorch::require_device(device);
  return {at::kCUDA, static_cast<c10::DeviceIndex>(device.index)};
}

at::TensorOptions options_of(const TensorMeta& meta) {
  return at::dtype(to_aten(meta.dtype)).device(to_aten(meta.device));
}

TensorMeta meta_of(const c10::TensorImpl& x) {
  const at::IntArrayRef sizes = x.sizes();
  return {TchShape::to_shape({sizes.data(), sizes.size()}), dtype_from(x.dtype().toScalarType()),
          device_from(x.device())};
}

void rethrow_as_error(std::string_view op) {
  const auto first_line = [](std::string_view message) { return message.substr(0, message.find('\n')); };
  try {
    throw;
  } catch (const Error&) {
    throw;
  } catch (const c10::Error& error) {
    fail("{}: {}", op, first_line(error.what_without_backtrace()));
  } catch (const std::exception& error) {
    fail("{}: {}", op, first_line(error.what()));
  }
}

bool is_reusable(const at::Tensor& x) {
  // Borrowed memory, as from `from_blob`, counts as one owner but cannot be resized.
  const bool is_own =
      x.use_count() == 1 && x.storage().use_count() == 1 && x.storage().resizable() && !x.is_inference();
  if (!is_own || !x.is_non_overlapping_and_dense()) return false;
  forget_packed_weight(x.storage());
  drop_attached(x);
  return true;
}

at::Tensor writable(at::Tensor x) { return is_reusable(x) ? std::move(x) : x.clone(); }

Dims channels_last_strides(at::IntArrayRef sizes) {
  Dims strides = Dims::filled(sizes.size(), 1);
  std::int64_t stride = std::max<std::int64_t>(sizes[1], 1);
  for (std::size_t axis = sizes.size() - 1; axis > 1; --axis) {
    strides[axis] = stride;
    stride *= std::max<std::int64_t>(sizes[axis], 1);
  }
  strides[0] = stride;
  return strides;
}

at::Tensor empty_channels_last(at::IntArrayRef sizes, const at::TensorOptions& options) {
  return at::empty_strided(sizes, list_of(channels_last_strides(sizes)), options);
}

at::Tensor channels_last(at::Tensor x) {
  const Dims strides = channels_last_strides(x.sizes());
  return with_strides(std::move(x), list_of(strides));
}

at::Tensor with_strides(at::Tensor x, at::IntArrayRef strides) {
  if (x.strides() == strides) return x;
  for (std::size_t axis = 0; axis < strides.size(); ++axis) {
    if (x.sizes()[axis] > 1 && x.strides()[axis] != strides[axis])
      return at::empty_strided(x.sizes(), strides, x.options()).copy_(x);
  }
  return x.as_strided(x.sizes(), strides);
}

}  // namespace detail::libtorch
}  // namespace kiln
