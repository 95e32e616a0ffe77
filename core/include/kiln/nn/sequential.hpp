#pragma once

#include <tuple>

#include "kiln/tensor/tensor.hpp"

namespace kiln::nn {

/// `torch.nn.Sequential`: runs its layers in order. They are named 0, 1, and so on.
template <class... Layers>
class Sequential {
 public:
  Sequential() = default;
  /// Takes the layers in the order in which they run.
  Sequential(Layers... layers)
    requires(sizeof...(Layers) > 0)
      : layers_(std::move(layers)...) {}

  /// Passes `x` through each layer's `forward`.
  auto forward(AnyTensor auto x) const { return forward_from<0>(std::move(x)); }

  /// The layers: `std::get<0>(model.layers())` is the first.
  const std::tuple<Layers...>& layers() const { return layers_; }
  /// The layers, for changing them.
  std::tuple<Layers...>& layers() { return layers_; }
  /// Exposes the layers to `walk`.
  void visit(const auto& field) { field("", layers_); }

 private:
  template <std::size_t I>
  auto forward_from(auto x) const {
    if constexpr (I == sizeof...(Layers))
      return x;
    else
      return forward_from<I + 1>(forward_one<I>(std::move(x)));
  }

  template <std::size_t I>
  auto forward_one(auto x) const {
    try {
      return std::get<I>(layers_).forward(std::move(x));
    } catch (const Error& error) {
      detail::fail("{}\nin layer {} of a Sequential", error.what(), I);
    }
  }

  std::tuple<Layers...> layers_;
};

/// Deduces the layers' types from the constructor's arguments.
template <class... Layers>
Sequential(Layers...) -> Sequential<Layers...>;

}  // namespace kiln::nn
