#include "cli/stored_model.hpp"

#include <filesystem>

namespace kiln::cli {
namespace {

ModelKind kind_of(pretrained::ModelType type) {
  using enum pretrained::ModelType;
  switch (type) {
    case gpt2: return ModelKind::gpt;
    case llama:
    case qwen2: return ModelKind::llama;
    case bert: return ModelKind::bert;
    case vit: return ModelKind::vit;
    case resnet18: return ModelKind::resnet18;
    case resnet50: return ModelKind::resnet50;
    case kiln_lstm: break;
  }
  return ModelKind::lstm;
}

/// What the flags say about a lone weights file. Null says that its model needs no config.
std::optional<Json> config_from_flags(const std::optional<std::string>& model, const GptFlags& gpt,
                                      std::int64_t context) {
  if (!model) return std::nullopt;
  const auto kind = parse_enum<ModelKind>(*model);
  return facts_of(kind).has_config ? gpt.config_for(kind, context) : Json();
}

std::int64_t size_in(const Json& config, std::string_view key, std::int64_t otherwise) {
  const Json* found = config.find(key);
  return found != nullptr ? detail::in_context(key, [&] { return found->integer(); }) : otherwise;
}

ModelCard published_card(const pretrained::Files& files, const Json& config) {
  ModelCard card{.model = kind_of(pretrained::model_type(config))};
  if (pretrained::head_of(config) == models::Head::classifier) card.classes = pretrained::class_names(config);
  if (facts_of(card.model).reads_text()) return card;
  card.preprocessing = files.preprocessing();
  if (card.model == ModelKind::vit) {
    const std::int64_t side = size_in(config, "image_size", 224);
    card.sample_shape = {size_in(config, "num_channels", 3), side, side};
  } else if (card.preprocessing) {
    card.sample_shape = {card.preprocessing->channels, card.preprocessing->size, card.preprocessing->size};
  }
  return card;
}

}  // namespace

StoredModel::StoredModel(const std::string& source, const std::optional<std::string>& model, const GptFlags& gpt,
                         std::int64_t context)
    : files(source, config_from_flags(model, gpt, context)),
      weights(is_onnx(source) ? pretrained::Weights{source, {}, {}} : files.weights()) {
  open_onnx();
  const io::Metadata& metadata = weights.file.metadata;
  const bool is_own = metadata.contains("kiln.model");
  names_its_model = is_own || has_config();
  if (names_its_model) {
    card = detail::in_context(
        source, [&] { return is_own ? ModelCard::from(metadata) : published_card(files, weights.config); });
  } else if (model) {
    card = ModelCard{.model = parse_enum<ModelKind>(*model)};
  }
  if (card && facts_of(card->model).has_config)
    detail::require(has_config(), "{}: a {} needs the config.json of its weights; name their folder", source,
                    card->model);
  if (card && model && (has_config() || onnx_file))
    detail::require(*model == to_string(card->model), "{}: these are weights of {}, not of {}", source, card->model,
                    *model);
  if (files.config() != config_from_flags(model, gpt, context) || model != "gpt") gpt.require_unused();
}

void StoredModel::open_onnx() {
  io::Metadata& metadata = weights.file.metadata;
  const bool is_of_a_run = metadata.contains("kiln.model") && metadata["kiln.model"] == "onnx";
  if (!is_of_a_run && !is_onnx(files.name())) return;
  const std::optional<std::string> path = is_of_a_run ? files.find("model.onnx") : files.name();
  detail::require(path.has_value(), "{}: these weights need the model.onnx that their run writes when it ends",
                  files.name());
  onnx_file = std::make_shared<const onnx::File>(onnx::File::open(*path));
  detail::require(onnx_file->graph.inputs().size() == 1, "{}: it has {} inputs, so only kiln run takes it", *path,
                  onnx_file->graph.inputs().size());
  if (!is_of_a_run) metadata = onnx_file->graph.metadata();
  metadata["kiln.model"] = "onnx";
}

void StoredModel::give_logits() {
  if (!onnx_file) return;
  onnx_file =
      std::make_shared<const onnx::File>(detail::in_context(files.name(), [&] { return onnx_file->as_classifier(); }));
}

void StoredModel::require_not_its_file(const std::string& output) const {
  namespace fs = std::filesystem;
  const std::string& source = files.name();
  if (source.starts_with("hf:")) return;
  const bool is_folder = fs::is_directory(source);
  const fs::path folder = is_folder ? fs::path(source) : fs::absolute(source).parent_path();
  const fs::path name = fs::path(output).filename();
  const auto ends_with_any = [&](std::initializer_list<std::string_view> endings) {
    return std::ranges::any_of(endings, [&](std::string_view end) { return name.string().ends_with(end); });
  };
  const bool is_setting =
      ends_with_any({"config.json", "tokenizer.json", "tokens.json", "tokens_map.json", "modules.json", ".jinja"});
  const bool has_many_files = is_folder || source.ends_with(".index.json");
  const bool is_weights = has_many_files && ends_with_any({".safetensors", ".bin", ".index.json"});

  std::vector<std::string> its_files{source};
  if (is_weights || (is_setting && has_config())) its_files.push_back(folder / name);
  // sentence-transformers has a folder for each module.
  if (is_setting && is_folder) its_files.push_back(folder / fs::absolute(output).parent_path().filename() / name);
  if (onnx_file) {
    its_files.insert(its_files.end(), onnx_file->data_files.begin(), onnx_file->data_files.end());
    if (!is_onnx(source)) its_files.push_back(folder / "model.onnx");
  }
  require_not_an_input(output, its_files);
}

std::optional<std::int64_t> StoredModel::class_count() const {
  if (onnx_file) {
    const Dims sizes = onnx_file->graph.outputs()[0].shape.value_or(Dims());
    // One probability stands for two classes.
    const onnx::Graph& graph = onnx_file->graph;
    if (graph.ending() == onnx::Ending::sigmoid && detail::onnx::has_one_score(graph.outputs()[0])) return 2;
    const bool is_flat = sizes.size() == 2 || (sizes.size() == 4 && sizes[2] == 1 && sizes[3] == 1);
    return is_flat && sizes[1] > 0 && sizes[1] <= 1 << 24 ? std::optional(sizes[1]) : std::nullopt;
  }
  const auto bias = weights.file.tensors.find(std::string(facts_of(required_card().model).head) + ".bias");
  if (bias != weights.file.tensors.end()) return bias->second.meta.shape.numel();
  return card->classes.empty() || !has_config() ? std::nullopt : std::optional(std::ssize(card->classes));
}

const ModelCard& StoredModel::required_card() const {
  if (!card)
    throw UsageError(files.name() + ": kiln train did not write these weights, so name their model with --model");
  return *card;
}

std::unique_ptr<Network> StoredModel::load(const Engine& engine, const ModelSpec& spec, const OptimizerSpec& optimizer,
                                           nn::LoadOptions options) const {
  options.quantize = engine.quantizes;
  if (onnx_file) {
    std::unique_ptr<Network> network = engine.make_network({.kind = ModelKind::onnx, .file = onnx_file}, optimizer);
    if (!weights.file.tensors.empty()) network->load(weights.file, options);
    if (engine.quantizes == true) network->quantize();
    return network;
  }
  const auto build = [&] { return engine.make_network(spec, optimizer); };
  // What is skipped needs its initial values.
  std::unique_ptr<Network> network = options.skip ? build() : nn::without_initial_values(build);
  network->load(weights.file, options);
  return network;
}

std::unique_ptr<Network> StoredModel::load_for_text(const Engine& engine, const OptimizerSpec& optimizer) const {
  const ModelKind kind = required_card().model;
  detail::require(facts_of(kind).reads_text(), "{}: it is a {}, which takes no text", files.name(), kind);
  return detail::in_context(files.name(),
                            [&] { return load(engine, {.kind = kind, .config = weights.config}, optimizer); });
}

pretrained::TextModel StoredModel::text_model(const Engine& engine) const {
  const detail::TextFunctions functions = load_for_text(engine)->text_functions();
  return {files, weights.config, functions};
}

bool is_onnx(const std::string& path) { return path.ends_with(".onnx") && !path.starts_with("hf:"); }

std::int64_t vocabulary_size(const Json& config) { return size_in(config, "vocab_size", 256); }

}  // namespace kiln::cli
