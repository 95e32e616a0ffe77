#include "kiln/pretrained/files.hpp"

#include <filesystem>

#include "kiln/io/torch_file.hpp"
#include "kiln/pretrained/exported_model.hpp"
#include "kiln/pretrained/registry.hpp"
#include "preprocessing.hpp"

#ifdef KILN_WITH_DOWNLOAD
#include "kiln/io/hub.hpp"
#endif

namespace kiln::pretrained {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t longest_json = 100'000'000;
/// In the order in which transformers looks for them.
constexpr std::array<std::string_view, 4> weights_names{"model.safetensors", "model.safetensors.index.json",
                                                        "pytorch_model.bin", "pytorch_model.bin.index.json"};

io::StoredTensors open_one_file(const std::string& path) {
  return io::is_torch_file(path) ? io::open_torch_file(path) : io::weights_format.open(path);
}

bool is_index(std::string_view name) { return name.ends_with(".index.json"); }

/// A tokenizer can be read also where its model is unknown.
models::TransformersNames transformers_names(const Json& config) {
  const Registered* row = detail::find_architecture(detail::setting_or<std::string>(config, "model_type", ""));
  return row != nullptr && row->transformers ? *row->transformers : models::TransformersNames{};
}

/// tokenizer_config.json, with what transformers takes from other files where that is silent.
Json tokenizer_config(const Files& files) {
  using detail::with_setting;
  Json config = files.find_json("tokenizer_config.json").value_or(Json::object());
  const Json model = files.config() == Json() ? Json::object() : files.config();
  const models::TransformersNames names = transformers_names(model);
  const Json of_type = names.tokenizer_class.empty() ? Json() : Json(names.tokenizer_class);
  const Json named =
      detail::setting_or(config, "tokenizer_class", detail::setting_or(model, "tokenizer_class", of_type));
  config = with_setting(config, "tokenizer_class", names.overrules_tokenizer_class ? of_type : named);
  if (config.find("added_tokens_decoder") != nullptr) return config;

  const Json special = files.find_json("special_tokens_map.json").value_or(Json::object());
  for (const std::string& key : special.keys()) config = with_setting(config, key, special.at(key));
  return with_setting(config, "added_tokens", files.find_json("added_tokens.json").value_or(Json()));
}

bool has_tokenizer_settings(const Files& files) {
  return files.find("tokenizer_config.json") || files.find("special_tokens_map.json") ||
         files.find("added_tokens.json");
}

void require_no_gguf(const std::string& source, std::string_view file) {
  detail::require(!file.ends_with(".gguf"),
                  "{}: {} is a GGUF file, which is llama.cpp's format; Kiln reads the same model's safetensors", source,
                  file);
}

}  // namespace

Files::Files(std::string source, const std::optional<Json>& fallback_config) : name_(std::move(source)) {
  bool reads_config_file = true;
  if (name_.starts_with("hf:")) {
    open_repository();
  } else if (fs::is_directory(name_)) {
    folder_ = fs::absolute(name_);
  } else {
    const bool looks_like_a_repository =
        !fs::exists(name_) && std::ranges::count(name_, '/') == 1 && !fs::exists(fs::path(name_).parent_path());
    detail::require(!looks_like_a_repository,
                    "{0}: there is no such file or folder; a model on the hub is written hf:{0}", name_);
    weights_file_ = fs::absolute(name_);
    folder_ = fs::absolute(name_).parent_path();
    const io::Metadata metadata =
        is_index(name_) || ExportedModel::is_file(name_) ? io::Metadata() : open_one_file(name_).metadata;
    if (metadata.contains("kiln.config"))
      config_ = detail::in_context(name_, [&] { return Json::parse(metadata.at("kiln.config")); });
    reads_config_file = !fallback_config && !metadata.contains("kiln.model") &&
                        std::ranges::count(weights_names, fs::path(name_).filename().string()) > 0;
  }
  if (reads_config_file) config_ = find_json("config.json").value_or(config_);
  if (config_.type() == Json::Type::null) config_ = fallback_config.value_or(Json());
}

void Files::open_repository() {
  // OWNER/NAME, then any /PATH, then any @REVISION, which may have slashes too.
  const std::size_t revision = std::min(name_.find('@'), name_.size());
  const std::size_t path = std::min(name_.find('/', name_.find('/') + 1), revision);
  if (path < revision) {
    exported_on_hub_ = name_.substr(path + 1, revision - path - 1);
    require_no_gguf(name_, *exported_on_hub_);
    detail::require(ExportedModel::is_file(name_), "{}: a path after hf:OWNER/NAME must end in .onnx or .pt2", name_);
  }
#ifdef KILN_WITH_DOWNLOAD
  const io::HubRepository hub(name_.substr(3, path - 3) + name_.substr(revision));
  find_on_hub_ = [hub](const std::string& file) { return hub.find(file); };
  is_on_hub_ = [hub](const std::string& file) { return hub.contains(file); };
#else
  detail::fail("{}: this Kiln was built without downloads; name a folder", name_);
#endif
}

Files Files::in_memory(const io::Metadata& metadata) {
  Files files;
  files.name_ = "the model in memory";
  if (metadata.contains("kiln.config")) files.config_ = Json::parse(metadata.at("kiln.config"));
  return files;
}

