#pragma once

#include <functional>
#include <map>

#include "kiln/tensor/tensor.hpp"

namespace kiln {
namespace detail {

/// Whether `B` is `Autodiff` over a backend that `has_compiled_autodiff`.
template <class B>
inline constexpr bool is_compiled_decorator = false;

struct GradientMap {
  static auto& of(auto& gradients) { return gradients.by_leaf_; }
};

/// The gradients without their ranks, by the ids of their leaves.
auto& by_leaf(auto& gradients) { return GradientMap::of(gradients); }

/// Null if no gradient reached `leaf`.
template <class B>
const Value<typename B::Inner>* find_gradient(const Gradients<B>& gradients, const Primitive<B>& leaf) {
  const auto found = by_leaf(gradients).find(B::leaf_id(leaf));
  return found == by_leaf(gradients).end() ? nullptr : &found->second;
}

/// While one lives, this thread's next backward pass on `B` calls it for each leaf as soon as the leaf's gradient is
/// complete. Leaves that the pass cannot reach are not reported.
template <class B>
class LeafWatcher {
 public:
  using Callback = std::function<void(std::uint64_t leaf, const Value<typename B::Inner>& gradient)>;

  explicit LeafWatcher(Callback callback) : callback_(std::move(callback)) { waiting_ = &callback_; }
  ~LeafWatcher() { waiting_ = nullptr; }
  LeafWatcher(const LeafWatcher&) = delete;
  LeafWatcher& operator=(const LeafWatcher&) = delete;

  /// Null if there is none.
  static const Callback* take() { return std::exchange(waiting_, nullptr); }

 private:
  static inline thread_local const Callback* waiting_ = nullptr;
  Callback callback_;
};

}  // namespace detail

/// The result of `backward()`: a gradient on the inner backend for each leaf that the pass reached. It takes the place
/// of PyTorch's `.grad` fields.
template <class B>
class Gradients {
 public:
  using Inner = typename B::Inner;                       ///< The backend that the gradients are on.
  using ByLeaf = std::map<std::uint64_t, Value<Inner>>;  ///< Gradients by leaf id.

  Gradients() = default;
  /// Takes the gradients that a backward pass computed.
  explicit Gradients(ByLeaf by_leaf) : by_leaf_(std::move(by_leaf)) {}

  /// `leaf.grad`, in the shape of `leaf`. Throws unless it is a parameter or from `require_grad`, and a gradient
  /// reached it.
  template <std::size_t Rank>
  Tensor<Inner, Rank> at(const Tensor<B, Rank>& leaf) const {
    detail::require(B::leaf_id(leaf.primitive()) != 0,
                    "the gradient of the tensor {} was not kept; write h = h.require_grad() before h is used",
                    leaf.shape());
    const Value<Inner>* gradient = detail::find_gradient(*this, leaf.primitive());
    detail::require(gradient != nullptr, "no gradient reached the leaf {}: the result does not depend on it",
                    leaf.shape());
    return Tensor<Inner, Rank>(*gradient);
  }

  /// Like `at`, but gives nothing instead of throwing.
  template <std::size_t Rank>
  std::optional<Tensor<Inner, Rank>> find(const Tensor<B, Rank>& leaf) const {
    if (detail::find_gradient(*this, leaf.primitive()) == nullptr) return std::nullopt;
    return at(leaf);
  }

  /// The number of leaves that have a gradient.
  std::size_t size() const { return by_leaf_.size(); }
  /// Whether no leaf has a gradient.
  bool empty() const { return by_leaf_.empty(); }

  /// Accumulates `other` leaf by leaf, as repeated `backward` calls do in PyTorch.
  Gradients& operator+=(const Gradients& other) {
    for (const auto& [leaf, gradient] : other.by_leaf_) {
      const auto [own, is_new] = by_leaf_.try_emplace(leaf, gradient);
      if (is_new) continue;
      Value<Inner> addend = gradient;  // `other` may be this object
      own->second = std::move(own->second) + std::move(addend);
    }
    return *this;
  }

  /// The sum for each leaf. A leaf that only one side has keeps its gradient.
  friend Gradients operator+(Gradients a, const Gradients& b) {
    a += b;
    return a;
  }

  /// Multiplies every gradient by `factor`.
  friend Gradients operator*(Gradients all, double factor) {
    for (auto& [leaf, gradient] : all.by_leaf_) gradient = std::move(gradient) * factor;
    return all;
  }

  /// Divides every gradient by `divisor`.
  friend Gradients operator/(Gradients all, double divisor) { return std::move(all) * (1 / divisor); }

 private:
  friend struct detail::GradientMap;

  ByLeaf by_leaf_;
};

}  // namespace kiln
