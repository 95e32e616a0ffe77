#include "piece.hpp"

#include "settings.hpp"
#include "unicode.hpp"

namespace kiln::detail::tokenizer {
namespace {

void append_copy(Rewritten& result, Piece piece) {
  result.text += piece.text;
  result.origins.insert(result.origins.end(), piece.origins.begin(), piece.origins.end());
}

/// Adds the origins of `changed`, which `rule` has made of `cluster`. Each character is the origin of its own result,
/// unless some act together, as a letter and an accent that become one.
void align_cluster(Piece cluster, std::string_view changed, const CharacterRule& rule, std::vector<Range>& origins) {
  const std::size_t before = origins.size();
  std::string one_by_one;
  const bool has_several = count_characters(cluster.text) > 1;
  for (Range character; has_several && character.end < cluster.text.size();) {
    character.begin = character.end;
    next_character(cluster.text, character.end);
    one_by_one += rule(cluster.part(character).text);
    origins.resize(before + one_by_one.size(), cluster.origin_of(character));
  }
  if (one_by_one == changed) return;
  origins.resize(before);
  origins.resize(before + changed.size(), cluster.origin_of({0, cluster.text.size()}));
}

}  // namespace

Piece Piece::part(Range bytes) const {
  const std::size_t size = bytes.end - bytes.begin;
  return {text.substr(bytes.begin, size), origins.empty() ? origins : origins.subspan(bytes.begin, size)};
}

std::vector<Range> own_origins(std::string_view text) {
  std::vector<Range> origins;
  for (std::size_t end = 0; end < text.size();) {
    next_character(text, end);
    origins.resize(end, {origins.size(), end});
  }
  return origins;
}

// The whole text is changed at once, so that the tokens are the same with offsets and without. The origins are found
// afterwards, by changing one cluster after the other and following along.
Rewritten rewrite_characters(Piece source, const CharacterRule& rule) {
  Rewritten result{rule(source.text)};
  if (source.origins.empty()) return result;
  if (result.text == source.text) return {std::move(result.text), {source.origins.begin(), source.origins.end()}};
  for (Range cluster; cluster.end < source.text.size();) {
    cluster = {cluster.end, grapheme_end(source.text, cluster.end)};
    const std::string_view rest = std::string_view(result.text).substr(result.origins.size());
    std::string changed = rule(source.part(cluster).text);
    // A normal form may join clusters, as it does Korean letters. Doubling keeps the time linear.
    while (!rest.starts_with(changed) && cluster.end < source.text.size()) {
      const std::size_t goal = std::min(2 * cluster.end - cluster.begin, source.text.size());
      while (cluster.end < goal) cluster.end = grapheme_end(source.text, cluster.end);
      changed = rule(source.part(cluster).text);
    }
    align_cluster(source.part(cluster), cluster.end < source.text.size() ? changed : rest, rule, result.origins);
  }
  return result;
}

Rewritten replace_matches(Piece source, const Pattern& pattern, std::string_view content) {
  Rewritten result;
  std::size_t copied = 0;
  for (const Range& match : pattern(source.text)) {
    append_copy(result, source.part({copied, match.begin}));
    result.text += content;
    require_modest_growth(source.text.size(), result.text.size());
    // As in `tokenizers`, the content stands for the last character of the match.
    if (!source.origins.empty())
      result.origins.resize(result.text.size(), source.origins[std::max<std::size_t>(match.end, 1) - 1]);
    copied = match.end;
  }
  append_copy(result, source.part({copied, source.text.size()}));
  return result;
}

Rewritten with_prefix(std::string_view prefix, Piece source) {
  Rewritten result{std::string(prefix)};
  if (!source.origins.empty()) result.origins.resize(prefix.size(), source.origins[0]);
  append_copy(result, source);
  return result;
}

}  // namespace kiln::detail::tokenizer
