#include "post_processor.hpp"

#include "kiln/base/error.hpp"
#include "settings.hpp"

namespace kiln::detail::tokenizer {
namespace {

std::int64_t special_id(const Json& json, std::int64_t vocabulary_size) {
  const std::int64_t id = json.integer();
  require(id >= 0 && id < vocabulary_size, "the id {} is out of range for {} tokens", id, vocabulary_size);
  return id;
}

PostProcessor read_template(const Json& component, std::int64_t vocabulary_size) {
  component.allow_keys({"type", "single", "pair", "special_tokens"});
  PostProcessor result;
  int texts = 0;
  for (const Json& piece : component.at("single").items()) {
    if (const Json* sequence = piece.find("Sequence")) {
      require(sequence->at("id").string() == "A", "the template for a single text refers to a second one");
      ++texts;
      continue;
    }
    std::vector<std::int64_t>& side = texts == 0 ? result.before : result.after;
    const std::string& name = piece.at("SpecialToken").at("id").string();
    for (const Json& id : component.at("special_tokens").at(name).at("ids").items())
      side.push_back(special_id(id, vocabulary_size));
    require(side.size() <= 4096, "the template adds more than 4096 tokens");
  }
  require(texts == 1, "a template that has the text {} times is not implemented", texts);
  return result;
}

PostProcessor read_cls_and_sep(const Json& component, std::int64_t vocabulary_size) {
  component.allow_keys({"type", "cls", "sep", "trim_offsets", "add_prefix_space"});
  const auto id_of = [&](std::string_view key) {
    const std::vector<Json>& pair = component.at(key).items();
    require(pair.size() == 2, "{} must be a token and its id", key);
    return special_id(pair[1], vocabulary_size);
  };
  return {.before = {id_of("cls")}, .after = {id_of("sep")}};
}

}  // namespace

PostProcessor read_post_processor(const Json& file, std::int64_t vocabulary_size) {
  PostProcessor result;
  for_each_component(file, "post_processor", "processors", [&](const std::string& type, const Json& component) {
    // It changes only the offsets of tokens, which Kiln does not report.
    if (type == "ByteLevel") return component.allow_keys({"type", "add_prefix_space", "trim_offsets", "use_regex"});
    if (type != "TemplateProcessing" && type != "BertProcessing" && type != "RobertaProcessing")
      refuse_type("TemplateProcessing, BertProcessing, RobertaProcessing, ByteLevel and Sequence");
    require(result.before.empty() && result.after.empty(), "a second processor that adds tokens is not implemented");
    result = type == "TemplateProcessing" ? read_template(component, vocabulary_size)
                                          : read_cls_and_sep(component, vocabulary_size);
  });
  return result;
}

}  // namespace kiln::detail::tokenizer
