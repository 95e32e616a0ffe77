#include "text_batches.hpp"

#include <cmath>
#include <numeric>

#include "exported_text.hpp"

namespace kiln::detail {

using kiln::text::Encoding;

void require_head(const pretrained::AnyModel& model, models::Head head, std::string_view job) {
  require(model.card().head() == head, "{}: it has no head that {}; its head is '{}'", model.name(), job,
          model.card().head());
}

Json config_of_text_model(const pretrained::AnyModel& model) {
  const Json& config = model.exported() != nullptr ? model.files()->config() : model.card().config;
  return config == Json() ? Json::object() : config;
}

std::int64_t context_of(const pretrained::AnyModel& model) {
  if (model.exported() == nullptr) return model.module().context_length();
  return setting_or<std::int64_t>(config_of_text_model(model), "max_position_embeddings", INT64_MAX);
}

void for_each_output(const pretrained::AnyModel& model, const std::vector<Encoding>& texts, std::int64_t batch_size,
                     const BatchFunction& function, const std::function<void(std::size_t, const TensorData&)>& take) {
  require(batch_size > 0, "batch_size is {}, but must be positive", batch_size);
  if (model.exported() != nullptr && !takes_padded_batches(model.exported()->facts())) batch_size = 1;
  // On a CPU, one more batch costs about as much as this many tokens do, and so does padding.
  constexpr std::int64_t most_padding = 8;
  // More would not make the products faster, and the activations would leave the caches.
  constexpr std::int64_t enough_tokens = 512;
  const bool is_on_cpu = default_device() == Device::cpu();
  std::vector<std::size_t> order(texts.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t i) { return texts[i].ids.size(); });
  for (std::size_t first = 0; first < order.size();) {
    std::vector<Encoding> batch;
    const auto width = std::ssize(texts[order[first]].ids);
    std::int64_t padding = 0;
    for (std::size_t i = first; i < order.size() && std::ssize(batch) < batch_size; ++i) {
      padding += width - std::ssize(texts[order[i]].ids);
      // On a GPU a call costs more, so only a text of under half the width waits for the next.
      const bool is_full = is_on_cpu ? padding > most_padding || std::ssize(batch) * width >= enough_tokens
                                     : 2 * std::ssize(texts[order[i]].ids) + 8 < width;
      if (is_full) break;
      batch.push_back(texts[order[i]]);
    }
    const TensorData output = function(kiln::text::pad_pairs(batch)).cast(DType::f32);
    require(std::ranges::none_of(output.values<float>(), [](float value) { return std::isnan(value); }),
            "the model's output is NaN");
    for (std::int64_t i = 0; i < std::ssize(batch); ++i) take(order[first++], output.row(i));
  }
}

std::vector<TensorData> outputs_for(const pretrained::AnyModel& model, const std::vector<Encoding>& texts,
                                    std::int64_t batch_size) {
  std::vector<TensorData> outputs(texts.size());
  for_each_output(
      model, texts, batch_size, [&](const TensorData& batch) { return model.predict(batch); },
      [&](std::size_t i, const TensorData& row) { outputs[i] = row; });
  return outputs;
}

}  // namespace kiln::detail
