#include "tokenizer_config.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "kiln/base/error.hpp"
#include "settings.hpp"
#include "tokenizer_class.hpp"

namespace kiln::detail::tokenizer {
namespace {

void refuse_flags(const Json& config, std::initializer_list<std::string_view> keys, std::string_view where = "") {
  for (const std::string_view key : keys)
    require(!setting_or(config, key, false), "{} is true, which Kiln does not implement{}", key, where);
}

/// `pre_tokenizer` with `add_prefix_space` set in each of its ByteLevel steps.
Json with_prefix_space(const Json& pre_tokenizer, bool adds_space) {
  const std::string& type = pre_tokenizer.at("type").string();
  if (type == "ByteLevel") return with_setting(pre_tokenizer, "add_prefix_space", adds_space);
  if (type != "Sequence") return pre_tokenizer;
  Json steps = Json::array();
  for (const Json& step : pre_tokenizer.at("pretokenizers").items())
    steps.push_back(with_prefix_space(step, adds_space));
  return with_setting(pre_tokenizer, "pretokenizers", steps);
}

Json with_bert_normalizer(const Json& components, const Json& config) {
  const bool lowercases = setting_or(config, "do_lower_case", true);
  return with_setting(components, "normalizer",
                      Json::object({{"type", "BertNormalizer"},
                                    {"handle_chinese_chars", setting_or(config, "tokenize_chinese_chars", true)},
                                    {"strip_accents", setting_or(config, "strip_accents", lowercases)},
                                    {"lowercase", lowercases}}));
}

/// A post-processor of that `type`, which puts the cls_token and the sep_token around a text.
Json cls_and_sep(const std::string& type, const Json& vocabulary, const Json& special_tokens) {
  const auto with_id = [&](std::string_view name) {
    return Json::array({special_tokens.at(name), vocabulary.at(special_tokens.at(name).string())});
  };
  return Json::object({{"type", type}, {"cls", with_id("cls_token")}, {"sep", with_id("sep_token")}});
}

/// T5 and XLM-R split at any whitespace, and keep only the precompiled part of the file's normalizer.
Json with_sentencepiece_words(const Json& components, bool adds_space) {
  Json normalizer;
  for_each_component(components, "normalizer", "normalizers", [&](const std::string& type, const Json& component) {
    if (type == "Precompiled") normalizer = component;
  });
  const Json metaspace =
      Json::object({{"type", "Metaspace"}, {"replacement", "▁"}, {"prepend_scheme", adds_space ? "always" : "never"}});
  const Json steps = Json::array({Json::object({{"type", "WhitespaceSplit"}}), metaspace});
  return Json::object({{"normalizer", normalizer},
                       {"pre_tokenizer", Json::object({{"type", "Sequence"}, {"pretokenizers", steps}})},
                       {"post_processor", setting_or(components, "post_processor", Json())},
                       {"decoder", metaspace}});
}

/// SentencePiece's "▁" stands for a space, and one goes before the text. With `legacy`, also after each added token.
Json with_llama_spaces(const Json& components, const Json& config) {
  const bool adds_space = setting_or(config, "add_prefix_space", true);
  const char* scheme = setting_or(config, "legacy", false) ? "always" : "first";
  Json decoders =
      Json::array({Json::object({{"type", "Replace"}, {"pattern", Json::object({{"String", "▁"}})}, {"content", " "}}),
                   Json::object({{"type", "ByteFallback"}}), Json::object({{"type", "Fuse"}})});
  if (adds_space) decoders.push_back(Json::object({{"type", "Strip"}, {"content", " "}, {"start", 1}, {"stop", 0}}));
  const Json metaspace = Json::object({{"type", "Metaspace"},
                                       {"replacement", "▁"},
                                       {"prepend_scheme", adds_space ? scheme : "never"},
                                       {"split", false}});
  return with_setting(Json::object({{"pre_tokenizer", metaspace},
                                    {"decoder", Json::object({{"type", "Sequence"}, {"decoders", decoders}})}}),
                      "post_processor", setting_or(components, "post_processor", Json()));
}

bool is_byte_level(const Json& components) {
  bool found = false;
  for_each_component(components, "pre_tokenizer", "pretokenizers",
                     [&](const std::string& type, const Json&) { found = found || type == "ByteLevel"; });
  return found;
}

Json configured_components(const Json& components, const Json& config, Family family) {
  if (family == Family::bert) return with_bert_normalizer(components, config);
  if (family == Family::t5) return with_sentencepiece_words(components, /*adds_space=*/true);
  if (family == Family::xlm_roberta)
    return with_sentencepiece_words(components, setting_or(config, "add_prefix_space", true));
  // Some byte-level tokenizers are published under Llama's class, whose components would destroy their spaces.
  if (family == Family::llama && !is_byte_level(components)) return with_llama_spaces(components, config);
  if (family == Family::byte_level && is_byte_level(components)) {
    const bool adds_space = setting_or(config, "add_prefix_space", false);
    return with_setting(components, "pre_tokenizer", with_prefix_space(components.at("pre_tokenizer"), adds_space));
  }
  if (family == Family::unknown) {
    refuse_flags(config, {"do_lower_case", "strip_accents", "add_prefix_space", "legacy"},
                 text(" for a {:.60}", config.at("tokenizer_class").string()));
  }
  return components;
}

/// A config spells a token as a string, or as an object with its content and flags.
Json as_added_token(const Json& given, bool is_special) {
  const bool is_plain = given.type() == Json::Type::string;
  Json token = Json::object({{"content", is_plain ? given.string() : given.at("content").string()},
                             {"special", is_special || setting_or(given, "special", false)}});
  for (const char* flag : {"single_word", "lstrip", "rstrip", "normalized"}) {
    if (const Json* value = is_plain ? nullptr : find_setting(given, flag)) token.add(flag, *value);
  }
  return token;
}

bool is_token(const Json& given) {
  return given.type() == Json::Type::string || (given.type() == Json::Type::object && given.find("content") != nullptr);
}

/// Added tokens in the order of their ids, each with one entry.
class TokenList {
 public:
  explicit TokenList(std::vector<Json>& tokens) : tokens_(tokens) {
    for (std::size_t i = 0; i < tokens.size(); ++i) places_.emplace(tokens[i].at("content").string(), i);
  }

