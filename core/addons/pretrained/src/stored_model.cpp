#include "kiln/pretrained/stored_model.hpp"

#include <algorithm>
#include <filesystem>

#include "exported_text.hpp"

namespace kiln::pretrained {
namespace {

/// What the name and the sizes say about a lone weights file. Null says that its model needs no config.
std::optional<Json> config_of_lone_file(const std::optional<std::string>& model, const models::ModelSizes& sizes) {
  if (!model) return std::nullopt;
  const Registered& row = architecture_named(*model);
  if (row.new_config) return row.new_config(sizes);
  return row.has_config ? std::nullopt : std::optional(Json());
}

std::string task_in(const Json& config) {
  const bool is_multilabel =
      detail::setting_or<std::string>(config, "problem_type", "") == "multi_label_classification";
  return is_multilabel ? "multilabel" : "classification";
}

void read_classes(const Json& config, ModelCard& card) {
  card.classes = class_names(config);
  card.task = task_in(config);
  if (detail::setting_or<std::string>(config, "problem_type", "") == "regression") card.outputs = Outputs::scores;
}

ModelCard published_card(const Files& files, const Json& config) {
  const Registered& row = architecture_of(config);
  ModelCard card{.model = row.name};
  if (head_of(config) == models::Head::classifier) read_classes(config, card);
  if (row.input == models::Input::text || row.input == models::Input::audio) return card;
  card.preprocessing = files.preprocessing();
  if (row.has_config) {
    auto side = detail::setting_or<std::int64_t>(config, "image_size", 224);
    if (row.takes_any_size && card.preprocessing && card.preprocessing->size > 0) side = card.preprocessing->size;
    card.sample_shape = {detail::setting_or<std::int64_t>(config, "num_channels", 3), side, side};
    return card;
  }
  const Shape usual = detail::in_context("config.json", [&] { return detail::read_timm_options(config).sample; });
  if (card.preprocessing) card.sample_shape = usual;
  return card;
}

Outputs outputs_after(graph::Ending ending) {
  if (ending == graph::Ending::sigmoid) return Outputs::probabilities;
  return ending == graph::Ending::logits ? Outputs::logits : Outputs::scores;
}

std::optional<std::int64_t> declared_classes(const ExportedModel::Facts& facts) {
  const graph::Port& output = facts.outputs[0];
  // One probability stands for two classes.
  if (facts.ending == graph::Ending::sigmoid && output.has_one_score()) return 2;
  const Dims sizes = output.shape.value_or(Dims());
  const bool is_flat = sizes.size() == 2 || (sizes.size() == 4 && sizes[2] == 1 && sizes[3] == 1);
  return is_flat && sizes[1] > 0 && sizes[1] <= 1 << 24 ? std::optional(sizes[1]) : std::nullopt;
}

/// What the files beside an exported model that Kiln did not write say of it. Only a model of text, or one on the hub,
/// has any.
void complete_exported_card(const Files& files, const ExportedModel::Facts& facts, ModelCard& card) {
  if (detail::takes_tokens(facts) && files.has_tokenizer())
    card.exported_text_head = detail::text_head_of(facts, files.config());
  if (files.config() == Json()) return;
  if (!detail::takes_tokens(facts)) card.preprocessing = files.preprocessing();
  const bool names_its_outputs = card.head() == models::Head::classifier && files.config().find("id2label") != nullptr;
  if (names_its_outputs && declared_classes(facts) == std::ssize(class_names(files.config())))
    read_classes(files.config(), card);
}

}  // namespace

StoredModel::StoredModel(const std::string& source, const std::optional<std::string>& model,
                         const models::ModelSizes& sizes)
    : files(source, config_of_lone_file(model, sizes)),
      weights(ExportedModel::is_file(source) ? Weights{source, {}, {}} : files.weights()) {
  open_exported();
  detail::in_context(source, [&] { read_card(model); });
  if (files.config() == Json() || files.config() != config_of_lone_file(model, sizes)) sizes.require_unused();
}

StoredModel::StoredModel(std::span<const std::byte> bytes)
    : files(Files::in_memory({})), weights{files.name(), {}, {}} {
  // The JSON of safetensors follows its length, whose last bytes are zeros. No zip archive or ONNX model starts so.
  using namespace std::string_view_literals;
  if (bytes.size() > 8 && detail::text_of(bytes).substr(4, 5) == "\0\0\0\0{"sv) {
    detail::in_context(weights.name, [&] {
      weights.file = io::weights_format.checked(io::open_safetensors(bytes));
      files = Files::in_memory(weights.file.metadata);
      weights.config = files.config();
      if (weights.has_config()) weights = detail::normalized(weights);
    });
    open_exported();
  } else {
    exported = ExportedModel::open(bytes);
    weights.file.metadata = exported->facts().metadata;
  }
  detail::in_context(files.name(), [&] { read_card({}); });
}

void StoredModel::open_exported() {
  io::Metadata& metadata = weights.file.metadata;
  if (const std::optional<std::string> path = files.exported_path()) {
    exported = ExportedModel::open(*path);
    metadata = exported->facts().metadata;
    // Beside a lone file, a config.json is likely to be the model's only if its tokenizer is there too.
    if (files.config() == Json() && detail::takes_tokens(exported->facts()) && files.has_tokenizer())
      files = Files(files.name(), files.find_json("config.json"));
  } else if (metadata.contains("kiln.model") &&
             std::ranges::count(ExportedModel::formats, metadata.at("kiln.model")) > 0) {
    const std::string name = "model." + metadata.at("kiln.model");
    const std::optional<std::string> written = files.find(name);
    detail::require(written.has_value(), "{}: these weights need the {} that their run writes when it ends",
                    files.name(), name);
    const ExportedModel::Pointer last = ExportedModel::open(*written);
    exported = detail::in_context(files.name(), [&] { return last->with_parameters(weights.file.read()); });
    weights.file.tensors.clear();
  }
}

void StoredModel::read_card(const std::optional<std::string>& model) {
  is_own = weights.file.metadata.contains("kiln.model");
  if (is_own)
    card = ModelCard::from(weights.file.metadata);
  else if (weights.has_config())
    card = published_card(files, weights.config);
  else
    card.model = model.value_or("");
  if (exported) {
    card.model = exported->facts().format;
    card.outputs = outputs_after(exported->facts().ending);
    if (!is_own) complete_exported_card(files, exported->facts(), card);
  }
  if (card.model.empty()) return;
  const bool has_config = architecture_named(card.model).has_config;
  detail::require(!has_config || weights.has_config(), "a {} needs the config.json of its weights; name their folder",
                  card.model);
  card.config = has_config ? weights.config : Json();
  // Kiln's own tensors may start another model, as far as their names fit.
  const bool is_bound = weights.has_config() || exported;
  detail::require(!is_bound || !model || model == card.model, "these are weights of {}, not of {}", card.model,
                  model.value_or(""));
}

const Registered& StoredModel::architecture() const {
  detail::require_usage(!card.model.empty(), "{}: Kiln did not write these weights, so name their model with {}",
                        files.name(), detail::option("model"));
  return card.architecture();
}

std::optional<std::int64_t> StoredModel::output_count() const {
  const std::optional<std::int64_t> named = card.output_count() > 0 ? std::optional(card.output_count()) : std::nullopt;
  if (exported) return declared_classes(exported->facts()) ? declared_classes(exported->facts()) : named;
  const auto bias = weights.file.tensors.find(architecture().last_layer + ".bias");
  if (bias != weights.file.tensors.end()) return bias->second.meta.shape.numel();
  return weights.has_config() ? named : std::nullopt;
}

void StoredModel::give_logits() {
  if (!exported) return;
  exported = detail::in_context(files.name(), [&] { return exported->as_classifier(); });
  card.outputs = Outputs::logits;
}

void StoredModel::name_classes(const std::optional<std::vector<std::string>>& names) {
  const Registered& row = architecture();
  const bool has_classes = card.head() == models::Head::classifier && card.regression_targets().empty();
  const std::optional<std::int64_t> count = has_classes ? output_count() : 0;
  detail::require(count || exported, "{}: the tensor '{}.bias' is missing; are these weights of {}?", files.name(),
                  row.last_layer, card.model);
  if (names) card.classes = *names;
  if (!names && card.classes.empty()) {
    while (std::ssize(card.classes) < count) card.classes.push_back(std::to_string(card.classes.size()));
    card.has_class_names = false;
  }
  detail::require(std::ssize(card.classes) == count.value_or(0),
                  "{}: there are names for {} classes, but the model has {}", files.name(), card.classes.size(),
                  count.value_or(0));
  if (card.task.empty() && !card.classes.empty()) card.task = row.usual_task();
}

void StoredModel::require_not_its_file(const std::string& path) const {
  namespace fs = std::filesystem;
  const std::string& source = files.name();
  if (source.starts_with("hf:")) return;
  const bool is_folder = fs::is_directory(source);
  const fs::path folder = is_folder ? fs::path(source) : fs::absolute(source).parent_path();
  const fs::path name = fs::path(path).filename();
  const auto ends_with_any = [&](std::initializer_list<std::string_view> endings) {
    return std::ranges::any_of(endings, [&](std::string_view end) { return name.string().ends_with(end); });
  };
  const bool is_setting = ends_with_any({"config.json", "tokenizer.json", "tokens.json", "tokens_map.json",
                                         "modules.json", ".jinja", "vocab.txt", "vocab.json", "merges.txt"});
  const bool has_many_files = is_folder || source.ends_with(".index.json");
  const bool is_weights = has_many_files && ends_with_any({".safetensors", ".bin", ".index.json"});

  std::vector<std::string> its_files{source};
  if (is_weights || (is_setting && (weights.has_config() || card.exported_text_head)))
    its_files.push_back(folder / name);
  // sentence-transformers has a folder for each module.
  if (is_setting && is_folder) its_files.push_back(folder / fs::absolute(path).parent_path().filename() / name);
  if (exported) {
    const std::vector<std::string>& data_files = exported->facts().data_files;
    its_files.insert(its_files.end(), data_files.begin(), data_files.end());
    if (!ExportedModel::is_file(source)) its_files.push_back(folder / exported->facts().file_name());
  }
  detail::require_not_an_input(path, its_files);
}

}  // namespace kiln::pretrained

void kiln::detail::require_not_an_input(const std::string& output, const std::vector<std::string>& inputs) {
  for (const std::string& input : inputs) {
    std::error_code missing;
    require_usage(!std::filesystem::equivalent(output, input, missing), "{} is also an input, and would be lost",
                  output);
  }
}
