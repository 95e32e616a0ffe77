// An adapter in peft's files.

#include "kiln/pretrained/adapter.hpp"

#include <cmath>
#include <filesystem>

#include "kiln/io/torch_file.hpp"
#include "kiln/pretrained/files.hpp"
#include "kiln/pretrained/registry.hpp"

namespace kiln::pretrained {
namespace {

constexpr std::string_view peft_prefix = "base_model.model.";
constexpr std::string_view down_suffix = ".lora_A.weight";
constexpr std::string_view up_suffix = ".lora_B.weight";

/// The keys of peft's `LoraConfig` that are neither here nor followed only choose layers, which the tensors tell too,
/// or matter only in training.
void require_plain_lora(const Json& config) {
  using detail::require_setting;
  require_setting(config, "peft_type", "LORA");
  for (const char* key : {"use_dora", "use_qalora", "lora_bias"}) require_setting(config, key, false);
  for (const char* key :
       {"alora_invocation_tokens", "layer_replication", "target_parameters", "trainable_token_indices"})
    require_setting(config, key, Json::array());
  for (const char* key : {"arrow_config", "kasa_config", "monteclora_config", "use_bdlora"})
    require_setting(config, key, Json());
  require_setting(config, "alpha_pattern", Json::object());
  // The other ways to start, such as PiSSA's and LoftQ's, also change the weights of the base.
  const Json start = detail::setting_or(config, "init_lora_weights", Json(true));
  const std::array<Json, 5> harmless{true, false, "gaussian", "eva", "orthogonal"};
  if (std::ranges::count(harmless, start) == 0) require_setting(config, "init_lora_weights", true);
}

io::StoredTensors open_adapter_tensors(const Files& files) {
  if (const std::optional<std::string> path = files.find("adapter_model.safetensors"))
    return io::open_safetensors(*path);
  const std::optional<std::string> path = files.find("adapter_model.bin");
  detail::require(path.has_value(), "there is no adapter_model.safetensors or adapter_model.bin");
  return io::open_torch_file(*path);
}

/// Under the names that the model has without peft's wrappers.
StateDict without_wrappers(const io::StoredTensors& file) {
  constexpr std::string_view wrapped = ".base_layer";
  StateDict tensors;
  for (const auto& [stored, tensor] : file.tensors) {
    detail::require(stored.starts_with(peft_prefix), "the name of the tensor '{:.200}' must start with {}", stored,
                    peft_prefix);
    std::string name = stored.substr(peft_prefix.size());
    // With bias="all", peft writes a head's biases again under its wrappers' names.
    if (name.find(".modules_to_save.") != std::string::npos || name.find(".original_module.") != std::string::npos)
      continue;
    if (const std::size_t place = name.find(wrapped); place != std::string::npos) name.erase(place, wrapped.size());
    tensors[name] = tensor.read();
  }
  return tensors;
}

/// Takes the factors out of `tensors`.
nn::LoraUpdates take_updates(StateDict& tensors, const Json& config) {
  const double alpha = detail::setting_or(config, "lora_alpha", 8.0);
  const bool is_rank_stabilized = detail::setting_or(config, "use_rslora", false);
  nn::LoraUpdates updates;
  for (const auto& [name, down] : tensors) {
    if (!name.ends_with(down_suffix)) continue;
    const std::string layer = name.substr(0, name.size() - down_suffix.size());
    const auto up = tensors.find(layer + std::string(up_suffix));
    detail::require(up != tensors.end() && down.shape().rank() == 2,
                    "'{:.200}' must have two matrices, lora_A and lora_B", layer);
    const auto rank = static_cast<double>(down.shape()[0]);
    updates[layer] = {down, up->second, alpha / (is_rank_stabilized ? std::sqrt(rank) : rank)};
  }
  detail::require(!updates.empty(), "it has no update for any linear layer");
  for (const auto& [layer, update] : updates) {
    for (const std::string_view suffix : {down_suffix, up_suffix}) tensors.erase(layer + std::string(suffix));
  }
  return updates;
}

}  // namespace

Adapter Adapter::open(const std::string& source) {
  const bool is_run = std::filesystem::exists(source + "/adapter/adapter_config.json");
  detail::require(source.starts_with("hf:") || std::filesystem::is_directory(source),
                  "{}: an adapter is a folder, or hf:OWNER/NAME", source);
  const Files files(is_run ? source + "/adapter" : source);
  const std::optional<Json> config = files.find_json("adapter_config.json");
  return detail::in_context(files.name(), [&] {
    detail::require(config.has_value(), "there is no adapter_config.json, so it is no adapter");
    detail::in_context("adapter_config.json", [&] { require_plain_lora(*config); });
    const io::StoredTensors file = open_adapter_tensors(files);
    Adapter adapter{.updates = {}, .tensors = without_wrappers(file), .name = files.name()};
    adapter.updates = take_updates(adapter.tensors, *config);
    if (file.metadata.contains("kiln.model")) adapter.card = ModelCard::from(file.metadata);
    adapter.task = detail::setting_or(*config, "task_type", adapter.task);
    adapter.base = detail::setting_or<std::string>(*config, "base_model_name_or_path", "");
    return adapter;
  });
}

void Adapter::save(const std::string& folder) const {
  detail::require(!updates.empty(), "{}: there are no updates to save", folder);
  const nn::LoraUpdate& first = updates.begin()->second;
  const std::int64_t rank = first.down.shape()[0];
  io::TensorFile file{{}, card ? card->metadata() : io::Metadata()};
  file.metadata["format"] = "pt";
  Json layers = Json::array();
  for (const auto& [layer, update] : updates) {
    detail::require(update.down.shape()[0] == rank && update.scale == first.scale,
                    "{}: all updates must have one rank and one scale, but '{}' differs", folder, layer);
    file.tensors[detail::text("{}{}{}", peft_prefix, layer, down_suffix)] = update.down;
    file.tensors[detail::text("{}{}{}", peft_prefix, layer, up_suffix)] = update.up;
    layers.push_back(layer);
  }
  // peft replaces each of these with a copy, so one must not lie within another, and it always takes a head whole.
  std::set<std::string> whole_layers;
  for (const auto& [tensor, data] : tensors) {
    file.tensors[std::string(peft_prefix) + tensor] = data;
    const bool is_in_body =
        card && card->architecture().transformers && tensor.starts_with(card->architecture().transformers->body + ".");
    whole_layers.insert(tensor.substr(0, is_in_body ? tensor.rfind('.') : tensor.find('.')));
  }
  const Json config =
      Json::object({{"peft_type", "LORA"},
                    {"task_type", to_json(task)},
                    {"base_model_name_or_path", base.substr(base.starts_with("hf:") ? 3 : 0)},
                    {"r", rank},
                    {"lora_alpha", first.scale * static_cast<double>(rank)},
                    {"target_modules", layers},
                    {"fan_in_fan_out", first.is_transposed},
                    {"modules_to_save",
                     whole_layers.empty() ? Json() : to_json(std::vector(whole_layers.begin(), whole_layers.end()))},
                    {"inference_mode", true}});
  write_files(folder, {{std::string(file_names[0]), config.dump() + '\n'}});
  io::write_safetensors(detail::text("{}/{}", folder, file_names[1]), file);
}

}  // namespace kiln::pretrained
