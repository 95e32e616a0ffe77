#include "vocabulary.hpp"

#include <algorithm>

#include "kiln/base/error.hpp"

namespace kiln::detail::tokenizer {

Vocabulary::Vocabulary(const Json& ids) {
  const std::vector<std::string>& tokens = ids.keys();
  // Ids may have gaps, but not so wide that a small file needs a large table.
  const std::int64_t limit = std::min<std::int64_t>(2 * std::ssize(tokens) + 65536, INT32_MAX / 2);
  ids_.reserve(tokens.size());
  tokens_.reserve(tokens.size());
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    const std::int64_t id = ids.values()[i].integer();
    require(id >= 0 && id < limit, "the token '{:.40}' has the id {}, which is out of range for {} tokens", tokens[i],
            id, tokens.size());
    add(tokens[i], static_cast<TokenId>(id));
  }
}

void Vocabulary::add(const std::string& token, TokenId id) {
  if (const std::string* other = token_of(id))
    fail("the tokens '{:.40}' and '{:.40}' both have the id {}", *other, token, id);
  require(ids_.emplace(token, id).second, "the token '{:.40}' has two ids", token);
  if (id >= id_limit()) tokens_.resize(static_cast<std::size_t>(id) + 1);
  tokens_[id] = token;
  longest_token_ = std::max(longest_token_, token.size());
}

std::optional<TokenId> Vocabulary::id_of(std::string_view token) const {
  const auto found = ids_.find(token);
  return found == ids_.end() ? std::nullopt : std::optional(found->second);
}

const std::string* Vocabulary::token_of(std::int64_t id) const {
  return id >= 0 && id < id_limit() && tokens_[id] ? &*tokens_[id] : nullptr;
}

}  // namespace kiln::detail::tokenizer
