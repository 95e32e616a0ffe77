#include "normalizer.hpp"

#include "precompiled.hpp"
#include "settings.hpp"
#include "unicode.hpp"

namespace kiln::detail::tokenizer {
namespace {

std::vector<Range> leading_whitespace(std::string_view text) {
  return {{0, text.size() - without_leading_whitespace(text).size()}};
}

std::vector<Range> trailing_whitespace(std::string_view text) {
  return {{without_trailing_whitespace(text).size(), text.size()}};
}

bool is_dropped_by_bert(char32_t c) { return c == 0xFFFD || (is_control(c) && c != '\t' && c != '\n' && c != '\r'); }

/// The blocks are fixed by the BERT normalizer, not by Unicode. `tokenizers` leaves out U+2B820 to U+2B91F.
bool is_bert_ideograph(char32_t c) {
  return (c >= 0x3400 && c <= 0x4DBF) || (c >= 0x4E00 && c <= 0x9FFF) || (c >= 0xF900 && c <= 0xFAFF) ||
         (c >= 0x20000 && c <= 0x2A6DF) || (c >= 0x2A700 && c <= 0x2B81F) || (c >= 0x2B920 && c <= 0x2CEAF) ||
         (c >= 0x2F800 && c <= 0x2FA1F);
}

std::string with_spaced_ideographs(std::string_view text) {
  std::string result;
  for (std::size_t offset = 0; offset < text.size();) {
    const char32_t c = next_character(text, offset);
    if (is_bert_ideograph(c)) result += ' ';
    append_character(result, c);
    if (is_bert_ideograph(c)) result += ' ';
  }
  return result;
}

std::optional<NormalForm> normal_form_named(std::string_view name) {
  if (name == "NFC") return NormalForm::nfc;
  if (name == "NFD") return NormalForm::nfd;
  if (name == "NFKC") return NormalForm::nfkc;
  if (name == "NFKD") return NormalForm::nfkd;
  return std::nullopt;
}

}  // namespace

Normalizer::Normalizer(const Json& file) {
  for_each_component(file, "normalizer", "normalizers", std::bind_front(&Normalizer::add, this));
}

void Normalizer::add(const std::string& type, const Json& component) {
  if (type == "BertNormalizer") {
    add_bert(component);
  } else if (const std::optional<NormalForm> form = normal_form_named(type)) {
    component.allow_keys({"type"});
    add_rule([form = *form](std::string_view text) { return normal_form(text, form); });
  } else if (type == "Lowercase") {
    component.allow_keys({"type"});
    add_rule(lowercase);
  } else if (type == "StripAccents") {
    component.allow_keys({"type"});
    add_replacement(character_pattern(is_mark), "");
  } else if (type == "Strip") {
    component.allow_keys({"type", "strip_left", "strip_right"});
    if (component.at("strip_left").boolean()) add_replacement(leading_whitespace, "");
    if (component.at("strip_right").boolean()) add_replacement(trailing_whitespace, "");
  } else if (type == "Replace") {
    component.allow_keys({"type", "pattern", "content"});
    add_replacement(read_pattern(component.at("pattern")), component.at("content").string());
  } else if (type == "Prepend") {
    component.allow_keys({"type", "prepend"});
    steps_.emplace_back([prefix = component.at("prepend").string()](Piece text) {
      return text.text.empty() ? Rewritten() : with_prefix(prefix, text);
    });
  } else if (type == "Precompiled") {
    component.allow_keys({"type", "precompiled_charsmap"});
    const std::string map = setting_or<std::string>(component, "precompiled_charsmap", "");
    if (!map.empty()) add_rule(read_precompiled(map));
  } else {
    refuse_type(
        "BertNormalizer, NFC, NFD, NFKC, NFKD, Lowercase, StripAccents, Strip, Replace, Prepend, Precompiled and "
        "Sequence");
  }
}

void Normalizer::add_rule(CharacterRule rule) {
  steps_.emplace_back([rule = std::move(rule)](Piece text) { return rewrite_characters(text, rule); });
}

void Normalizer::add_replacement(Pattern pattern, std::string content) {
  steps_.emplace_back([pattern = std::move(pattern), content = std::move(content)](Piece text) {
    return replace_matches(text, pattern, content);
  });
}

void Normalizer::add_bert(const Json& component) {
  component.allow_keys({"type", "clean_text", "handle_chinese_chars", "strip_accents", "lowercase"});
  const bool lowercases = setting_or(component, "lowercase", true);
  if (setting_or(component, "clean_text", true)) {
    add_replacement(character_pattern(is_dropped_by_bert), "");
    add_replacement(character_pattern(is_whitespace), " ");
  }
  if (setting_or(component, "handle_chinese_chars", true)) add_rule(with_spaced_ideographs);
  if (setting_or(component, "strip_accents", lowercases)) {
    add_rule([](std::string_view text) { return normal_form(text, NormalForm::nfd); });
    add_replacement(character_pattern(is_nonspacing_mark), "");
  }
  if (lowercases) add_rule(lowercase);
}

Rewritten Normalizer::normalize(Piece text) const {
  Rewritten result{std::string(text.text), {text.origins.begin(), text.origins.end()}};
  for (const Step& step : steps_) {
    result = step(result.view());
    require_modest_growth(text.text.size(), result.text.size());
  }
  return result;
}

}  // namespace kiln::detail::tokenizer
