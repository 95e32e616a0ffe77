#include "normalizer.hpp"

#include "pattern.hpp"
#include "settings.hpp"
#include "unicode.hpp"

namespace kiln::detail::tokenizer {
namespace {

std::string without_characters(std::string_view text, bool (*is_removed)(char32_t)) {
  return replace_matches(text, character_pattern(is_removed), "");
}

std::string bert_cleaned(std::string_view text) {
  const std::string kept = without_characters(
      text, [](char32_t c) { return c == 0xFFFD || (is_control(c) && c != '\t' && c != '\n' && c != '\r'); });
  return replace_matches(kept, character_pattern(is_whitespace), " ");
}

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
    steps_.emplace_back([form = *form](std::string_view text) { return normal_form(text, form); });
  } else if (type == "Lowercase") {
    component.allow_keys({"type"});
    steps_.emplace_back(lowercase);
  } else if (type == "StripAccents") {
    component.allow_keys({"type"});
    steps_.emplace_back([](std::string_view text) { return without_characters(text, is_mark); });
  } else if (type == "Strip") {
    component.allow_keys({"type", "strip_left", "strip_right"});
    if (component.at("strip_left").boolean())
      steps_.emplace_back([](std::string_view text) { return std::string(without_leading_whitespace(text)); });
    if (component.at("strip_right").boolean())
      steps_.emplace_back([](std::string_view text) { return std::string(without_trailing_whitespace(text)); });
  } else if (type == "Replace") {
    component.allow_keys({"type", "pattern", "content"});
    const Pattern pattern = read_pattern(component.at("pattern"));
    steps_.emplace_back([pattern, content = component.at("content").string()](std::string_view text) {
      return replace_matches(text, pattern, content);
    });
  } else if (type == "Prepend") {
    component.allow_keys({"type", "prepend"});
    steps_.emplace_back([prefix = component.at("prepend").string()](std::string_view text) {
      return text.empty() ? std::string() : prefix + std::string(text);
    });
  } else {
    refuse_type("BertNormalizer, NFC, NFD, NFKC, NFKD, Lowercase, StripAccents, Strip, Replace, Prepend and Sequence");
  }
}

void Normalizer::add_bert(const Json& component) {
  component.allow_keys({"type", "clean_text", "handle_chinese_chars", "strip_accents", "lowercase"});
  const bool lowercases = setting_or(component, "lowercase", true);
  if (setting_or(component, "clean_text", true)) steps_.emplace_back(bert_cleaned);
  if (setting_or(component, "handle_chinese_chars", true)) steps_.emplace_back(with_spaced_ideographs);
  if (setting_or(component, "strip_accents", lowercases)) {
    steps_.emplace_back([](std::string_view text) {
      return without_characters(normal_form(text, NormalForm::nfd), is_nonspacing_mark);
    });
  }
  if (lowercases) steps_.emplace_back(lowercase);
}

std::string Normalizer::normalize(std::string_view text) const {
  std::string result(text);
  for (const Step& step : steps_) {
    result = step(result);
    require_modest_growth(text.size(), result.size());
  }
  return result;
}

}  // namespace kiln::detail::tokenizer
