// The files that Kiln writes beside a model's weights. They must mean the same in Python.

#include <filesystem>

#include "kiln/base/settings.hpp"
#include "kiln/pretrained/files.hpp"
#include "kiln/pretrained/registry.hpp"
#include "preprocessing.hpp"

namespace kiln::pretrained {
namespace {

using detail::setting_or;
using detail::with_setting;

/// An object with a member on each line.
std::string as_lines(const Json& object) {
  std::string lines;
  for (std::size_t i = 0; i < object.keys().size(); ++i)
    lines += detail::text("{}\n  {}: {}", i == 0 ? "" : ",", Json(object.keys()[i]).dump(), object.values()[i].dump());
  return "{" + lines + "\n}\n";
}

std::vector<std::string> names_to_copy(const Files& files) {
  std::vector<std::string> names{"tokenizer.json",
                                 "tokenizer_config.json",
                                 "special_tokens_map.json",
                                 "added_tokens.json",
                                 "chat_template.jinja",
                                 "generation_config.json",
                                 "preprocessor_config.json",
                                 "modules.json",
                                 "sentence_bert_config.json",
                                 "config_sentence_transformers.json",
                                 "additional_chat_templates/tool_use.jinja"};
  const bool may_have_a_vocabulary = architecture_of(files.config()).input != models::Input::pictures;
  if (may_have_a_vocabulary && !files.find("tokenizer.json"))
    names.insert(names.end(), {"vocab.txt", "vocab.json", "merges.txt"});
  const Json modules = files.find_json("modules.json").value_or(Json::array());
  for (const Json& module : modules.items()) {
    const auto part = setting_or<std::string>(module, "path", "");
    if (!part.empty() && part.find_first_of("./") == std::string::npos) names.push_back(part + "/config.json");
  }
  return names;
}

/// The config with which transformers takes a tokenizer.json as it is, as Kiln does where there is none.
Json plain_tokenizer_config(const Json& config) {
  Json inputs = Json::array({"input_ids", "attention_mask"});
  const std::optional<models::TransformersNames>& names = architecture_of(config).transformers;
  if (names && names->has_token_types) inputs.push_back("token_type_ids");
  return Json::object({{"tokenizer_class", "PreTrainedTokenizerFast"}, {"model_input_names", inputs}});
}

}  // namespace

FileContents Files::files_for(const Json& config, const std::optional<data::Preprocessing>& trained_with) const {
  FileContents files{{"config.json", config_file(config)}};
  if (config_.type() == Json::Type::null || config.find("kiln_tokens") != nullptr) return files;
  for (const std::string& name : names_to_copy(*this)) {
    if (const std::optional<std::string> path = find(name)) files[name] = io::read_file(*path);
  }
  if (const Json* length = detail::find_setting(config, "kiln_max_length")) {
    const Json settings =
        find_json("tokenizer_config.json")
            .value_or(files.contains("tokenizer.json") ? plain_tokenizer_config(config) : Json::object());
    files["tokenizer_config.json"] = as_lines(with_setting(settings, "model_max_length", *length));
  }
  if (trained_with && architecture_of(config).input != models::Input::text) {
    files["preprocessor_config.json"] = as_lines(detail::image_processor_for(*trained_with));
    // No image processor scales pictures of more than 8 bits, and Python must not take the wrong one for granted.
    if (trained_with->keeps_depth == true) files.erase("preprocessor_config.json");
  }
  return files;
}

void Files::copy_to(const std::string& folder, const Json& config,
                    const std::optional<data::Preprocessing>& trained_with) const {
  write_files(folder, files_for(config, trained_with));
}

Json with_max_length(const Json& config, std::int64_t tokens) {
  return with_setting(config, "kiln_max_length", tokens);
}

std::int64_t max_length_of(const Json& config, const text::Tokenizer& tokenizer) {
  return setting_or(config, "kiln_max_length", tokenizer.model_max_length());
}

Json with_timm_training(const Json& config, const std::vector<std::string>& classes,
                        const data::Preprocessing& preprocessing, const Shape& sample) {
  const Json usual =
      detail::with_timm_preprocessing(setting_or(config, "pretrained_cfg", Json::object()), preprocessing, sample);
  Json changed = with_setting(config, "pretrained_cfg", with_setting(usual, "num_classes", classes.size()));
  for (const char* outdated : {"label_descriptions", "id2label", "label2id"})
    changed = with_setting(changed, outdated, Json());
  return with_setting(with_setting(changed, "num_classes", classes.size()), "label_names", to_json(classes));
}

std::string config_file(const Json& config) {
  // The dtype was that of the old weights, and transformers would round the new ones to it.
  return as_lines(with_setting(with_setting(config, "torch_dtype", Json()), "dtype", Json()));
}

void write_files(const std::string& folder, const FileContents& files) {
  for (const auto& [name, content] : files) {
    const std::filesystem::path path = std::filesystem::path(folder) / name;
    std::error_code ignored;  // writing the file reports it
    std::filesystem::create_directories(path.parent_path(), ignored);
    io::write_file(path, content);
  }
}

}  // namespace kiln::pretrained
