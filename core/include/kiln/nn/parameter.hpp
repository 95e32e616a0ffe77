#pragma once

#include <mutex>

#include "kiln/base/buffer_pool.hpp"
#include "kiln/ops/conv.hpp"
#include "kiln/ops/round_weights.hpp"
#include "kiln/tensor/tensor.hpp"

/// The fields that hold a model's state: parameters, buffers and the training mode.
namespace kiln::detail {

/// `x` on the backend under all its layers of `Autodiff`.
template <class B, std::size_t Rank, class Kind>
auto innermost(const Tensor<B, Rank, Kind>& x) {
  if constexpr (AutodiffBackend<B>)
    return innermost(x.inner());
  else
    return x;
}

/// The reverse: `x` as a constant on `B`.
template <class B, class Innermost, std::size_t Rank, class Kind>
Tensor<B, Rank, Kind> from_innermost(const Tensor<Innermost, Rank, Kind>& x) {
  if constexpr (AutodiffBackend<B>)
    return Tensor<B, Rank, Kind>::from_inner(from_innermost<typename B::Inner>(x));
  else
    return x;
}

/// Drops the autodiff history. Unlike `detach` it runs no op, so no node that would block the gradients of parameters
/// is recorded in a captured graph.
template <class B, std::size_t Rank, class Kind>
Tensor<B, Rank, Kind> without_history(const Tensor<B, Rank, Kind>& x) {
  return from_innermost<B>(innermost(x));
}

/// Where a buffer keeps its value. That has no history, so one type serves a backend and each `Autodiff` around it.
template <class Held>
struct BufferCell {
  explicit BufferCell(Held first) : value(std::move(first)) {}

  Held value;
  std::mutex mutex;
};

/// Gives the aggregate `Fields` a constructor from its options. GCC 12 to 14 would destroy a bare aggregate twice if a
/// later layer in the model's initializer threw. `Options` is a template parameter only so that argument-dependent
/// lookup finds the functions of `nn`.
template <class Fields, class Options = decltype(Fields::options)>
struct Constructed : Fields {
  using Aggregate = Fields;

  Constructed(const Options& settings) : Fields{settings} {}
  Constructed(std::in_place_t, Fields fields) : Fields(std::move(fields)) {}
};

}  // namespace kiln::detail

namespace kiln::nn {

using kiln::operator==;

/// Lets the backend store a parameter the way its kernels read it. The last four, which `quantize` sets, round a matrix
/// by `op::RoundWeights` in groups along its rows or along its columns.
enum class Usage : std::uint8_t { general, conv_weight, int8_rows, int8_columns, int4_rows, int4_columns };

/// Whether `usage` is one of those four.
constexpr bool is_quantized(Usage usage) { return usage >= Usage::int8_rows; }
/// What rounds a matrix with such a usage.
constexpr op::RoundWeights rounding_for(Usage usage) {
  return {usage >= Usage::int4_rows ? Rounding::round_to_int4 : Rounding::round_to_int8,
          usage == Usage::int8_rows || usage == Usage::int4_rows ? 1 : 0};
}
/// The reverse.
constexpr Usage usage_for(const op::RoundWeights& rounding) {
  if (rounding.kind == Rounding::round_to_int8) return rounding.dim == 1 ? Usage::int8_rows : Usage::int8_columns;
  return rounding.dim == 1 ? Usage::int4_rows : Usage::int4_columns;
}

/// `torch.nn.Parameter`: a trainable tensor. Under `Autodiff` it is a tracked leaf, unless it is frozen.
template <class B, std::size_t Rank>
class Parameter : public Tensor<B, Rank> {
 public:
  Parameter() = default;
  /// Makes a new leaf with the values of `value`.
  Parameter(const Tensor<B, Rank>& value, Usage usage = Usage::general) : Tensor<B, Rank>(value), usage_(usage) {
    set(value);
  }

  Parameter(const Parameter&) = default;
  Parameter(Parameter&&) = default;
  Parameter& operator=(const Parameter&) = default;
  Parameter& operator=(Parameter&&) = default;
  /// The last owner of the values gives their memory back to the system, which the pool does not do for activations.
  ~Parameter() {
    const detail::buffer_pool::GiveBack to_the_system;
    this->primitive() = {};
  }

  /// Takes the values, but not the history, of `value`.
  void set(const Tensor<B, Rank>& value) {
    this->primitive() = detail::without_history(value).primitive();
    if (usage_ == Usage::conv_weight && !detail::Placeholders::are_on())
      this->primitive() = apply<B>(op::ConvWeightLayout{}, this->primitive());
    if constexpr (Rank == 2) {
      if (is_quantized(usage_) && !detail::Placeholders::are_on())
        this->primitive() = apply_checked<B>(rounding_for(usage_), this->primitive());
    }
    if constexpr (AutodiffBackend<B>) {
      if (!frozen_) this->primitive() = B::require_grad(this->primitive());
    }
  }

  /// The same as `set`.
  Parameter& operator=(const Tensor<B, Rank>& value) {
    set(value);
    return *this;
  }

