#include "vocabulary_files.hpp"

#include <map>

#include "kiln/base/settings.hpp"
#include "tokenizer_class.hpp"
#include "unicode.hpp"

namespace kiln::detail::tokenizer {
namespace {

TokenizerClass class_in_family(const Json& config, Family family) {
  TokenizerClass type = class_of(config);
  require(type.family == family,
          "Kiln cannot build a {:.60} from this vocabulary alone; transformers writes its tokenizer.json with "
          "AutoTokenizer.save_pretrained",
          type.name);
  return type;
}

/// Qwen2 splits numbers into digits, and keeps line ends apart from other spaces.
Json qwen_words() {
  constexpr std::string_view pattern = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
                                       R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
  const Json steps = Json::array({Json::object({{"type", "Split"}, {"pattern", Json::object({{"Regex", pattern}})}}),
                                  Json::object({{"type", "ByteLevel"}, {"use_regex", false}})});
  return Json::object({{"type", "Sequence"}, {"pretokenizers", steps}});
}

}  // namespace

Json word_piece_file(const std::vector<std::string>& tokens, const Json& config) {
  const TokenizerClass type = class_in_family(config, Family::bert);
  require(!tokens.empty(), "it has no tokens");
  // A token that is listed twice has its later number, as in transformers.
  std::map<std::string_view, std::size_t> last_lines;
  for (std::size_t i = 0; i < tokens.size(); ++i) last_lines[without_trailing_whitespace(tokens[i])] = i;
  Json ids = Json::object();
  for (const auto& [token, line] : last_lines) ids.add(token, line);
  const Json unknown = setting_or(config, "unk_token", type.usual_tokens.at("unk_token"));
  const Json model =
      Json::object({{"type", "WordPiece"},
                    {"unk_token", unknown.type() == Json::Type::object ? unknown.at("content") : unknown},
                    {"continuing_subword_prefix", "##"},
                    {"max_input_chars_per_word", 100},
                    {"vocab", ids}});
  return Json::object({{"pre_tokenizer", Json::object({{"type", "BertPreTokenizer"}})},
                       {"decoder", Json::object({{"type", "WordPiece"}, {"prefix", "##"}, {"cleanup", true}})},
                       {"model", model}});
}

Json byte_level_file(const Json& ids, const std::vector<std::string>& merges, const Json& config) {
  const bool is_qwen = class_in_family(config, Family::byte_level).name == "Qwen2Tokenizer";
  const Json byte_level = Json::object({{"type", "ByteLevel"}});
  return Json::object({{"normalizer", is_qwen ? Json::object({{"type", "NFC"}}) : Json()},
                       {"pre_tokenizer", is_qwen ? qwen_words() : byte_level},
                       {"decoder", byte_level},
                       {"model", Json::object({{"type", "BPE"}, {"vocab", ids}, {"merges", to_json(merges)}})}});
}

}  // namespace kiln::detail::tokenizer
