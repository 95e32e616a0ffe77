#pragma once

#include "kiln/nn/module.hpp"

namespace kiln {

namespace detail {

using NamedUsages = std::map<std::string, nn::Usage>;

template <class T>
concept MatrixParameter = nn::AnyParameter<T> && std::remove_cv_t<T>::rank == 2;

/// Adds the weights that `quantize` takes of the layer at `path`, whose `layer_name` is `kind`.
void add_quantizable_weights(NamedUsages& weights, const std::string& path, std::string_view kind);
/// Throws unless the parameter `name` can be quantized.
void require_quantizable(const std::string& name, const TensorMeta& weight);

/// What `quantization` makes of the `quantizable` weights, of a model that has these `tensors`.
NamedUsages chosen_usages(NamedUsages quantizable, const NamedMetas& tensors, nn::Quantization quantization);

/// A module that is not made of layers says itself what `quantize` makes of its weights.
template <class T>
concept NamesQuantizableWeights = requires(const T& module) { module.quantizable_weights(); };

/// The smallest form that suits each weight of `model` that `quantize` takes. It may name some that the model lacks.
template <class Model>
NamedUsages quantizable_weights(const Model& model) {
  NamedUsages weights;
  nn::walk(model, [&]<nn::Layer Layer>(const std::string& path, const Layer&) {
    add_quantizable_weights(weights, path, Layer::layer_name);
  });
  for_each_module(model, [&](const std::string& prefix, const NamesQuantizableWeights auto& module) {
    for (const auto& [name, usage] : module.quantizable_weights()) weights[prefix + name] = usage;
  });
  return weights;
}

/// The parameters that are quantized now.
template <class Model>
NamedUsages quantized_weights(const Model& model) {
  NamedUsages weights;
  nn::walk(model, [&](const std::string& name, const MatrixParameter auto& weight) {
    if (is_quantized(weight.usage())) weights.emplace(name, weight.usage());
  });
  return weights;
}

}  // namespace detail

namespace nn {

/// Rounds the weights of linear layers, attention layers and embeddings to 8 or 4 bits, and freezes them. Only those
/// whose names match `pattern` are taken, and it throws if there is none. They are still f32 tensors to all other code,
/// and the model keeps its type. `Cpu` holds them in 27% or 14% of the memory, and multiplies them as integers.
template <class Model>
void quantize(Model& model, Quantization quantization, std::string_view pattern = "*") {
  if (quantization == Quantization::none) return;
  const detail::NamedUsages usages =
      detail::chosen_usages(detail::quantizable_weights(model), detail::metas_in_model(model), quantization);
  const auto is_chosen = [&](const std::string& name) { return usages.contains(name) && name_matches(pattern, name); };
  bool found = false;
  walk(model, [&](const std::string& name, const detail::MatrixParameter auto& weight) {
    if (!is_chosen(name)) return;
    detail::require_quantizable(name, weight.meta());
    found = true;
  });
  detail::require(found, "quantize: the model has no linear layer or embedding whose name matches '{}'", pattern);
  walk(model, [&]<detail::MatrixParameter Weight>(const std::string& name, Weight& weight) {
    if (is_chosen(name)) weight = Weight(weight.get(), usages.at(name));
  });
}

/// The same in 8 bits.
template <class Model>
void quantize(Model& model, std::string_view pattern = "*") {
  quantize(model, Quantization::int8, pattern);
}

}  // namespace nn
}  // namespace kiln
