#include "kiln/nn/quantize.hpp"

#include <algorithm>

namespace kiln::detail {

void add_quantizable_weights(NamedUsages& weights, const std::string& path, std::string_view kind) {
  const std::string prefix = path.empty() ? "" : path + ".";
  // A table is read row by row, so no sum evens its errors out. It often gives the logits too.
  if (kind == "Embedding") weights[prefix + "weight"] = nn::Usage::int8_rows;
  if (kind == "Linear") weights[prefix + "weight"] = nn::Usage::int4_rows;
  if (kind == "TransposedLinear") weights[prefix + "weight"] = nn::Usage::int4_columns;
  if (kind != "MultiheadAttention") return;
  for (const char* name : {"in_proj_weight", "q_proj_weight", "k_proj_weight", "v_proj_weight"})
    weights[prefix + name] = nn::Usage::int4_rows;
}

NamedUsages chosen_usages(NamedUsages quantizable, const NamedMetas& tensors, nn::Quantization quantization) {
  std::erase_if(quantizable, [&](const auto& entry) { return !tensors.contains(entry.first); });
  // A matrix with the shape of the largest table, which is that of the tokens, gives the logits.
  Shape tokens{0, 0};
  for (const auto& [name, usage] : quantizable) {
    if (usage == nn::Usage::int8_rows && tensors.at(name).shape.numel() > tokens.numel())
      tokens = tensors.at(name).shape;
  }
  const auto may_have_4_bits = [&](const std::string& name) {
    return quantization == nn::Quantization::int4 &&
           rounding_for(quantizable.at(name)).kind == Rounding::round_to_int4 && tensors.at(name).shape != tokens;
  };
  std::int64_t largest = 0;
  for (const auto& [name, usage] : quantizable) {
    if (may_have_4_bits(name)) largest = std::max(largest, tensors.at(name).shape.numel());
  }
  require(quantization != nn::Quantization::int4 || largest > 0,
          "quantize: int4 is for linear layers, and the model has none of its own; an exported model takes int8");
  // Small matrices, such as those of grouped keys and values, save few bytes in 4 bits, and cause a quarter of the
  // error.
  constexpr std::int64_t small_share = 5;
  for (auto& [name, usage] : quantizable) {
    if (!may_have_4_bits(name) || tensors.at(name).shape.numel() * small_share < largest)
      usage = nn::usage_for({Rounding::round_to_int8, rounding_for(usage).dim});
  }
  return quantizable;
}

void require_quantizable(const std::string& name, const TensorMeta& weight) {
  require(weight.dtype == DType::f32, "quantize: '{:.200}' is {}, but must be f32; `to` converts a model", name,
          weight);
}

}  // namespace kiln::detail
