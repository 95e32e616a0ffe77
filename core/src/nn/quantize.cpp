#include "kiln/nn/quantize.hpp"

namespace kiln::detail {

void add_int8_weights(NamedUsages& weights, const std::string& path, std::string_view kind) {
  const std::string prefix = path.empty() ? "" : path + ".";
  if (kind == "Linear" || kind == "Embedding") weights[prefix + "weight"] = nn::Usage::int8_rows;
  if (kind == "TransposedLinear") weights[prefix + "weight"] = nn::Usage::int8_columns;
  if (kind != "MultiheadAttention") return;
  for (const char* name : {"in_proj_weight", "q_proj_weight", "k_proj_weight", "v_proj_weight"})
    weights[prefix + name] = nn::Usage::int8_rows;
}

void require_quantizable(const std::string& name, const TensorMeta& weight) {
  require(weight.dtype == DType::f32, "quantize: '{:.200}' is {}, but must be f32; `to` converts a model", name,
          weight);
}

}  // namespace kiln::detail
