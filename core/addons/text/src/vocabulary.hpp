#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "kiln/base/json.hpp"

namespace kiln::detail::tokenizer {

using TokenId = std::int32_t;

/// Looks up ids by token, and tokens by id.
class Vocabulary {
 public:
  Vocabulary() = default;
  /// Reads an object of tokens and their ids.
  explicit Vocabulary(const Json& ids);

  /// Throws if the token or the id is taken.
  void add(const std::string& token, TokenId id);

  std::optional<TokenId> id_of(std::string_view token) const;
  /// Null if there is none.
  const std::string* token_of(std::int64_t id) const;
  /// The number of tokens, which is less than `id_limit` if the ids have gaps.
  std::int64_t size() const { return std::ssize(ids_); }
  std::int64_t id_limit() const { return std::ssize(tokens_); }
  /// In bytes.
  std::size_t longest_token() const { return longest_token_; }

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  std::unordered_map<std::string, TokenId, Hash, std::equal_to<>> ids_;
  std::vector<std::optional<std::string>> tokens_;
  std::size_t longest_token_ = 0;
};

}  // namespace kiln::detail::tokenizer
