#pragma once

#include "kiln/nn/init.hpp"
#include "kiln/nn/layer_error.hpp"
#include "kiln/tensor/index.hpp"
#include "kiln/tensor/matmul.hpp"

namespace kiln {
namespace nn {

/// The options of `Linear`.
struct LinearOptions {
  static constexpr std::string_view type_name = "LinearOptions";
  std::int64_t in_features = 0;   ///< The size of the input's last axis.
  std::int64_t out_features = 0;  ///< The size of the output's last axis.
  bool bias = true;               ///< Whether the layer has a bias.

  /// [out_features, in_features]. Throws unless both are positive.
  Shape weight_shape() const {
    return {detail::layer_size("Linear", "out_features", out_features),
            detail::layer_size("Linear", "in_features", in_features)};
  }
};

/// The options of `Embedding`.
struct EmbeddingOptions {
  static constexpr std::string_view type_name = "EmbeddingOptions";
  std::int64_t num_embeddings = 0;  ///< The number of rows, such as a vocabulary's size.
  std::int64_t embedding_dim = 0;   ///< The size of each row.
  /// A row that starts as zeros and gets no gradient from lookups. It counts from the end if negative.
  std::optional<std::int64_t> padding_idx = {};
};

}  // namespace nn

namespace detail {

/// A low-rank update of a weight: `scale * left right`.
template <class B>
struct LowRank {
  nn::Parameter<B, 2> left;
  nn::Parameter<B, 2> right;
  nn::Buffer<B, 0> scale;
};

template <class B, bool Transposed = false>
struct LinearFields {
  static constexpr std::string_view layer_name = Transposed ? "TransposedLinear" : "Linear";
  static constexpr bool is_transposed = Transposed;
  nn::LinearOptions options;
  nn::Parameter<B, 2> weight = default_values<B, 2>(
      Transposed ? Shape{options.weight_shape()[1], options.weight_shape()[0]} : options.weight_shape(),
      options.weight_shape());
  std::optional<nn::Parameter<B, 1>> bias = default_bias<B>(options.bias, options.out_features, options.weight_shape());
  std::optional<LowRank<B>> lora = {};

  template <std::size_t Rank>
  Tensor<B, Rank> forward(Tensor<B, Rank> x) const {
    return in_layer(*this, [&] {
      if (!lora) return linear(std::move(x), as_out_by_in(weight), bias);
      const Tensor<B, 2> down = as_out_by_in(Transposed ? lora->left : lora->right);
      const Tensor<B, 2> up = as_out_by_in(Transposed ? lora->right : lora->left);
      // The scale goes on the few features between the factors, which spares a pass over the output.
      const Tensor<B, Rank> narrow(Value<B>(linear(x, down).primitive()) * lora->scale.get().primitive());
      Value<B> update = linear(narrow, up).primitive();
      return Tensor<B, Rank>(linear(x, as_out_by_in(weight), bias).primitive() + std::move(update));
    });
  }

 private:
  static Tensor<B, 2> as_out_by_in(const Tensor<B, 2>& matrix) {
    if constexpr (Transposed) return Tensor<B, 2>(Value<B>(matrix.primitive()).transpose(0, 1));
    return matrix;
  }
};

template <class B>
Tensor<B, 2> with_zero_row(Tensor<B, 2> table, std::optional<std::int64_t> padding_idx) {
  if (!padding_idx) return table;
  const std::int64_t row = padding_row(*padding_idx, table.size(0));
  if (Placeholders::are_on()) return table;
  const auto zeros = Tensor<B, 2>::zeros({1, table.size(1)}, table.options());
  return call<Tensor<B, 2>>(op::SliceAssign{{0, row, row + 1}}, std::move(table), zeros);
}

template <class B>
struct EmbeddingFields {
  static constexpr std::string_view layer_name = "Embedding";
  nn::EmbeddingOptions options;
  nn::Parameter<B, 2> weight =
      with_zero_row(Tensor<B, 2>::randn({layer_size(layer_name, "num_embeddings", options.num_embeddings),
                                         layer_size(layer_name, "embedding_dim", options.embedding_dim)}),
                    options.padding_idx);

  template <std::size_t Rank>
  Tensor<B, Rank + 1> forward(Tensor<B, Rank, Int> indices) const {
    return in_layer(*this, [&] { return embedding(std::move(indices), weight, options.padding_idx); });
  }
};

}  // namespace detail

namespace nn {

/// `torch.nn.Linear`, made from `LinearOptions`. It has `weight` [out_features, in_features] and an optional `bias`
/// [out_features]. `forward` maps [..., in_features] to [..., out_features].
template <class B>
using Linear = detail::Constructed<detail::LinearFields<B>>;

/// `Linear` with its `weight` stored as [in_features, out_features], as in GPT-2. transformers calls it `Conv1D`.
template <class B>
using TransposedLinear = detail::Constructed<detail::LinearFields<B, true>>;

/// `torch.nn.Embedding`, made from `EmbeddingOptions`. It has `weight` [num_embeddings, embedding_dim]. `forward` maps
/// `Int` indices [...] to their rows [..., embedding_dim].
template <class B>
using Embedding = detail::Constructed<detail::EmbeddingFields<B>>;

}  // namespace nn
}  // namespace kiln
