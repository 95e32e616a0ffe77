#pragma once

#include <mutex>

#include "kiln/ops/conv.hpp"
#include "kiln/tensor/tensor.hpp"

/// The fields that a model's walk stops at.
namespace kiln::detail {

/// Unlike `detach`, this is no op, so a recorded graph still leads gradients to the inputs that stand for parameters.
template <class B, std::size_t Rank, class Kind>
Tensor<B, Rank, Kind> without_history(Tensor<B, Rank, Kind> x) {
  if constexpr (AutodiffBackend<B>)
    return Tensor<B, Rank, Kind>::from_inner(without_history(x.inner()));
  else
    return x;
}

/// A layer: the aggregate `Fields`, made by a constructor. As a bare aggregate inside a model's braces, GCC 12 to 14
/// would destroy it twice if a later layer threw.
/// `Options` is a parameter only so that argument-dependent lookup finds the functions of `nn`.
template <class Fields, class Options = decltype(Fields::options)>
struct Constructed : Fields {
  using Aggregate = Fields;

  Constructed(const Options& settings) : Fields{settings} {}
  Constructed(std::in_place_t, Fields fields) : Fields(std::move(fields)) {}
};

}  // namespace kiln::detail

namespace kiln::nn {

using kiln::operator==;

/// Lets the backend store a parameter the way its kernels read it.
enum class Usage : std::uint8_t { general, conv_weight };

/// A trainable tensor. Under `Autodiff` it is a tracked leaf, unless it is frozen.
template <class B, std::size_t Rank>
class Parameter : public Tensor<B, Rank> {
 public:
  Parameter() = default;
  Parameter(const Tensor<B, Rank>& value, Usage usage = Usage::general) : Tensor<B, Rank>(value), usage_(usage) {
    set(value);
  }

  /// Takes the values, but not the history, of `value`.
  void set(const Tensor<B, Rank>& value) {
    this->primitive() = detail::without_history(value).primitive();
    if (usage_ == Usage::conv_weight) this->primitive() = apply<B>(op::ConvWeightLayout{}, this->primitive());
    if constexpr (AutodiffBackend<B>) {
      if (!frozen_) this->primitive() = B::require_grad(this->primitive());
    }
  }

  Parameter& operator=(const Tensor<B, Rank>& value) {
    set(value);
    return *this;
  }

  const Tensor<B, Rank>& get() const { return *this; }
  Usage usage() const { return usage_; }
  bool is_frozen() const { return frozen_; }

  void set_frozen(bool frozen) {
    if (std::exchange(frozen_, frozen) != frozen) set(*this);
  }

 private:
  Usage usage_ = Usage::general;
  bool frozen_ = false;
};

/// A tensor that is saved but not trained. Threads may read and update it at once, and a copy is independent.
template <class B, std::size_t Rank, class Kind = Float>
class Buffer {
 public:
  Buffer() = default;
  Buffer(const Tensor<B, Rank, Kind>& value) : value_(detail::without_history(value)) {}
  Buffer(const Buffer& other) : value_(other.get()), frozen_(other.frozen_) {}
  Buffer& operator=(const Buffer& other) {
    if (this != &other) set(other.get());
    frozen_ = other.frozen_;
    return *this;
  }
  ~Buffer() = default;

  Tensor<B, Rank, Kind> get() const {
    const std::scoped_lock lock(mutex_);
    return value_;
  }

  void set(const Tensor<B, Rank, Kind>& value) {
    update([&](const Tensor<B, Rank, Kind>&) { return value; });
  }

  /// Replaces the value by `change(value)`, with no other thread in between.
  template <class Change>
  void update(const Change& change) {
    const std::scoped_lock lock(mutex_);
    value_ = detail::without_history(change(std::as_const(value_)));
  }

  /// A layer does not update a frozen buffer.
  bool is_frozen() const { return frozen_; }
  void set_frozen(bool frozen) { frozen_ = frozen; }

 private:
  Tensor<B, Rank, Kind> value_;
  bool frozen_ = false;
  mutable std::mutex mutex_;
};

/// Whether a layer trains or evaluates. It starts in training under `Autodiff`.
template <class B>
struct Mode {
  bool training = AutodiffBackend<B>;
};

/// A field that the walk passes over.
template <class T>
struct Ignore {
  T value;
};

template <class T>
concept AnyParameter = requires(const T& x) { []<class B, std::size_t Rank>(const Parameter<B, Rank>&) {}(x); };

template <class T>
concept AnyBuffer =
    requires(const T& x) { []<class B, std::size_t Rank, class Kind>(const Buffer<B, Rank, Kind>&) {}(x); };

/// What a weights file holds. Both kinds have `get`, `set`, `is_frozen` and `set_frozen`.
template <class T>
concept Stored = AnyParameter<T> || AnyBuffer<T>;

template <class T>
concept AnyMode = detail::is_a<std::remove_cv_t<T>, Mode>;

}  // namespace kiln::nn
