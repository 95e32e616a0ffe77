#pragma once

#include "kiln/io/weights.hpp"
#include "kiln/nn/lora.hpp"
#include "kiln/tensor/view.hpp"

/// A model with LoRA trains few of its weights. Its checkpoints hold only those, and its frozen ones are never copied
/// whole.
namespace kiln::detail {

template <class Field>
bool is_frozen_parameter(const Field& field) {
  return nn::AnyParameter<Field> && field.is_frozen();
}

/// What training may change, or without LoRA everything.
template <class Model>
StateDict trained_state_of(const Model& model) {
  if (!has_lora(model)) return nn::state_dict(model);
  StateDict state;
  nn::walk(model, [&](const std::string& name, const nn::Stored auto& field) {
    if (!is_frozen_parameter(field)) state.emplace(name, field.get().data());
  });
  return under_stored_names(std::move(state), stored_names_of(model));
}

/// The reverse. `state` may have frozen weights too, as the checkpoints of earlier releases do.
template <class Model>
void load_trained_state(Model& model, const StateDict& state) {
  const bool is_partial = has_lora(model);
  for (const auto& [name, data] : is_partial ? trained_state_of(model) : StateDict())
    require(state.contains(name), "the tensor '{}' is missing", name);
  nn::load_state_dict(model, state, {.strict = !is_partial});
}

/// Mixes the bytes of `data` into `sum`.
std::uint64_t mixed_into(std::uint64_t sum, const TensorData& data);

/// The matrix `name` of the `unrounded` weights as f32. It must have this `shape`.
io::StoredTensor unrounded_matrix(const io::StoredTensors& unrounded, const std::string& name, const Shape& shape);

/// Tells the frozen weights of one model from another's, by the first row of each. Those in 4 bits count only by their
/// `unrounded` values, since processors may break a tie between two scales differently.
template <class Model>
std::uint64_t frozen_fingerprint(const Model& model, const io::StoredTensors* unrounded) {
  std::uint64_t sum = 0;
  nn::walk(model, [&]<nn::AnyParameter Weight>(const std::string& name, const Weight& weight) {
    const bool has_4_bits =
        is_quantized(weight.usage()) && rounding_for(weight.usage()).kind == Rounding::round_to_int4;
    if constexpr (Weight::rank > 0) {
      if (has_4_bits && unrounded != nullptr)
        sum = mixed_into(sum, unrounded_matrix(*unrounded, name, weight.shape()).read_elements(0, weight.size(-1)));
      if (weight.is_frozen() && !has_4_bits)
        sum = mixed_into(sum, slice(weight.get(), 0, 0, Weight::rank > 1 ? 1 : 64).data());
    }
  });
  return sum;
}

/// The model with its updates merged in. Its quantized weights are taken from `unrounded`, if that is given.
template <class Model>
io::StoredTensors merged_weights_of(const Model& model, const io::StoredTensors* unrounded) {
  io::StoredTensors file = stored_tensors_of(model);
  for (const auto& [name, usage] : unrounded != nullptr ? quantized_weights(model) : NamedUsages())
    file.tensors.at(name) = unrounded_matrix(*unrounded, name, file.tensors.at(name).meta.shape);
  return with_lora_merged(std::move(file));
}

}  // namespace kiln::detail
