#include "pipeline.hpp"

#include <algorithm>

#include "decoder.hpp"
#include "kiln/base/error.hpp"
#include "settings.hpp"

namespace kiln::detail::tokenizer {
namespace {

/// Old files do not state it.
std::string model_type(const Json& model) {
  if (const Json* type = find_setting(model, "type")) return type->string();
  if (model.find("merges") != nullptr) return "BPE";
  if (model.find("max_input_chars_per_word") != nullptr) return "WordPiece";
  return model.at("vocab").type() == Json::Type::array ? "Unigram" : "WordLevel";
}

}  // namespace

Pipeline::Pipeline() : takes_any_bytes(true), decoder{lossy_utf8_step()} {
  for (TokenId byte = 0; byte < 256; ++byte) vocabulary.add(std::string(1, static_cast<char>(byte)), byte);
  model = [](std::string_view word, text::Tokens& ids) {
    for (const char byte : word) ids.push_back(static_cast<unsigned char>(byte));
  };
}

Pipeline::Pipeline(const Json& file) {
  const Json& model_json = file.at("model");
  file.allow_keys({"version", "truncation", "padding", "added_tokens", "normalizer", "pre_tokenizer", "model",
                   "post_processor", "decoder"});
  const std::string version = string_setting(file, "version", "1.0");
  require(version == "1.0", "the version '{:.40}' is not implemented; Kiln reads 1.0", version);
  in_context("model", [&] { read_model(model_json); });
  normalizer = Normalizer(file);
  pre_tokenizer = PreTokenizer(file, !normalizer.is_identity());
  if (const Json* added = find_setting(file, "added_tokens")) {
    in_context("added_tokens", [&] {
      for (const Json& token : added->items()) read_added_token(token);
    });
  }
  post_processor = read_post_processor(file, vocabulary_size());
  decoder = read_decoder(file);
}

void Pipeline::read_model(const Json& json) {
  const std::string type = model_type(json);
  in_context(text("{:.60}", type), [&] {
    if (type != "BPE" && type != "WordPiece") refuse_type("BPE and WordPiece");
    vocabulary = Vocabulary(json.at("vocab"));
    model = type == "BPE" ? read_bpe(json, vocabulary) : read_word_piece(json, vocabulary);
  });
}

void Pipeline::read_added_token(const Json& json) {
  json.allow_keys({"id", "content", "single_word", "lstrip", "rstrip", "normalized", "special"});
  const std::string& content = json.at("content").string();
  // `tokenizers` numbers these itself and ignores the file's ids, so where they differ neither can be trusted.
  const std::optional<TokenId> known = id_of(content);
  const auto id = known.value_or(static_cast<TokenId>(vocabulary.size() + added_vocabulary.size()));
  const std::int64_t stated = json.at("id").integer();
  require(stated == id, "'{:.40}' has the id {}, but its place in the vocabulary is {}", content, stated, id);
  if (!known) {
    require(vocabulary.token_of(id) == nullptr, "'{:.40}' has the id {}, which the model uses too", content, id);
    added_vocabulary.add(content, id);
  }
  const bool is_special = flag_setting(json, "special", false);
  if (is_special) special_ids.insert(id);
  const AddedToken token{.id = id,
                         .is_single_word = flag_setting(json, "single_word", false),
                         .strips_left = flag_setting(json, "lstrip", false),
                         .strips_right = flag_setting(json, "rstrip", false)};
  if (flag_setting(json, "normalized", !is_special)) {
    std::string normalized = normalizer.normalize(content);
    normalized_tokens.add(normalized, token);
    if (normalized != content) normalized_spellings[id] = std::move(normalized);
  } else {
    raw_tokens.add(content, token);
  }
}

void Pipeline::encode(std::string_view text, text::Tokens& ids) const {
  const PreTokenizer::Sink encode_word = [&](std::string_view word, bool /*is_first*/) { model(word, ids); };
  raw_tokens.split(text, ids, [&](std::string_view raw, bool starts_text) {
    normalized_tokens.split(normalizer.normalize(raw), ids, [&](std::string_view normalized, bool starts_raw) {
      pre_tokenizer.split(normalized, starts_text && starts_raw, encode_word);
    });
  });
}

std::string Pipeline::decode(std::span<const std::int64_t> ids, const text::DecodeOptions& options,
                             std::vector<DecodeStep>& steps, bool is_last) const {
  std::vector<std::string> tokens;
  for (const std::int64_t id : ids) {
    require(id >= 0, "decode: the token id {} is negative", id);
    const std::string* token = vocabulary.token_of(id);
    if (token == nullptr) token = added_vocabulary.token_of(id);
    if (token == nullptr || (options.skip_special_tokens && special_ids.contains(id))) continue;
    const auto normalized = normalized_spellings.find(id);
    tokens.push_back(normalized == normalized_spellings.end() ? *token : normalized->second);
  }
  for (DecodeStep& step : steps) step(tokens, is_last);
  std::string result;
  for (const std::string& token : tokens) result += token;
  return result;
}

std::optional<TokenId> Pipeline::id_of(std::string_view token) const {
  const std::optional<TokenId> id = vocabulary.id_of(token);
  return id ? id : added_vocabulary.id_of(token);
}

std::int64_t Pipeline::vocabulary_size() const { return std::max(vocabulary.id_limit(), added_vocabulary.id_limit()); }

}  // namespace kiln::detail::tokenizer
