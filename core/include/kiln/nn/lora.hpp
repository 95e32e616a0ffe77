#pragma once

#include "kiln/io/stored_tensors.hpp"
#include "kiln/nn/linear.hpp"
#include "kiln/nn/module.hpp"
#include "kiln/tensor/view.hpp"

/// Low-rank adaptation (LoRA): fine-tuning by a small update beside each frozen linear layer.
namespace kiln {

namespace detail {

template <class Layer>
concept AnyLinear = requires(Layer layer) { layer.lora->scale; };

bool has_lora_tensors(const io::StoredTensors& file);
/// `file` with each low-rank update added to its weight as that is read, and left out.
io::StoredTensors with_lora_merged(io::StoredTensors file);
/// `saved` with any low-rank updates of `state` that it lacks, set to zero. Earlier releases saved the best epoch
/// merged.
StateDict with_zero_lora(StateDict saved, const StateDict& state);

template <class Model>
bool has_lora(const Model& model) {
  bool found = false;
  // By the name, since an erased model shows its tensors, but not its layers.
  nn::walk(model,
           [&](const std::string& name, const nn::Stored auto&) { found = found || name.ends_with("lora.scale"); });
  return found;
}

}  // namespace detail

namespace nn {

/// What LoRA adds to one layer's output, as peft has it: `scale * up(down(x))`.
struct LoraUpdate {
  TensorData down;   ///< [rank, in_features], peft's `lora_A`.
  TensorData up;     ///< [out_features, rank], peft's `lora_B`.
  double scale = 1;  ///< `alpha / rank`.
  /// Whether the layer is a `TransposedLinear`. `set_lora` does not need it.
  bool is_transposed = false;
};

/// By the names of their layers.
using LoraUpdates = std::map<std::string, LoraUpdate>;

}  // namespace nn

namespace detail {
/// `layers` has the shape [out_features, in_features] of each linear layer.
void require_updates_fit(const nn::LoraUpdates& updates, const std::map<std::string, Shape>& layers);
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

/// The updates that the model's layers have.
template <class Model>
LoraUpdates lora_updates(const Model& model) {
  LoraUpdates updates;
  walk(model, [&]<detail::AnyLinear Layer>(const std::string& name, const Layer& layer) {
    if (!layer.lora) return;
    const auto& [left, right, scale] = *layer.lora;
    updates[name] = {(Layer::is_transposed ? transpose(left, 0, 1) : right.get()).data(),
                     (Layer::is_transposed ? transpose(right, 0, 1) : left.get()).data(), scale.get().item(),
                     Layer::is_transposed};
  });
  return updates;
}

/// Gives the layers these `updates` in the place of any that they have, and leaves the others with none. If one does
/// not fit, it throws and changes nothing.
template <class Model>
void set_lora(Model& model, const LoraUpdates& updates) {
  std::map<std::string, Shape> layers;
  walk(model, [&](const std::string& name, const detail::AnyLinear auto& layer) {
    layers[name] = layer.options.weight_shape();
  });
  detail::require_updates_fit(updates, layers);
  walk(model, [&]<detail::AnyLinear Layer>(const std::string& name, Layer& layer) {
    layer.lora.reset();
    if (!updates.contains(name)) return;
    using Matrix = std::remove_cvref_t<decltype(layer.weight.get())>;
    const LoraUpdate& update = updates.at(name);
    const Matrix down = Matrix::from(update.down, layer.weight.options());
    const Matrix up = Matrix::from(update.up, layer.weight.options());
    layer.lora = {Layer::is_transposed ? transpose(down, 0, 1) : up, Layer::is_transposed ? transpose(up, 0, 1) : down,
                  Tensor<typename Matrix::Backend, 0>::full({}, update.scale, layer.weight.options())};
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
