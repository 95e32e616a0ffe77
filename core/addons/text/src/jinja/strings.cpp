#include "strings.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <boost/algorithm/searching/knuth_morris_pratt.hpp>
#include <set>

#include "kiln/base/named_enum.hpp"
#include "printing.hpp"
#include "unicode.hpp"

namespace kiln::detail::jinja {
namespace {

using tokenizer::next_character;
constexpr std::size_t npos = std::string_view::npos;

/// Python also counts the four separators of ASCII.
bool is_python_space(char32_t c) { return tokenizer::is_whitespace(c) || (c >= 0x1C && c <= 0x1F); }

std::string uppercase(std::string_view content) {
  std::string result;
  for (std::size_t offset = 0; offset < content.size();) {
    const char32_t c = next_character(content, offset);
    if (c == U'ß')
      result += "SS";
    else
      tokenizer::append_character(result, static_cast<char32_t>(utf8proc_toupper(static_cast<utf8proc_int32_t>(c))));
  }
  return result;
}

std::string capitalized(std::string_view content) {
  std::size_t second = 0;
  if (!content.empty()) next_character(content, second);
  return uppercase(content.substr(0, second)) + tokenizer::lowercase(content.substr(second));
}

Value title_cased(const std::string& self, const Arguments& arguments) {
  arguments.get();
  std::string result;
  bool is_in_word = false;
  for (const std::string_view character : characters_of(self)) {
    result += is_in_word ? tokenizer::lowercase(character) : uppercase(character);
    is_in_word = uppercase(character) != tokenizer::lowercase(character);
  }
  return result;
}

template <Sides Where>
Value strip_method(const std::string& self, const Arguments& arguments) {
  return std::string(stripped(self, Where, arguments.get("chars")[0]));
}

template <Sides Where>
Value has_affix(const std::string& self, const Arguments& arguments) {
  const Value affixes = required(arguments.get("affix")[0], "affix");
  return std::ranges::any_of(affixes.is(ListKind::tuple) ? affixes.items() : Values{affixes}, [&](const Value& affix) {
    return Where == Sides::left ? self.starts_with(affix.string()) : self.ends_with(affix.string());
  });
}

template <Sides Where>
Value without_affix(const std::string& self, const Arguments& arguments) {
  if (!has_affix<Where>(self, arguments).is_true()) return self;
  const std::size_t size = required(arguments.get("affix")[0], "affix").string().size();
  return self.substr(Where == Sides::left ? size : 0, self.size() - size);
}

/// The pieces between the first `most` separators, or between all if that is negative.
std::vector<std::string_view> pieces_of(std::string_view content, std::string_view separator, std::int64_t most) {
  require(!separator.empty(), "the separator is empty");
  std::vector<std::string_view> pieces;
  for (std::size_t end = 0; std::ssize(pieces) != most && (end = find_text(content, separator)) != npos;) {
    require_size(pieces.size() * limits::bytes_per_item);
    pieces.push_back(content.substr(0, end));
    content.remove_prefix(end + separator.size());
  }
  pieces.push_back(content);
  return pieces;
}

std::vector<std::string_view> words_of(std::string_view content, std::int64_t most) {
  std::vector<std::string_view> words;
  while (!(content = stripped(content, Sides::left)).empty()) {
    require_size(words.size() * limits::bytes_per_item);
    std::size_t end = std::ssize(words) == most ? content.size() : 0;
    for (std::size_t next = end; next < content.size() && !is_python_space(next_character(content, next));) end = next;
    words.push_back(content.substr(0, end));
    content.remove_prefix(end);
  }
  return words;
}

Values as_values(const std::vector<std::string_view>& pieces) {
  Values values;
  for (const std::string_view piece : pieces) values.emplace_back(std::string(piece));
  return values;
}

Value split_method(const std::string& self, const Arguments& arguments) {
  const auto [separator, maxsplit] = arguments.get("sep", "maxsplit");
  const std::int64_t most = maxsplit ? maxsplit->integer() : -1;
  if (!separator || separator->is_none()) return as_values(words_of(self, most));
  return as_values(pieces_of(self, separator->string(), most));
}

/// A split of the mirrored text.
Value right_split_method(const std::string& self, const Arguments& arguments) {
  const auto mirrored = [](const Value& piece) {
    const std::vector<std::string_view> characters = characters_of(piece.string());
    std::string result;
    for (auto character = characters.rbegin(); character != characters.rend(); ++character) result += *character;
    return Value(result);
  };
  const auto [separator, maxsplit] = arguments.get("sep", "maxsplit");
  const Value mirrored_separator = separator && !separator->is_none() ? mirrored(*separator) : None();
  const Value most = maxsplit.value_or(std::int64_t{-1});
  Values pieces = split_method(mirrored(self).string(), {{mirrored_separator, most}}).items();
  std::ranges::transform(pieces, pieces.begin(), mirrored);
  std::ranges::reverse(pieces);
  return pieces;
}

std::string joined_by(std::string_view separator, const std::vector<std::string_view>& pieces) {
  std::string result;
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    if (i > 0) result += separator;
    require_size((result += pieces[i]).size());
  }
  return result;
}

Value replace_method(const std::string& self, const Arguments& arguments) {
  const auto [old, replacement, count] = arguments.get("old", "new", "count");
  const std::int64_t most = count && !count->is_none() ? count->integer() : -1;
  return joined_by(required(replacement, "new").string(), pieces_of(self, required(old, "old").string(), most));
}

Value join_method(const std::string& self, const Arguments& arguments) {
  const Values items = required(arguments.get("iterable")[0], "iterable").elements();
  std::vector<std::string_view> pieces;
  for (const Value& item : items) pieces.emplace_back(item.string());
  return joined_by(self, pieces);
}

Value find_method(const std::string& self, const Arguments& arguments) {
  const std::size_t offset = find_text(self, required(arguments.get("sub")[0], "sub").string());
  return offset == npos ? std::int64_t{-1} : Value(self.substr(0, offset)).length();
}

Value count_method(const std::string& self, const Arguments& arguments) {
  return std::ssize(pieces_of(self, required(arguments.get("sub")[0], "sub").string(), -1)) - 1;
}

/// For fields that are empty, a number or a name.
Value format_method(const std::string& self, const Arguments& arguments) {
  std::string result;
  std::size_t next_field = 0;
  for (std::size_t i = 0; i < self.size(); ++i) {
    const bool is_brace = self[i] == '{' || self[i] == '}';
    if (!is_brace || self[i + 1] == self[i]) {
      result += self[is_brace ? i++ : i];
      continue;
    }
    const std::size_t end = self.find('}', i + 1);
    require(self[i] == '{' && end != npos, "its braces do not match");
    const std::string field = self.substr(i + 1, end - i - 1);
    const bool is_digit = field.size() == 1 && field[0] >= '0' && field[0] <= '9';
    const std::size_t place = field.empty() ? next_field++ : is_digit ? static_cast<std::size_t>(field[0] - '0') : npos;
    const auto named = std::ranges::find_if(arguments.named, [&](const auto& each) { return each.first == field; });
    require(place != npos ? place < arguments.positional.size() : named != arguments.named.end(),
            "the field '{{{:.40}}}' has no argument, or a format that Kiln does not implement", field);
    result += printed(place != npos ? arguments.positional[place] : named->second);
    require_size(result.size());
    i = end;
  }
  return result;
}

template <std::string (*Change)(std::string_view)>
Value case_method(const std::string& self, const Arguments& arguments) {
  arguments.get();
  return Change(self);
}

Value missing_method(const std::string&, const Arguments&) { fail("Kiln does not implement this method of strings"); }

}  // namespace

