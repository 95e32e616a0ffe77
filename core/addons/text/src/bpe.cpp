#include <algorithm>
#include <array>
#include <queue>

#include "byte_tokens.hpp"
#include "kiln/base/error.hpp"
#include "model.hpp"
#include "settings.hpp"
#include "unicode.hpp"

namespace kiln::detail::tokenizer {
namespace {

/// Byte-pair encoding: starts from single characters, and keeps merging the adjacent pair that the file lists first.
class Bpe {
 public:
  Bpe(const Json& model, const Vocabulary& vocabulary)
      : vocabulary_(&vocabulary),
        fuses_unknown_(setting_or(model, "fuse_unk", false)),
        ignores_merges_(setting_or(model, "ignore_merges", false)) {
    model.allow_keys({"type", "vocab", "merges", "unk_token", "fuse_unk", "byte_fallback", "ignore_merges", "dropout",
                      "continuing_subword_prefix", "end_of_word_suffix"});
    const Json* dropout = find_setting(model, "dropout");
    require(dropout == nullptr || dropout->real() == 0, "dropout is not implemented");
    for (const std::string_view key : {"continuing_subword_prefix", "end_of_word_suffix"})
      require(setting_or<std::string>(model, key, "").empty(), "{} is not implemented", key);
    if (const Json* unknown = find_setting(model, "unk_token")) unknown_token_ = unknown->string();
    if (setting_or(model, "byte_fallback", false)) {
      for (std::size_t byte = 0; byte < byte_ids_.size(); ++byte)
        byte_ids_[byte] = vocabulary.id_of(to_fallback_token(static_cast<char>(byte)));
    }
    const std::vector<Json>& merges = model.at("merges").items();
    merges_.reserve(merges.size());
    for (std::size_t rank = 0; rank < merges.size(); ++rank) add_merge(merges[rank], static_cast<std::int32_t>(rank));
  }

  void operator()(std::string_view word, std::vector<WordToken>& tokens) const {
    if (const std::optional<TokenId> whole = ignores_merges_ ? vocabulary_->id_of(word) : std::nullopt)
      return tokens.push_back({*whole, {0, word.size()}});
    require(word.size() < INT32_MAX, "a word of {} bytes is too long", word.size());
    std::vector<Symbol> symbols = characters_of(word);
    merge_all(symbols);
    for (const Symbol& symbol : symbols) {
      if (symbol.id != merged_away) tokens.push_back({symbol.id, symbol.bytes});
    }
  }

 private:
  static constexpr TokenId merged_away = -1;

  struct Merge {
    std::int32_t rank;
    TokenId result;
  };
  /// A node of a linked list, whose links are positions in the word.
  struct Symbol {
    TokenId id;
    std::int32_t previous;
    std::int32_t next;
    Range bytes;
  };

  static std::uint64_t pair_key(TokenId left, TokenId right) {
    return static_cast<std::uint64_t>(left) << 32U | static_cast<std::uint32_t>(right);
  }

  void add_merge(const Json& merge, std::int32_t rank) {
    std::string left;
    std::string right;
    if (merge.type() == Json::Type::array && merge.items().size() == 2) {
      left = merge.items()[0].string();
      right = merge.items()[1].string();
    } else {
      const std::string& line = merge.string();
      if (line.starts_with("#version")) return;
      require(std::ranges::count(line, ' ') == 1, "the merge '{:.80}' is not two tokens and a space", line);
      left = line.substr(0, line.find(' '));
      right = line.substr(left.size() + 1);
    }
    const auto id_of = [&](const std::string& token) {
      const std::optional<TokenId> id = vocabulary_->id_of(token);
      require(id.has_value(), "the merge '{:.40} {:.40}' needs the token '{:.80}', which is not in the vocabulary",
              left, right, token);
      return *id;
    };
    merges_[pair_key(id_of(left), id_of(right))] = {.rank = rank, .result = id_of(left + right)};
  }

  /// Like `tokenizers`, this drops a character that has no token if the file has no `unk_token` either.
  std::vector<Symbol> characters_of(std::string_view word) const {
    std::vector<Symbol> symbols;
    symbols.reserve(word.size());
    const auto append = [&](TokenId id, Range bytes) {
      const auto position = static_cast<std::int32_t>(symbols.size());
      symbols.push_back({.id = id, .previous = position - 1, .next = position + 1, .bytes = bytes});
    };
    const auto byte_id = [&](char byte) { return byte_ids_[static_cast<unsigned char>(byte)]; };
    bool follows_unknown = false;
    for (std::size_t offset = 0; offset < word.size();) {
      const std::size_t begin = offset;
      next_character(word, offset);
      const std::string_view character = word.substr(begin, offset - begin);
      bool is_unknown = false;
      if (const std::optional<TokenId> id = vocabulary_->id_of(character)) {
        append(*id, {begin, offset});
      } else if (std::ranges::all_of(character, [&](char byte) { return byte_id(byte).has_value(); })) {
        for (const char byte : character) append(*byte_id(byte), {begin, offset});
      } else if (unknown_token_) {
        const std::optional<TokenId> unknown = vocabulary_->id_of(*unknown_token_);
        require(unknown.has_value(), "the unk_token '{:.40}' is not in the vocabulary", *unknown_token_);
        if (!follows_unknown || !fuses_unknown_) append(*unknown, {begin, offset});
        symbols.back().bytes.end = offset;
        is_unknown = true;
      }
      follows_unknown = is_unknown;
    }
    return symbols;
  }

  /// A heap keeps this n log n. Entries that a merge makes stale stay in it, and are skipped when they come up.
  void merge_all(std::vector<Symbol>& symbols) const {
    const auto count = static_cast<std::int32_t>(symbols.size());
    const auto merge_at = [&](std::int32_t left) -> const Merge* {
      if (left < 0 || symbols[left].id == merged_away || symbols[left].next == count) return nullptr;
      const auto found = merges_.find(pair_key(symbols[left].id, symbols[symbols[left].next].id));
      return found == merges_.end() ? nullptr : &found->second;
    };
    using RankAndPosition = std::pair<std::int32_t, std::int32_t>;
    std::priority_queue<RankAndPosition, std::vector<RankAndPosition>, std::greater<>> queue;
    const auto offer = [&](std::int32_t left) {
      if (const Merge* merge = merge_at(left)) queue.emplace(merge->rank, left);
    };
    for (std::int32_t left = 0; left < count; ++left) offer(left);
    while (!queue.empty()) {
      const auto [rank, position] = queue.top();
      queue.pop();
      const Merge* merge = merge_at(position);
      if (merge == nullptr || merge->rank != rank) continue;
      Symbol& left = symbols[position];
      Symbol& right = symbols[left.next];
      left.id = merge->result;
      left.next = right.next;
      left.bytes.end = right.bytes.end;
      right.id = merged_away;
      if (left.next < count) symbols[left.next].previous = position;
      offer(left.previous);
      offer(position);
    }
  }

  const Vocabulary* vocabulary_;
  bool fuses_unknown_;
  bool ignores_merges_;
  std::optional<std::string> unknown_token_;
  std::array<std::optional<TokenId>, 256> byte_ids_;
  std::unordered_map<std::uint64_t, Merge> merges_;
};

}  // namespace

Model read_bpe(const Json& model, const Vocabulary& vocabulary) { return Bpe(model, vocabulary); }

}  // namespace kiln::detail::tokenizer
