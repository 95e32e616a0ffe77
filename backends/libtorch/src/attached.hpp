#pragma once

#include <ATen/core/Tensor.h>

/// A value that goes with one tensor, for a later op that gets this tensor. A view or a copy does not have it.
namespace kiln::detail::libtorch {

template <class T>
struct Attached final : c10::BackendMeta {
  explicit Attached(T given) : value(std::move(given)) {}

  T value;
};

/// No other thread may have `x` yet.
template <class T>
void attach(const at::Tensor& x, T value) {
  x.unsafeGetTensorImpl()->set_backend_meta(c10::make_intrusive<Attached<T>>(std::move(value)));
}

/// Null if `x` has no such value.
template <class T>
const T* attached(const at::Tensor& x) {
  const auto* found = dynamic_cast<const Attached<T>*>(x.unsafeGetTensorImpl()->get_backend_meta());
  return found != nullptr ? &found->value : nullptr;
}

inline void drop_attached(const at::Tensor& x) {
  if (x.unsafeGetTensorImpl()->get_backend_meta() != nullptr) x.unsafeGetTensorImpl()->set_backend_meta(nullptr);
}

/// The values of an i64 tensor on a GPU, if they came from the host. Labels and token ids are so checked without a
/// wait.
struct HostCopy {
  at::Tensor values;
};

}  // namespace kiln::detail::libtorch