std::vector<std::string_view> characters_of(std::string_view content) {
  require_size(tokenizer::count_characters(content) * limits::bytes_per_item);
  std::vector<std::string_view> characters;
  for (std::size_t end = 0; end < content.size();) {
    const std::size_t start = end;
    next_character(content, end);
    characters.push_back(content.substr(start, end - start));
  }
  return characters;
}

std::size_t find_text(std::string_view content, std::string_view part, std::size_t start) {
  if (part.empty()) return start;
  const auto [found, end] =
      boost::algorithm::knuth_morris_pratt_search(content.begin() + start, content.end(), part.begin(), part.end());
  return found == content.end() ? npos : static_cast<std::size_t>(found - content.begin());
}

std::string_view stripped(std::string_view content, Sides sides, const std::optional<Value>& characters) {
  const bool strips_spaces = !characters || characters->is_none();
  std::set<char32_t> listed;
  for (std::size_t offset = 0; !strips_spaces && offset < characters->string().size();)
    listed.insert(next_character(characters->string(), offset));
  const auto is_stripped = [&](char32_t c) { return strips_spaces ? is_python_space(c) : listed.contains(c); };
  while (sides != Sides::right && !content.empty()) {
    std::size_t second = 0;
    if (!is_stripped(next_character(content, second))) break;
    content.remove_prefix(second);
  }
  while (sides != Sides::left && !content.empty()) {
    std::size_t last = content.size();
    if (!is_stripped(tokenizer::previous_character(content, last))) break;
    content = content.substr(0, last);
  }
  return content;
}

