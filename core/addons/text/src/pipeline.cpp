#include "pipeline.hpp"

#include <algorithm>

#include "decoder.hpp"
#include "kiln/base/error.hpp"
#include "settings.hpp"
#include "unicode.hpp"

namespace kiln::detail::tokenizer {
namespace {

/// Old files do not state it.
std::string model_type(const Json& model) {
  if (const Json* type = find_setting(model, "type")) return type->string();
  if (model.find("merges") != nullptr) return "BPE";
  if (model.find("max_input_chars_per_word") != nullptr) return "WordPiece";
  return model.at("vocab").type() == Json::Type::array ? "Unigram" : "WordLevel";
}

Range without_spaces(std::string_view text, Range bytes) {
  while (bytes.begin < bytes.end && text[bytes.begin] == ' ') ++bytes.begin;
  while (bytes.begin < bytes.end && text[bytes.end - 1] == ' ') --bytes.end;
  return bytes;
}

}  // namespace

Pipeline::Pipeline() : takes_any_bytes(true), decoder{lossy_utf8_step()} {
  for (TokenId byte = 0; byte < 256; ++byte) vocabulary.add(std::string(1, static_cast<char>(byte)), byte);
  model = [](std::string_view word, std::vector<WordToken>& tokens) {
    for (std::size_t i = 0; i < word.size(); ++i) tokens.push_back({static_cast<unsigned char>(word[i]), {i, i + 1}});
  };
}

Pipeline::Pipeline(const Json& file, const TokenizerConfig& config)
    : max_length(config.max_length), special_tokens(config.special_tokens) {
  const Json& model_json = file.at("model");
  file.allow_keys({"version", "truncation", "padding", "added_tokens", "normalizer", "pre_tokenizer", "model",
                   "post_processor", "decoder"});
  const std::string version = setting_or<std::string>(file, "version", "1.0");
  require(version == "1.0", "the version '{:.40}' is not implemented; Kiln reads 1.0", version);
  in_context("model", [&] { read_model(model_json); });
  cleans_up_spaces = config.cleans_up_spaces && model_type(model_json) != "BPE";
  normalizer = Normalizer(config.components);
  pre_tokenizer = PreTokenizer(config.components, !normalizer.is_identity());
  in_context("added_tokens", [&] {
    for (const Json& token : config.added_tokens) read_added_token(token, config.splits_special_tokens);
  });
  post_processor = read_post_processor(config.components, vocabulary_size());
  post_processor.cuts_start = config.cuts_start;
  post_processor.has_types = config.has_token_types;
  decoder = read_decoder(config.components);
}

void Pipeline::read_model(const Json& json) {
  const std::string type = model_type(json);
  in_context(text("{:.60}", type), [&] {
    if (type == "Unigram") return void(model = read_unigram(json, vocabulary));
    if (type != "BPE" && type != "WordPiece") refuse_type("BPE, WordPiece and Unigram");
    vocabulary = Vocabulary(json.at("vocab"));
    marks_subwords = type == "WordPiece";
    model = type == "BPE" ? read_bpe(json, vocabulary) : read_word_piece(json, vocabulary);
  });
}

void Pipeline::read_added_token(const Json& json, bool splits_special_tokens) {
  json.allow_keys({"id", "content", "single_word", "lstrip", "rstrip", "normalized", "special"});
  const std::string& content = json.at("content").string();
  // `tokenizers` numbers these itself and ignores the file's ids, so where they differ neither can be trusted.
  const std::optional<TokenId> known = id_of(content);
  const auto id = known.value_or(static_cast<TokenId>(vocabulary.size() + added_vocabulary.size()));
  const std::int64_t stated = setting_or<std::int64_t>(json, "id", id);
  require(stated == id, "'{:.40}' has the id {}, but its place in the vocabulary is {}", content, stated, id);
  if (!known) {
    require(vocabulary.token_of(id) == nullptr, "'{:.40}' has the id {}, which the model uses too", content, id);
    added_vocabulary.add(content, id);
  }
  const bool is_special = setting_or(json, "special", false);
  if (is_special) special_ids.insert(id);
  if (is_special && splits_special_tokens) return;
  const AddedToken token{.id = id,
                         .is_single_word = setting_or(json, "single_word", false),
                         .strips_left = setting_or(json, "lstrip", false),
                         .strips_right = setting_or(json, "rstrip", false)};
  if (setting_or(json, "normalized", !is_special)) {
    std::string normalized = normalizer.normalize({content}).text;
    normalized_tokens.add(normalized, token);
    if (normalized != content) normalized_spellings[id] = std::move(normalized);
  } else {
    raw_tokens.add(content, token);
  }
}

text::Encoding Pipeline::encode(std::string_view text, bool with_offsets) const {
  if (const auto offset = takes_any_bytes ? std::nullopt : find_invalid_utf8(text)) {
    fail("the text is not valid UTF-8 at byte offset {} (0x{:02X})", *offset,
         static_cast<unsigned char>(text[*offset]));
  }
  text::Encoding encoding;
  std::int64_t words = 0;
  const auto add_token = [&](TokenId id, Piece word, Range bytes) {
    encoding.ids.push_back(id);
    if (!with_offsets) return;
    const Range origin =
        post_processor.trims_offsets ? without_spaces(text, word.origin_of(bytes)) : word.origin_of(bytes);
    encoding.offsets.push_back({.text = 0, .begin = origin.begin, .end = origin.end, .word = words});
  };
  const AddedTokens::TokenSink take_added = [&](TokenId id, Piece match) {
    add_token(id, match, {0, match.text.size()});
    ++words;
  };
  std::vector<WordToken> tokens;
  const PreTokenizer::Sink encode_word = [&](Piece word, bool /*is_first*/) {
    tokens.clear();
    model(word.text, tokens);
    for (const WordToken& token : tokens) add_token(token.id, word, token.bytes);
    ++words;
  };
  const std::vector<Range> origins = with_offsets ? own_origins(text) : std::vector<Range>();
  raw_tokens.split({text, origins}, take_added, [&](Piece raw, bool starts_text) {
    normalized_tokens.split(normalizer.normalize(raw).view(), take_added, [&](Piece normalized, bool starts_raw) {
      pre_tokenizer.split(normalized, starts_text && starts_raw, encode_word);
    });
  });
  return encoding;
}

std::vector<text::Encoding> Pipeline::encode_each(const text::TextPair& texts, bool with_offsets) const {
  std::vector<text::Encoding> both{encode(texts.text, with_offsets)};
  if (texts.text_pair.empty()) return both;
  for (text::Offsets& offsets : both.emplace_back(encode(texts.text_pair, with_offsets)).offsets) offsets.text = 1;
  return both;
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
