#pragma once

#include <tuple>

#include "kiln/tensor/tensor.hpp"

namespace kiln::nn {

/// Runs its layers in order. They are named 0, 1, and so on, as in PyTorch.
template <class... Layers>
class Sequential {
 public:
  Sequential() = default;
  Sequential(Layers... layers)
    requires(sizeof...(Layers) > 0)
      : layers_(std::move(layers)...) {}

  auto forward(AnyTensor auto x) const { return forward_from<0>(std::move(x)); }

  const std::tuple<Layers...>& layers() const { return layers_; }
  std::tuple<Layers...>& layers() { return layers_; }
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

template <class... Layers>
Sequential(Layers...) -> Sequential<Layers...>;

}  // namespace kiln::nn