std::string percent_formatted(std::string_view format, const Value& values) {
  const Values all = values.is(ListKind::tuple) ? values.items() : Values{values};
  std::string result;
  std::size_t used = 0;
  for (std::size_t at = 0; (at = format.find('%')) != npos; format.remove_prefix(at + 2)) {
    result += format.substr(0, at);
    const std::string_view code = format.substr(at, 2);
    require(code == "%s" || code == "%d" || code == "%%", "Kiln implements only the formats %s and %d");
    require(code == "%%" || used < all.size(), "the format needs more values");
    if (code == "%%")
      result += '%';
    else
      result += code == "%s" ? printed(all[used++]) : std::to_string(all[used++].integer());
  }
  require(used == all.size(), "the format takes fewer values");
  return result.append(format);
}

StringMethod string_method(std::string_view name) {
  static const std::map<std::string_view, StringMethod> methods{{"strip", strip_method<Sides::both>},
                                                                {"lstrip", strip_method<Sides::left>},
                                                                {"rstrip", strip_method<Sides::right>},
                                                                {"startswith", has_affix<Sides::left>},
                                                                {"endswith", has_affix<Sides::right>},
                                                                {"removeprefix", without_affix<Sides::left>},
                                                                {"removesuffix", without_affix<Sides::right>},
                                                                {"split", split_method},
                                                                {"rsplit", right_split_method},
                                                                {"replace", replace_method},
                                                                {"join", join_method},
                                                                {"find", find_method},
                                                                {"count", count_method},
                                                                {"format", format_method},
                                                                {"lower", case_method<tokenizer::lowercase>},
                                                                {"upper", case_method<uppercase>},
                                                                {"capitalize", case_method<capitalized>},
                                                                {"title", title_cased}};
  if (const auto found = methods.find(name); found != methods.end()) return found->second;
  constexpr auto missing =
      names("casefold", "center", "encode", "expandtabs", "format_map", "index", "isalnum", "isalpha", "isascii",
            "isdecimal", "isdigit", "isidentifier", "islower", "isnumeric", "isprintable", "isspace", "istitle",
            "isupper", "ljust", "maketrans", "partition", "rfind", "rindex", "rjust", "rpartition", "splitlines",
            "swapcase", "translate", "zfill");
  return std::ranges::count(missing, name) > 0 ? missing_method : nullptr;
}

}  // namespace kiln::detail::jinja
