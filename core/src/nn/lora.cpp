#include "kiln/nn/lora.hpp"

namespace kiln::detail {
namespace {

/// The names of the layers that have an update, each empty or with its dot.
std::vector<std::string> layers_with_lora(const StateDict& state) {
  constexpr std::string_view suffix = "lora.scale";
  std::vector<std::string> layers;
  for (const auto& [name, data] : state) {
    if (!name.ends_with(suffix)) continue;
    std::string layer = name.substr(0, name.size() - suffix.size());
    if (state.contains(layer + "weight") && state.contains(layer + "lora.left") && state.contains(layer + "lora.right"))
      layers.push_back(std::move(layer));
  }
  return layers;
}

}  // namespace

StateDict with_lora_merged(StateDict state) {
  for (const std::string& layer : layers_with_lora(state)) {
    const auto take = [&](const std::string& name) { return state.extract(layer + name).mapped().to_vector<double>(); };
    const std::vector<double> left = take("lora.left");
    const std::vector<double> right = take("lora.right");
    const double scale = take("lora.scale").at(0);
    TensorData& weight = state.at(layer + "weight");
    TensorData sum = weight.cast(DType::f64);
    const std::int64_t columns = sum.shape()[1];
    const std::int64_t rank = std::ssize(right) / columns;
    double* row = sum.mutable_values<double>().data();
    for (std::int64_t i = 0; i < sum.shape()[0]; ++i, row += columns) {
      for (std::int64_t r = 0; r < rank; ++r) {
        const double factor = scale * left[i * rank + r];
        for (std::int64_t j = 0; j < columns; ++j) row[j] += factor * right[r * columns + j];
      }
    }
    weight = sum.cast(weight.dtype());
  }
  return state;
}

StateDict with_zero_lora(StateDict merged, const StateDict& state) {
  for (const std::string& layer : layers_with_lora(state)) {
    const TensorData& left = state.at(layer + "lora.left");
    merged[layer + "lora.left"] = TensorData::full(left.shape(), 0, left.dtype());
    for (const char* kept : {"lora.right", "lora.scale"}) merged[layer + kept] = state.at(layer + kept);
  }
  return merged;
}

}  // namespace kiln::detail