  /// A token that is listed already keeps its id, and unless the new one `overrules` it, its flags.
  void add(const Json& token, bool overrules) {
    const std::string& content = token.at("content").string();
    if (content.empty()) return;
    const auto [found, is_new] = places_.emplace(content, tokens_.size());
    if (is_new)
      tokens_.push_back(token);
    else if (overrules)
      tokens_[found->second] = with_setting(token, "id", setting_or(tokens_[found->second], "id", Json()));
  }

 private:
  std::vector<Json>& tokens_;
  std::map<std::string, std::size_t> places_;
};

void add_numbered_tokens(const Json& numbered, TokenList& list) {
  std::map<std::int64_t, const Json*> by_id;
  for (std::size_t i = 0; i < numbered.keys().size(); ++i)
    by_id[Json::parse(numbered.keys()[i]).integer()] = &numbered.values()[i];
  for (const auto& [id, token] : by_id) list.add(as_added_token(*token, false), /*overrules=*/true);
}

/// From the older form, which has each token's id and no flags.
void add_plain_tokens(const Json& ids, TokenList& list) {
  std::map<std::int64_t, std::string> by_id;
  for (std::size_t i = 0; i < ids.keys().size(); ++i) by_id[ids.values()[i].integer()] = ids.keys()[i];
  for (const auto& [id, token] : by_id) list.add(as_added_token(token, false), /*overrules=*/false);
}

/// Adds the special tokens to `list` in transformers' order, and returns those that have a name.
Json add_special_tokens(const Json& config, const Json& usual_tokens, TokenList& list) {
  Json named = Json::object();
  const auto add = [&](const std::string& name, const Json* given) {
    if (given == nullptr || !is_token(*given) || named.find(name) != nullptr) return;
    const Json token = as_added_token(*given, true);
    list.add(token, /*overrules=*/false);
    if (!name.empty()) named.add(name, token.at("content"));
  };
  for (const char* name : {"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"})
    add(name, config.find(name) != nullptr ? config.find(name) : usual_tokens.find(name));
  for (const std::string& key : config.keys()) {
    if (key.ends_with("_token")) add(key, config.find(key));
  }
  for (const char* key : {"extra_special_tokens", "additional_special_tokens"}) {
    const Json extra = setting_or(config, key, Json::array());
    if (extra.type() == Json::Type::object) {
      for (const std::string& name : extra.keys()) add(name, extra.find(name));
    } else {
      for (const Json& token : extra.items()) add("", &token);
    }
  }
  return named;
}

std::int64_t max_length_in(const Json& config) {
  const double limit = setting_or(config, "model_max_length", setting_or(config, "max_len", HUGE_VAL));
  require(limit >= 1, "model_max_length is {}, but must be at least 1", limit);
  // A tokenizer without a limit has 1e30 here.
  return limit < 1e18 ? static_cast<std::int64_t>(limit) : INT64_MAX;
}

}  // namespace

TokenizerConfig::TokenizerConfig(const Json& file, const Json& config) {
  for (const char* key : {"normalizer", "pre_tokenizer", "post_processor", "decoder"}) {
    if (const Json* component = find_setting(file, key)) components.add(key, *component);
  }
  if (const Json* added = find_setting(file, "added_tokens"))
    added_tokens = in_context("added_tokens", [&] { return added->items(); });
  if (const Json* truncation = find_setting(file, "truncation"))
    cuts_start =
        in_context("truncation", [&] { return setting_or<std::string>(*truncation, "direction", "Right") == "Left"; });
  if (config.type() == Json::Type::null) return;

  in_context("tokenizer_config.json", [&] {
    refuse_flags(config, {"fix_mistral_regex", "sanitize_control_tokens",
                          "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output"});
    const TokenizerClass type = class_of(config);
    components = configured_components(components, config, type.family);
    TokenList list(added_tokens);
    if (const Json* numbered = find_setting(config, "added_tokens_decoder"))
      in_context("added_tokens_decoder", [&] { add_numbered_tokens(*numbered, list); });
    if (const Json* ids = find_setting(config, "added_tokens"); ids != nullptr && ids->type() == Json::Type::object)
      in_context("added_tokens.json", [&] { add_plain_tokens(*ids, list); });
    special_tokens = add_special_tokens(config, type.usual_tokens, list);
    if (!type.post_processor.empty() && components.find("post_processor") == nullptr)
      components.add("post_processor", cls_and_sep(type.post_processor, file.at("model").at("vocab"), special_tokens));
    cleans_up_spaces = setting_or(config, "clean_up_tokenization_spaces", false);
    splits_special_tokens = setting_or(config, "split_special_tokens", false);

    const std::string side = setting_or<std::string>(config, "truncation_side", cuts_start ? "left" : "right");
    require(side == "left" || side == "right", "truncation_side is '{:.40}', but must be left or right", side);
    cuts_start = side == "left";
    max_length = max_length_in(config);
    const Json* inputs = find_setting(config, "model_input_names");
    has_token_types =
        inputs != nullptr ? std::ranges::count(inputs->items(), Json("token_type_ids")) > 0 : type.has_token_types;
  });
}

}  // namespace kiln::detail::tokenizer
