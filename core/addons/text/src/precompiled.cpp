// The table is the length of a trie in 4 bytes, that trie, and the replacements that it leads to, each ended by a zero.

#include "precompiled.hpp"

#include <boost/archive/iterators/binary_from_base64.hpp>
#include <boost/archive/iterators/transform_width.hpp>

#include "kiln/io/bytes.hpp"
#include "settings.hpp"
#include "unicode.hpp"

namespace kiln::detail::tokenizer {
namespace {

std::string from_base64(std::string_view digits) {
  namespace iterators = boost::archive::iterators;
  using Decoder = iterators::transform_width<iterators::binary_from_base64<std::string_view::iterator>, 8, 6>;
  require(digits.size() % 4 == 0, "precompiled_charsmap is not base64");
  try {
    // The padding reads as zeros, which only end the last replacement once more.
    return {Decoder(digits.begin()), Decoder(digits.end())};
  } catch (const iterators::dataflow_exception&) {
    fail("precompiled_charsmap is not base64");
  }
}

/// A node of the trie, which is a double array as the library Darts-clone lays it out.
struct TrieUnit {
  std::uint32_t bits;

  /// The byte that leads here. A unit that holds a value has the top bit, and so matches none.
  std::uint32_t label() const { return bits & 0x800000FFU; }
  bool ends_a_key() const { return (bits & 0x100U) != 0; }
  /// Xored with the unit's place, this is the place of its value. Xored with a byte too, it is that of a child.
  std::uint32_t offset() const { return (bits >> 10U) << ((bits & 0x200U) != 0 ? 8U : 0U); }
  std::uint32_t value() const { return bits & 0x7FFFFFFFU; }
};

class CharacterMap {
 public:
  explicit CharacterMap(std::string_view table) {
    const std::uint64_t size = table.size() >= 4 ? little_endian(table.substr(0, 4)) : 0;
    require(size > 0 && size % 4 == 0 && size <= table.size() - 4, "precompiled_charsmap is cut short or damaged");
    for (std::size_t at = 4; at < 4 + size; at += 4)
      units_.push_back({static_cast<std::uint32_t>(little_endian(table.substr(at, 4)))});
    replacements_ = table.substr(4 + size);
    require(!find_invalid_utf8(replacements_), "precompiled_charsmap has a replacement that is not UTF-8");
  }

  /// As `tokenizers` does it, which differs from SentencePiece: a short cluster is replaced as a whole.
  std::string operator()(std::string_view text) const {
    constexpr std::size_t longest_whole_cluster = 5;
    std::string result;
    for (std::size_t offset = 0; offset < text.size();) {
      const std::size_t end = grapheme_end(text, offset);
      const std::string_view cluster = text.substr(offset, end - offset);
      if (const auto whole = cluster.size() <= longest_whole_cluster ? replacement_of(cluster) : std::nullopt) {
        result += *whole;
        offset = end;
      }
      while (offset < end) {
        const std::size_t begin = offset;
        next_character(text, offset);
        const std::string_view character = text.substr(begin, offset - begin);
        result += replacement_of(character).value_or(character);
      }
      require_modest_growth(text.size(), result.size());
    }
    return result;
  }

 private:
  TrieUnit unit_at(std::size_t place) const {
    require(place < units_.size(), "the tokenizer's precompiled_charsmap is damaged");
    return units_[place];
  }

  /// That of the shortest key that `bytes` start with.
  std::optional<std::string_view> replacement_of(std::string_view bytes) const {
    std::size_t place = unit_at(0).offset();
    for (const unsigned char byte : bytes) {
      place ^= byte;
      if (byte == 0 || unit_at(place).label() != byte) break;
      const TrieUnit unit = unit_at(place);
      place ^= unit.offset();
      if (!unit.ends_a_key()) continue;
      const std::size_t start = unit_at(place).value();
      require(start < replacements_.size() && !is_continuation_byte(replacements_[start]),
              "the tokenizer's precompiled_charsmap is damaged");
      return std::string_view(replacements_.c_str() + start);
    }
    return std::nullopt;
  }

  std::vector<TrieUnit> units_;
  std::string replacements_;
};

}  // namespace

CharacterRule read_precompiled(const std::string& base64) { return CharacterMap(from_base64(base64)); }

}  // namespace kiln::detail::tokenizer
