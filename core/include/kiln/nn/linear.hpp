#pragma once

#include "kiln/nn/init.hpp"
#include "kiln/tensor/index.hpp"
#include "kiln/tensor/matmul.hpp"

namespace kiln::nn {

struct LinearOptions {
  static constexpr std::string_view type_name = "LinearOptions";
  std::int64_t in_features = 0;
  std::int64_t out_features = 0;
  bool bias = true;

  Shape weight_shape() const {
    return {detail::layer_size("Linear", "out_features", out_features),
            detail::layer_size("Linear", "in_features", in_features)};
  }
};

template <class B>
struct LinearFields {
  static constexpr std::string_view layer_name = "Linear";
  LinearOptions options;
  Parameter<B, 2> weight = detail::default_values<B, 2>(options.weight_shape(), options.weight_shape());
  std::optional<Parameter<B, 1>> bias =
      detail::default_bias<B>(options.bias, options.out_features, options.weight_shape());

  template <std::size_t Rank>
  Tensor<B, Rank> forward(Tensor<B, Rank> x) const {
    return linear(std::move(x), weight, bias);
  }
};

template <class B>
using Linear = detail::Constructed<LinearFields<B>>;

struct EmbeddingOptions {
  static constexpr std::string_view type_name = "EmbeddingOptions";
  std::int64_t num_embeddings = 0;
  std::int64_t embedding_dim = 0;
};

/// Looks up one row of `weight` for each index.
template <class B>
struct EmbeddingFields {
  static constexpr std::string_view layer_name = "Embedding";
  EmbeddingOptions options;
  Parameter<B, 2> weight =
      Tensor<B, 2>::randn({detail::layer_size(layer_name, "num_embeddings", options.num_embeddings),
                           detail::layer_size(layer_name, "embedding_dim", options.embedding_dim)});

  template <std::size_t Rank>
  Tensor<B, Rank + 1> forward(Tensor<B, Rank, Int> indices) const {
    return index_select(weight, 0, std::move(indices));
  }
};

template <class B>
using Embedding = detail::Constructed<EmbeddingFields<B>>;

}  // namespace kiln::nn