  /// A parameter is replaced as a whole, since it must stay a leaf.
  template <class... Index>
  Tensor<B, Rank>& at(const Index&...) {
    static_assert(detail::never<detail::TypeList<Index...>>,
                  "a parameter is set as a whole: auto w = p.get(); w.at(...) = values; p = w;");
    return *this;
  }

  /// The parameter as a plain tensor, still tracked.
  const Tensor<B, Rank>& get() const { return *this; }
  /// The layout hint that it was made with.
  Usage usage() const { return usage_; }
  /// Whether it is excluded from training.
  bool is_frozen() const { return frozen_; }

  /// `requires_grad_(not frozen)`: a frozen parameter gets no gradient, so optimizers leave it alone.
  /// Unfreezing ends quantization, which would round small steps away.
  void set_frozen(bool frozen) {
    if (!frozen && is_quantized(usage_)) usage_ = Usage::general;
    if (std::exchange(frozen_, frozen) != frozen) set(*this);
  }

 private:
  Usage usage_ = Usage::general;
  bool frozen_ = is_quantized(usage_);
};

/// A tensor that is saved but not trained, as from `register_buffer`. Threads may read and update it concurrently, and
/// a copy is independent.
template <class B, std::size_t Rank, class Kind = Float>
class Buffer {
 public:
  Buffer() : Buffer(Tensor<B, Rank, Kind>()) {}
  /// Takes the values, but not the history, of `value`.
  Buffer(const Tensor<B, Rank, Kind>& value) : cell_(std::make_shared<Cell>(detail::innermost(value))) {}
  /// Copies the current value and the frozen flag.
  Buffer(const Buffer& other) : Buffer(other.get()) { *this = other; }
  /// Copies the current value and the frozen flag.
  Buffer& operator=(const Buffer& other) {
    if (this == &other) return *this;
    if (other.is_alias_) {
      cell_ = other.cell_;
      is_alias_ = true;
    } else {
      set(other.get());
    }
    frozen_ = other.frozen_;
    return *this;
  }
  ~Buffer() = default;

  /// The same buffer under one more `Autodiff`, as `outer` needs it: it and its copies read and update this one.
  auto outer_alias() const {
    Buffer<Autodiff<B>, Rank, Kind> alias;
    alias.cell_ = cell_;
    alias.is_alias_ = true;
    alias.frozen_ = frozen_;
    return alias;
  }

  /// Makes such an alias a buffer of its own.
  void end_alias() {
    if (std::exchange(is_alias_, false)) cell_ = std::make_shared<Cell>(detail::innermost(get()));
  }

  /// The current value.
  Tensor<B, Rank, Kind> get() const {
    const std::scoped_lock lock(cell_->mutex);
    return detail::from_innermost<B>(cell_->value);
  }

  /// Takes the values, but not the history, of `value`.
  void set(const Tensor<B, Rank, Kind>& value) {
    update([&](const Tensor<B, Rank, Kind>&) { return value; });
  }

  /// Atomically replaces the value by `change(value)`.
  template <class Change>
  void update(const Change& change) {
    const std::scoped_lock lock(cell_->mutex);
    const Tensor<B, Rank, Kind> old = detail::from_innermost<B>(cell_->value);
    cell_->value = detail::innermost(change(old));
  }

  /// Whether layers must not update it.
  bool is_frozen() const { return frozen_; }
  /// Stops or resumes updates by layers. `set` and `update` still work.
  void set_frozen(bool frozen) { frozen_ = frozen; }

 private:
  template <class, std::size_t, class>
  friend class Buffer;
  using Cell = detail::BufferCell<decltype(detail::innermost(std::declval<Tensor<B, Rank, Kind>>()))>;

  std::shared_ptr<Cell> cell_;
  bool is_alias_ = false;
  bool frozen_ = false;
};

/// A field for layers that behave differently in training and evaluation. `set_training` sets it.
template <class B>
struct Mode {
  bool training = AutodiffBackend<B>;  ///< Starts as true under `Autodiff`, and as false otherwise.
};

/// Wraps a field that `walk` must skip, so that it is neither trained nor saved.
template <class T>
struct Ignore {
  T value;  ///< The wrapped field.
};

/// A `Parameter` of any backend and rank.
template <class T>
concept AnyParameter = requires(const T& x) { []<class B, std::size_t Rank>(const Parameter<B, Rank>&) {}(x); };

/// A `Buffer` of any backend, rank and kind.
template <class T>
concept AnyBuffer =
    requires(const T& x) { []<class B, std::size_t Rank, class Kind>(const Buffer<B, Rank, Kind>&) {}(x); };

/// A parameter or a buffer, which is what a weights file holds. Both have `get`, `set`, `is_frozen` and `set_frozen`.
template <class T>
concept Stored = AnyParameter<T> || AnyBuffer<T>;

/// A `Mode` of any backend.
template <class T>
concept AnyMode = detail::is_a<std::remove_cv_t<T>, Mode>;

}  // namespace kiln::nn
