#include "kiln/nn/lora.hpp"

namespace kiln::detail {
namespace {

/// The names of the layers that have an update, each empty or with its dot.
std::vector<std::string> layers_with_lora(const auto& tensors) {
  constexpr std::string_view suffix = "lora.scale";
  std::vector<std::string> layers;
  for (const auto& [name, tensor] : tensors) {
    if (!name.ends_with(suffix)) continue;
    std::string layer = name.substr(0, name.size() - suffix.size());
    if (tensors.contains(layer + "lora.left") && tensors.contains(layer + "lora.right"))
      layers.push_back(std::move(layer));
  }
  return layers;
}

/// Adds `scale * left right` to `values`, which are those of the weight from element `first` on.
template <class T>
void add_update(std::span<T> values, std::int64_t first, const TensorData& left, const TensorData& right,
                double scale) {
  const std::int64_t rank = right.shape()[0];
  const std::int64_t columns = right.shape()[1];
  std::vector<T> update(static_cast<std::size_t>(columns));
  for (std::int64_t row = first / columns; !values.empty(); ++row) {
    std::ranges::fill(update, 0);
    for (std::int64_t r = 0; r < rank; ++r) {
      const T factor = static_cast<T>(scale) * left.values<T>()[row * rank + r];
      const T* right_row = right.values<T>().data() + r * columns;
      for (std::int64_t j = 0; j < columns; ++j) update[j] += factor * right_row[j];
    }
    const std::int64_t start = std::max<std::int64_t>(first - row * columns, 0);
    const std::int64_t count = std::min(columns - start, std::ssize(values));
    for (std::int64_t j = 0; j < count; ++j) values[j] += update[start + j];
    values = values.subspan(count);
  }
}

}  // namespace

bool has_lora_tensors(const io::StoredTensors& file) { return !layers_with_lora(file.tensors).empty(); }

io::StoredTensors with_lora_merged(io::StoredTensors file) {
  for (const std::string& layer : layers_with_lora(file.tensors)) {
    io::StoredTensor& weight = file.tensors.at(layer + "weight");
    const DType wide = accumulator_of(weight.meta.dtype);
    const auto take = [&](const char* name) { return file.tensors.extract(layer + name).mapped().read().cast(wide); };
    const TensorData left = take("lora.left");
    const TensorData right = take("lora.right");
    const double scale = take("lora.scale").to_vector<double>().at(0);
    weight = {weight.meta, [=, base = weight](std::int64_t first, std::int64_t count) {
                TensorData sum = base.read_elements(first, count).cast(wide);
                if (wide == DType::f64)
                  add_update(sum.mutable_values<double>(), first, left, right, scale);
                else
                  add_update(sum.mutable_values<float>(), first, left, right, scale);
                return sum.cast(base.meta.dtype);
              }};
  }
  return file;
}

void require_updates_fit(const nn::LoraUpdates& updates, const std::map<std::string, Shape>& layers) {
  for (const auto& [name, update] : updates) {
    require(layers.contains(name), "there is an update for '{:.200}', but the model has no such linear layer", name);
    const Shape& layer = layers.at(name);
    const Shape& down = update.down.shape();
    require(down.rank() == 2 && down[0] > 0 && down[1] == layer[1] && update.up.shape() == Shape{layer[0], down[0]},
            "the update for '{}' has the factors {} and {}, but the layer maps {} features to {}", name, down,
            update.up.shape(), layer[1], layer[0]);
  }
}

StateDict with_zero_lora(StateDict saved, const StateDict& state) {
  for (const std::string& layer : layers_with_lora(state)) {
    const TensorData& left = state.at(layer + "lora.left");
    saved.emplace(layer + "lora.left", TensorData::full(left.shape(), 0, left.dtype()));
    for (const char* kept : {"lora.right", "lora.scale"}) saved.emplace(layer + kept, state.at(layer + kept));
  }
  return saved;
}

}  // namespace kiln::detail
