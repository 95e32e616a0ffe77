#pragma once

#include <functional>

#include "array.hpp"

namespace kiln::detail::realtime {

using cpu::Array;
using cpu::Index;

/// What a plan does when it runs, and the memory that this happens in.
class Steps {
 public:
  /// Memory that no other `Place` refers to any more, or else new memory. A kernel may read a panel's width past its
  /// end.
  Array allocate(const TensorMeta& meta, const Dims& strides);
  void keep(const Array& constant) { constants_.push_back(constant.storage); }
  void add(std::function<void()> step) { steps_.push_back(std::move(step)); }

  void run() const {
    for (const std::function<void()>& step : steps_) step();
  }

 private:
  std::vector<std::function<void()>> steps_;
  std::vector<std::shared_ptr<cpu::Storage>> buffers_;
  std::vector<std::shared_ptr<cpu::Storage>> constants_;
};

/// Where a tensor is when the plan runs.
struct Place {
  Array array;
  /// Null for a constant, which has its values already.
  Steps* steps = nullptr;

  const Shape& shape() const { return array.shape(); }
  DType dtype() const { return array.dtype(); }
  bool is_constant() const { return steps == nullptr; }
  Place with(Array view) const { return {std::move(view), steps}; }
};

/// Prepares one op. If all its operands are constants, it runs at once, and its result is one too.
class Operation {
 public:
  explicit Operation(const std::vector<Place>& operands);

  Place result(const TensorMeta& meta, const Dims& strides) const;
  Place result(const TensorMeta& meta) const { return result(meta, meta.shape.strides()); }
  /// The array of an operand or a result, for a step to capture. It does not keep the memory from being used again.
  Array use(const Place& place) const;
  /// `step` must not allocate, lock or start a thread.
  void then(std::function<void()> step) const;
  void copy(const Place& from, const Place& to) const;

 private:
  Steps* steps_ = nullptr;
};

/// `x` with the dense `strides`. It is copied only if its own differ.
Place with_strides(const Place& x, const Dims& strides);
inline Place contiguous(const Place& x) { return with_strides(x, x.shape().strides()); }

}  // namespace kiln::detail::realtime
