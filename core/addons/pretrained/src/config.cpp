#include <sstream>

#include "transformer_facts.hpp"

namespace kiln::pretrained {
namespace {

using detail::find_setting;
using detail::setting_or;
using detail::with_setting;
using models::Head;

std::vector<std::string> imagenet_classes() {
  std::istringstream lines(
#include "imagenet_classes.inc"
  );
  std::vector<std::string> classes;
  for (std::string line; std::getline(lines, line);) classes.push_back(line);
  return classes;
}

}  // namespace

ModelType model_type(const Json& config) {
  detail::require(config.type() != Json::Type::null, "there is no config.json to say which model this is");
  // timm's models say "timm_wrapper" once transformers has saved them.
  const std::string_view key = find_setting(config, "architecture") != nullptr ? "architecture" : "model_type";
  detail::require(find_setting(config, key) != nullptr, "config.json has no model_type");
  return detail::in_context(detail::text("config.json: Kiln does not implement this {}", key),
                            [&] { return parse_enum<ModelType>(config.at(key).string()); });
}

Head head_of(const Json& config) {
  const ModelType type = model_type(config);
  const detail::TransformerFacts* facts = detail::transformer_facts(type);
  if (facts == nullptr) return type == ModelType::kiln_lstm ? Head::language_model : Head::classifier;
  const auto classes = setting_or<std::vector<std::string>>(config, "architectures", {});
  if (classes.empty()) return facts->classifier == "score" ? Head::language_model : Head::none;
  // Its second head, for pairs of sentences, is left out.
  if (classes[0] == "BertForPreTraining") return Head::language_model;
  const auto* found = std::ranges::find(facts->classes, classes[0]);
  detail::require(found != facts->classes.end() && !found->empty(),
                  "config.json: Kiln does not implement the architecture '{:.80}'", classes[0]);
  return static_cast<Head>(found - facts->classes.begin());
}

std::vector<std::string> class_names(const Json& config) {
  const bool is_timm = find_setting(config, "architecture") != nullptr;
  if (find_setting(config, "label_names") != nullptr)
    return setting_or<std::vector<std::string>>(config, "label_names", {});
  const Json* names = find_setting(config, "id2label");
  const std::int64_t count = names != nullptr ? std::ssize(names->keys())
                             : is_timm        ? setting_or<std::int64_t>(config, "num_classes", 1000)
                                              : setting_or<std::int64_t>(config, "num_labels", 2);
  detail::require(count > 0 && count <= 1 << 20, "config.json: it has {} classes", count);
  if (is_timm && names == nullptr && count == 1000) return imagenet_classes();
  std::vector<std::string> classes(static_cast<std::size_t>(count));
  std::map<std::string, const Json*> by_number;
  for (std::size_t i = 0; names != nullptr && i < classes.size(); ++i)
    by_number[names->keys()[i]] = &names->values()[i];
  for (std::size_t i = 0; i < classes.size(); ++i) {
    const Json* name = by_number[std::to_string(i)];
    detail::require(names == nullptr || name != nullptr, "config.json: id2label has no class {}", i);
    classes[i] = name == nullptr                      ? detail::text("LABEL_{}", i)
                 : name->type() == Json::Type::string ? name->string()
                                                      : name->dump();
  }
  return classes;
}

Json with_head(const Json& config, Head head, const std::vector<std::string>& classes) {
  const detail::TransformerFacts* facts = detail::transformer_facts(model_type(config));
  if (facts == nullptr && head == head_of(config) && classes.empty()) return config;
  const std::string_view name = facts != nullptr ? facts->classes.at(static_cast<std::size_t>(head)) : "";
  detail::require(!name.empty(), "Kiln has no {} with a {} head", model_type(config), head);
  Json changed = with_setting(config, "architectures", Json::array({name}));
  if (classes.empty()) return changed;
  Json names = Json::object();
  Json numbers = Json::object();
  std::map<std::string, std::size_t> number_of;
  for (std::size_t i = 0; i < classes.size(); ++i) {
    names.add(std::to_string(i), classes[i]);
    number_of[classes[i]] = i;
  }
  for (const auto& [label, number] : number_of) numbers.add(label, number);
  for (const char* outdated : {"num_labels", "_num_labels", "problem_type", "add_pooling_layer"})
    changed = with_setting(changed, outdated, Json());
  return with_setting(with_setting(changed, "id2label", names), "label2id", numbers);
}

Json byte_gpt_config(std::int64_t layers, std::int64_t width, std::int64_t heads, std::int64_t context) {
  return Json::object({{"model_type", "gpt2"},
                       {"architectures", Json::array({"GPT2LMHeadModel"})},
                       {"vocab_size", 256},
                       {"n_positions", context},
                       {"n_embd", width},
                       {"n_layer", layers},
                       {"n_head", heads},
                       {"resid_pdrop", 0.0},
                       {"embd_pdrop", 0.0},
                       {"attn_pdrop", 0.0},
                       {"bos_token_id", Json()},
                       {"eos_token_id", Json()},
                       {"kiln_tokens", "bytes"}});
}

Json byte_lstm_config() { return Json::object({{"model_type", "kiln_lstm"}, {"kiln_tokens", "bytes"}}); }

}  // namespace kiln::pretrained
