#include <algorithm>
#include <map>

#include "checkpoint.hpp"
#include "kiln/base/settings.hpp"

namespace kiln::detail {
namespace {

using NewKeys = std::map<std::string_view, std::string_view>;

/// A flag such as "--batch-size" becomes "batch_size".
std::string new_key_of_program(std::string key) {
  static const NewKeys sentences{
      {"the rules for reading data", "data_rules"},
      {"the preprocessing", "preprocessing"},
      {"the sample shape", "sample_shape"},
      {"the stored shape", "stored_shape"},
      {"the checksum of --data", "data_checksum"},
      {"the model's config", "config"},
      {"whether --restore-best or --patience holds validation data out", "has_validation_split"}};
  if (sentences.contains(key)) return std::string(sentences.at(key));
  if (key.starts_with("--")) key.erase(0, 2);
  std::ranges::replace(key, '-', '_');
  return key;
}

}  // namespace

RunSettings migrated_settings(const Json& old) {
  static const NewKeys of_trainer{{"the number of steps", "steps"},
                                  {"the number of samples", "samples"},
                                  {"the batch size", "batch_size"},
                                  {"the loader's seed", "seed"},
                                  {"shuffling", "shuffle"},
                                  {"drop_last", "drop_last"},
                                  {"the learning rate", "lr"},
                                  {"the warm-up", "warmup_steps"},
                                  {"the weight average", "weight_average"},
                                  {"the gradients' greatest norm", "max_grad_norm"},
                                  {"the monitored score", "monitor"}};
  // A user's own program still gives the keys that it gave.
  const bool is_of_program = old.find("the checksum of --data") != nullptr;
  RunSettings settings{Json::object(), Json::object()};
  for (const std::string& key : old.keys()) {
    if (of_trainer.contains(key))
      settings.trainer.add(of_trainer.at(key), old.at(key));
    else
      settings.given.add(is_of_program ? new_key_of_program(key) : key, old.at(key));
  }
  if (is_of_program) {
    const std::vector<Json>& listed = settings.given.at("augment").items();
    const auto has = [&](const char* name) { return std::ranges::count(listed, Json(name)) > 0; };
    settings.given =
        with_setting(settings.given, "augment", Json::object({{"flip", has("flip")}, {"crop", has("crop")}}));
  }
  return settings;
}

}  // namespace kiln::detail
