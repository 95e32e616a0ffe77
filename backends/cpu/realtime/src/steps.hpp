#pragma once

#include <functional>

#include "int8.hpp"

namespace kiln::detail::realtime {

using cpu::Array;
using cpu::Index;

enum class Purpose : std::uint8_t {
  /// It stays on the calling thread, and has its weights packed.
  realtime_loop,
  /// It uses all threads, and reads its weights where they are, since they are large.
  tokens,
};

/// A size that grows with the position of a token.
struct ByPosition {
  Index slope = 0;
  Index offset = 0;

  Index at(Index position) const { return slope * position + offset; }
  bool operator==(const ByPosition&) const = default;
};

/// What a plan does when it runs, and the memory that this happens in.
class Steps {
 public:
  explicit Steps(Purpose purpose) : purpose_(purpose) {}

  Purpose purpose() const { return purpose_; }
  /// Memory that no other `Place` refers to any more, or else new memory. A kernel may read a panel's width past its
  /// end.
  Array allocate(const TensorMeta& meta, const Dims& strides);
  void keep(const Array& constant) { constants_.push_back(constant.storage); }
  void add(std::function<void()> step) { steps_.push_back(std::move(step)); }

  void run() const {
    for (const std::function<void()>& step : steps_) step();
  }

 private:
  Purpose purpose_;
  std::vector<std::function<void()>> steps_;
  std::vector<std::shared_ptr<cpu::Storage>> buffers_;
  std::vector<std::shared_ptr<cpu::Storage>> constants_;
};

/// Where a tensor is when the plan runs.
struct Place {
  Array array;
  /// Null for a constant, which has its values already.
  Steps* steps = nullptr;
  /// For a weight that only `Linear` and `IndexSelect` read. The array then has no elements.
  std::shared_ptr<const cpu::QuantizedMatrix> quantized = {};
  /// For the part of a cache that is filled: its length along axis 2. Only attention reads that.
  std::optional<ByPosition> filled = {};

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
  bool is_for_tokens() const { return steps_ != nullptr && steps_->purpose() == Purpose::tokens; }
  /// As `cpu::parts_for`, or 1 in a real-time loop.
  Index parts_for(Index count, Index work) const { return is_for_tokens() ? cpu::parts_for(count, work) : 1; }
  /// `step` must not allocate or lock, and may use other threads only if it `is_for_tokens`.
  void then(std::function<void()> step) const;
  void copy(const Place& from, const Place& to) const;

 private:
  Steps* steps_ = nullptr;
};

/// `x` with the dense `strides`. It is copied only if its own differ.
Place with_strides(const Place& x, const Dims& strides);
inline Place contiguous(const Place& x) { return with_strides(x, x.shape().strides()); }

}  // namespace kiln::detail::realtime
