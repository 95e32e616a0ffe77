#pragma once

#include "kiln/nn/linear.hpp"
#include "kiln/nn/module.hpp"

/// Low-rank adaptation (LoRA): fine-tuning by a small update beside each frozen linear layer.
namespace kiln {

namespace detail {

template <class Layer>
concept AnyLinear = requires(Layer layer) { layer.lora->scale; };

/// `state` with each low-rank update added to its weight, and left out.
StateDict with_lora_merged(StateDict state);
/// `merged` with the low-rank updates of `state`, set to zero.
StateDict with_zero_lora(StateDict merged, const StateDict& state);

}  // namespace detail

namespace nn {

/// The options of `add_lora`.
struct LoraOptions {
  std::int64_t rank = 8;             ///< The rank of each update.
  std::optional<double> alpha = {};  ///< An update is scaled by `alpha / rank`. By default `alpha` is `2 * rank`.
  std::string layers = "*";          ///< A pattern for `name_matches` that chooses among the linear layers.
};

/// Freezes the whole model, and gives each chosen `Linear` or `TransposedLinear` a trainable update that starts at
/// zero. `freeze(model, "head", false)` then lets a part train in full. Throws if no layer is chosen.
template <class Model>
void add_lora(Model& model, const LoraOptions& options = {}) {
  const std::int64_t rank = detail::layer_size("add_lora", "rank", options.rank);
  bool found = false;
  walk(model, [&](const std::string& name, const detail::AnyLinear auto& layer) {
    if (!name_matches(options.layers, name)) return;
    detail::require(!layer.lora, "add_lora: '{}' has an update already", name);
    found = true;
  });
  detail::require(found, "add_lora: no linear layer's name matches '{}'", options.layers);
  freeze(model, "*");
  walk(model, [&]<detail::AnyLinear Layer>(const std::string& name, Layer& layer) {
    if (!name_matches(options.layers, name)) return;
    using Matrix = std::remove_cvref_t<decltype(layer.weight.get())>;
    const double bound = detail::default_bound(layer.options.weight_shape());
    // The factor that meets the input is random, and the other is zero.
    const auto factor = [&](const Shape& shape, bool meets_input) {
      return meets_input ? Matrix::uniform(shape, -bound, bound, layer.weight.options())
                         : Matrix::zeros(shape, layer.weight.options());
    };
    const double scale = options.alpha ? *options.alpha / static_cast<double>(rank) : 2;
    layer.lora = {factor({layer.weight.size(0), rank}, Layer::is_transposed),
                  factor({rank, layer.weight.size(1)}, !Layer::is_transposed),
                  Tensor<typename Matrix::Backend, 0>::full({}, scale, layer.weight.options())};
  });
}

/// Adds each update to its weight and removes it, which leaves an ordinary model. Its parameters stay frozen.
template <class Model>
void merge_lora(Model& model) {
  walk(model, [](const std::string&, detail::AnyLinear auto& layer) {
    if (!layer.lora) return;
    layer.weight = layer.weight + matmul(layer.lora->left, layer.lora->right) * layer.lora->scale.get();
    layer.lora.reset();
  });
}

}  // namespace nn
}  // namespace kiln
