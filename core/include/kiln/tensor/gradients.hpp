#pragma once

#include <map>

#include "kiln/tensor/tensor.hpp"

namespace kiln {

/// What one backward pass found: a gradient, on the inner backend, for each leaf that it reached.
template <class B>
class Gradients {
 public:
  using Inner = typename B::Inner;
  using ByLeaf = std::map<std::uint64_t, Value<Inner>>;

  Gradients() = default;
  explicit Gradients(ByLeaf by_leaf) : by_leaf_(std::move(by_leaf)) {}

  /// Throws unless a gradient reached `leaf`.
  template <std::size_t Rank>
  Tensor<Inner, Rank> at(const Tensor<B, Rank>& leaf) const {
    detail::require(B::leaf_id(leaf.primitive()) != 0,
                    "the tensor {} has no gradient, since it is not a leaf; use the result of require_grad()",
                    leaf.shape());
    const Value<Inner>* gradient = find_untyped(leaf.primitive());
    detail::require(gradient != nullptr, "no gradient reached the leaf {}: the result does not depend on it",
                    leaf.shape());
    return Tensor<Inner, Rank>(*gradient);
  }

  template <std::size_t Rank>
  std::optional<Tensor<Inner, Rank>> find(const Tensor<B, Rank>& leaf) const {
    if (find_untyped(leaf.primitive()) == nullptr) return std::nullopt;
    return at(leaf);
  }

  const Value<Inner>* find_untyped(const Primitive<B>& leaf) const {
    const auto found = by_leaf_.find(B::leaf_id(leaf));
    return found == by_leaf_.end() ? nullptr : &found->second;
  }

  std::size_t size() const { return by_leaf_.size(); }
  bool empty() const { return by_leaf_.empty(); }
  const ByLeaf& by_leaf() const { return by_leaf_; }
  ByLeaf& by_leaf() { return by_leaf_; }

  Gradients& operator+=(const Gradients& other) {
    for (const auto& [leaf, gradient] : other.by_leaf_) {
      const auto [own, is_new] = by_leaf_.try_emplace(leaf, gradient);
      if (is_new) continue;
      Value<Inner> addend = gradient;  // `other` may be this object
      own->second = std::move(own->second) + std::move(addend);
    }
    return *this;
  }

  friend Gradients operator+(Gradients a, const Gradients& b) {
    a += b;
    return a;
  }

  friend Gradients operator*(Gradients all, double factor) {
    for (auto& [leaf, gradient] : all.by_leaf_) gradient = std::move(gradient) * factor;
    return all;
  }

  friend Gradients operator/(Gradients all, double divisor) { return std::move(all) * (1 / divisor); }

 private:
  ByLeaf by_leaf_;
};

}  // namespace kiln
