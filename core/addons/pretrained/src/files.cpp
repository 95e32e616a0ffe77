#include "kiln/pretrained/files.hpp"

#include <filesystem>

#include "kiln/io/torch_file.hpp"
#include "settings.hpp"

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

}  // namespace

Files::Files(std::string source, const std::optional<Json>& fallback_config) : name_(std::move(source)) {
  bool reads_config_file = true;
  if (name_.starts_with("hf:")) {
    hub_.emplace(name_.substr(3));
  } else if (fs::is_directory(name_)) {
    folder_ = name_;
  } else {
    const bool looks_like_a_repository =
        !fs::exists(name_) && std::ranges::count(name_, '/') == 1 && !fs::exists(fs::path(name_).parent_path());
    detail::require(!looks_like_a_repository,
                    "{0}: there is no such file or folder; a model on the hub is written hf:{0}", name_);
    weights_file_ = name_;
    folder_ = fs::absolute(name_).parent_path();
    const io::Metadata metadata =
        is_index(name_) || name_.ends_with(".onnx") ? io::Metadata() : open_one_file(name_).metadata;
    if (metadata.contains("kiln.config"))
      config_ = detail::in_context(name_, [&] { return Json::parse(metadata.at("kiln.config")); });
    reads_config_file = !fallback_config && !metadata.contains("kiln.model") &&
                        std::ranges::count(weights_names, fs::path(name_).filename().string()) > 0;
  }
  if (reads_config_file) config_ = find_json("config.json").value_or(config_);
  if (config_.type() == Json::Type::null) config_ = fallback_config.value_or(Json());
}

std::optional<std::string> Files::find(const std::string& file) const {
  if (hub_) return hub_->find(file);
  const fs::path path = fs::path(folder_) / file;
  return fs::exists(path) ? std::optional(path.string()) : std::nullopt;
}

std::optional<Json> Files::find_json(const std::string& file) const {
  const std::optional<std::string> path = find(file);
  if (!path) return std::nullopt;
  const std::string content = io::read_file(*path, longest_json);
  return detail::in_context(hub_ ? name_ + ": " + file : *path, [&] { return Json::parse(content); });
}

Weights Files::weights() const {
  detail::require(!weights_file_ || !name_.ends_with(".onnx"), "{}: it is an ONNX model, which onnx::Model loads",
                  name_);
  const bool has_config = config_.type() != Json::Type::null;
  // Before anything large is downloaded.
  if (has_config) detail::in_context(name_, [&] { head_of(config_); });
  std::optional<std::string> path = weights_file_;
  for (const std::string_view name : weights_names) path = path ? path : find(std::string(name));
  detail::require(path.has_value(), "{}: there is no model.safetensors or pytorch_model.bin{}", name_,
                  path || !find("adapter_config.json")
                      ? ""
                      : "; it holds only an adapter, which must be merged into its model first");
  const auto open_shard = [&](const std::string& shard) {
    const std::optional<std::string> found = find(shard);
    detail::require(found.has_value(), "it is missing");
    return open_one_file(*found);
  };
  Weights weights{name_, config_, {}};
  if (is_index(*path)) {
    const std::string index = io::read_file(*path, longest_json);
    weights.file = detail::in_context(*path, [&] { return detail::open_shards(index, open_shard); });
  } else {
    weights.file = open_one_file(*path);
  }
  return has_config ? detail::in_context(name_, [&] { return detail::normalized(std::move(weights)); }) : weights;
}

text::Tokenizer Files::tokenizer() const {
  if (config_.type() == Json::Type::object && detail::setting_or<std::string>(config_, "kiln_tokens", "") == "bytes")
    return text::Tokenizer::bytes();
  const std::optional<std::string> path = find("tokenizer.json");
  detail::require(
      path.has_value(),
      "{}: there is no tokenizer.json, which text needs; transformers writes one with AutoTokenizer.save_pretrained",
      name_);
  return text::Tokenizer::from_file(*path);
}

void Files::copy_to(const std::string& folder, const Json& config) const {
  write_config(folder, config);
  if (config_.type() == Json::Type::null || config.find("kiln_tokens") != nullptr) return;
  std::vector<std::string> files{
      "tokenizer.json",      "tokenizer_config.json",     "special_tokens_map.json",
      "chat_template.jinja", "generation_config.json",    "preprocessor_config.json",
      "modules.json",        "sentence_bert_config.json", "config_sentence_transformers.json"};
  const Json modules = find_json("modules.json").value_or(Json::array());
  for (const Json& module : modules.items()) {
    const auto part = detail::setting_or<std::string>(module, "path", "");
    if (!part.empty() && part.find_first_of("./") == std::string::npos) files.push_back(part + "/config.json");
  }
  for (const std::string& file : files) {
    const std::optional<std::string> path = find(file);
    if (!path) continue;
    std::error_code ignored;  // writing the file reports it
    fs::create_directories((fs::path(folder) / file).parent_path(), ignored);
    io::write_file(fs::path(folder) / file, io::read_file(*path));
  }
}

Json with_max_length(const Json& config, std::int64_t tokens) {
  return detail::with_setting(config, "kiln_max_length", tokens);
}
std::int64_t max_length_of(const Json& config) {
  return detail::setting_or<std::int64_t>(config, "kiln_max_length", INT64_MAX);
}

void write_config(const std::string& folder, const Json& config) {
  std::error_code ignored;  // writing the file reports it
  fs::create_directories(folder, ignored);
  // The dtype was that of the old weights, and transformers would round the new ones to it.
  const Json current = detail::with_setting(detail::with_setting(config, "torch_dtype", Json()), "dtype", Json());
  std::string lines;
  for (std::size_t i = 0; i < current.keys().size(); ++i)
    lines +=
        detail::text("{}\n  {}: {}", i == 0 ? "" : ",", Json(current.keys()[i]).dump(), current.values()[i].dump());
  io::write_file(fs::path(folder) / "config.json", "{" + lines + "\n}\n");
}

}  // namespace kiln::pretrained

void kiln::detail::require_token_logits(const std::string& source, const Json& config) {
  const bool is_tied =
      setting_or(config, "tie_word_embeddings", pretrained::model_type(config) == pretrained::ModelType::gpt2);
  require(is_tied || pretrained::head_of(config) == models::Head::language_model,
          "{}: it has no lm_head.weight, and its embedding is not tied, so it predicts no tokens; it can embed texts "
          "or learn their classes",
          source);
}