std::optional<std::string> Files::find(const std::string& file) const {
  if (find_on_hub_) return find_on_hub_(file);
  if (folder_.empty()) return std::nullopt;
  const fs::path path = fs::path(folder_) / file;
  return fs::exists(path) ? std::optional(path.string()) : std::nullopt;
}

std::optional<Json> Files::find_json(const std::string& file) const {
  const std::optional<std::string> path = find(file);
  if (!path) return std::nullopt;
  const std::string content = io::read_file(*path, longest_json);
  return detail::in_context(find_on_hub_ ? name_ + ": " + file : *path, [&] { return Json::parse(content); });
}

std::optional<std::string> Files::exported_path() const {
  if (!ExportedModel::is_file(name_)) return std::nullopt;
  if (!exported_on_hub_) return name_;
  const std::optional<std::string> path = find(*exported_on_hub_);
  detail::require(path.has_value(), "{}: the repository has no such file", name_);
  // A large model has its tensors beside it, under the names that the usual exporters give them.
  const auto fetch = [&](const std::string& suffix) {
    return is_on_hub_(*exported_on_hub_ + suffix) == true && find(*exported_on_hub_ + suffix);
  };
  fetch(".data");
  for (int part = 0; fetch(part == 0 ? "_data" : detail::text("_data_{}", part));) ++part;
  return path;
}

Weights Files::weights() const {
  detail::require(!exported_on_hub_ && (!weights_file_ || !ExportedModel::is_file(name_)),
                  "{}: it is an exported model, which onnx::Model or pt2::Model loads", name_);
  const bool has_config = config_.type() != Json::Type::null;
  // Before anything large is downloaded.
  if (has_config) detail::in_context(name_, [&] { head_of(config_); });
  // Python does not look for one without peft, so its cache may not know.
  const bool has_adapter =
      is_on_hub_ ? is_on_hub_("adapter_config.json") == true : !weights_file_ && find("adapter_config.json");
  detail::require(!has_adapter,
                  "{}: it holds a peft adapter, in adapter_config.json; open the model that it was trained on, and "
                  "give it this as its adapter",
                  name_);
  Weights weights{name_, config_, stored_tensors()};
  return has_config ? detail::in_context(name_, [&] { return detail::normalized(std::move(weights)); }) : weights;
}

io::StoredTensors Files::stored_tensors() const {
  std::optional<std::string> path = weights_file_;
  for (const std::string_view name : weights_names) path = path ? path : find(std::string(name));
  if (!path && !folder_.empty()) {
    for (const fs::directory_entry& entry : fs::directory_iterator(folder_))
      require_no_gguf(name_, entry.path().filename().string());
  }
  detail::require(path || folder_.empty() || !find("adapter/adapter_config.json"),
                  "{}: the run has not ended, so it has only an adapter for its base, in adapter/", name_);
  detail::require(path.has_value(), "{}: there is no model.safetensors or pytorch_model.bin", name_);
  const auto open_shard = [&](const std::string& shard) {
    const std::optional<std::string> found = find(shard);
    detail::require(found.has_value(), "it is missing");
    return open_one_file(*found);
  };
  if (!is_index(*path)) return open_one_file(*path);
  const std::string index = io::read_file(*path, longest_json);
  return detail::in_context(*path, [&] { return detail::open_shards(index, open_shard); });
}

bool Files::has_tokenizer() const { return find("tokenizer.json") || find("vocab.txt") || find("vocab.json"); }

text::Tokenizer Files::tokenizer() const {
  if (config_.type() == Json::Type::object && detail::setting_or<std::string>(config_, "kiln_tokens", "") == "bytes")
    return text::Tokenizer::bytes();
  detail::require(
      has_tokenizer(),
      "{}: there is no tokenizer.json, vocab.txt or vocab.json, which text needs; transformers writes the first "
      "with AutoTokenizer.save_pretrained",
      name_);
  const auto settings = [&] { return detail::in_context(name_, [&] { return tokenizer_config(*this); }); };
  if (const std::optional<std::string> path = find("tokenizer.json"))
    return text::Tokenizer::from_file(*path, has_tokenizer_settings(*this) ? settings() : Json());
  if (const std::optional<std::string> path = find("vocab.txt"))
    return text::Tokenizer::from_vocabulary(*path, settings());
  const std::optional<std::string> merges = find("merges.txt");
  detail::require(merges.has_value(), "{}: it has vocab.json without merges.txt, and no tokenizer.json", name_);
  return text::Tokenizer::from_merges(*find("vocab.json"), *merges, settings());
}

std::optional<data::Preprocessing> Files::preprocessing() const {
  if (config_.type() == Json::Type::null) return std::nullopt;
  if (const Json* usual = detail::find_setting(config_, "pretrained_cfg"))
    return detail::in_context(name_ + ": pretrained_cfg", [&] { return detail::read_timm_preprocessing(*usual); });
  std::optional<Json> json = find_json("preprocessor_config.json");
  const Json processor = find_json("processor_config.json").value_or(Json::object());
  if (const Json* nested = detail::find_setting(processor, "image_processor")) json = *nested;
  if (!json) return std::nullopt;
  const auto channels = std::clamp<std::int64_t>(detail::setting_or<std::int64_t>(config_, "num_channels", 3), 1, 1024);
  return detail::in_context(name_ + ": preprocessor_config.json",
                            [&] { return detail::read_image_processor(*json, channels); });
}

}  // namespace kiln::pretrained
