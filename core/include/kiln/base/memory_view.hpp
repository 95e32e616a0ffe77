#pragma once

#include <memory>

#include "kiln/base/meta.hpp"

namespace kiln {

/// A strided array in memory that Kiln and other code both see.
struct MemoryView {
  const void* data = nullptr;  ///< The element at index 0 of every axis.
  TensorMeta meta;             ///< The shape, the dtype, and the device that `data` is on.
  /// For each axis, the elements from one index to the next. Empty stands for row-major order.
  Dims strides = {};
  /// Keeps the memory alive for as long as a copy of this exists. It may be null for memory that outlives all its uses.
  std::shared_ptr<const void> owner = {};
};

namespace detail {
/// `view` with its strides filled in. Throws if they, or its address, cannot be right.
MemoryView checked(MemoryView view);
}  // namespace detail

}  // namespace kiln
