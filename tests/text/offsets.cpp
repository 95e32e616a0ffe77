#include "kiln/text.hpp"
#include "small_tokenizers.hpp"
#include "support.hpp"

namespace kiln::test {
namespace {

text::Tokenizer unigram_with(const std::string& members, const std::string& normalizer = "null") {
  return text::Tokenizer::from_json(R"({"normalizer": )" + normalizer +
                                    R"(, "model": {"type": "Unigram", "vocab": [["<unk>", 0],
    ["a", -1], ["b", -1], ["ab", -3], ["bb", -1.5], ["<0xC3>", -9], ["<0xA9>", -9], ["\uAC00", -1]])" +
                                    members + "}}");
}

Names stretches_of(const text::Tokenizer& tokenizer, const std::string& text) {
  Names all;
  for (const text::Offsets& token : tokenizer.encode_pair({text}, {.with_offsets = true}).offsets)
    all.push_back(text.substr(token.begin, token.end - token.begin));
  return all;
}

}  // namespace

TEST_CASE("a Unigram takes the best cut and not the longest, and joins what it does not know", "[tokenizer]") {
  CHECK(unigram_with(R"(, "unk_id": 0)").encode("abb??\u00E9ab") == Ints{1, 4, 0, 1, 2});
  CHECK(unigram_with(R"(, "unk_id": 0, "byte_fallback": true)").encode("\u00E9a?") == Ints{5, 6, 1, 0});
  CHECK_THROWS_WITH(unigram_with("").encode("a?"), says("no unk_id"));
  CHECK_THROWS_WITH(unigram_with(R"(, "unk_id": 8)"), says("unk_id is 8"));
  CHECK_THROWS_WITH(unigram_with("", R"({"type": "Precompiled", "precompiled_charsmap": "QUJD"})"), says("damaged"));
}

TEST_CASE("offsets lead back through a normalizer that joins and splits characters", "[tokenizer]") {
  const text::Tokenizer tokenizer = unigram_with(R"(, "unk_id": 0)", R"({"type": "NFKC"})");
  CHECK(stretches_of(tokenizer, "\uFF41e\u0301b\u3131\u314Fa") == Names{"\uFF41", "e\u0301", "b", "\u3131\u314F", "a"});
}

TEST_CASE("offsets change no id, and run forwards through the text", "[tokenizer]") {
  const text::Tokenizer tokenizer =
      text::Tokenizer::from_json(GENERATE(std::string(tokenizers::bert), std::string(tokenizers::llama2)));
  const Names pieces{"a", "B", " ", "  ", "\n", "\u00C9", "e\u0301", "\u0130", "\u706B", "\u200B", ",", "[SEP]", "<s>"};
  Generator dice(7);
  for (int round = 0; round < 300; ++round) {
    std::string text;
    for (std::int64_t count = dice.below(12); count > 0; --count) text += pieces[dice.below(std::ssize(pieces))];
    const text::Encoding encoding = tokenizer.encode_pair({text}, {.add_special_tokens = false, .with_offsets = true});
    REQUIRE(encoding.ids == tokenizer.encode(text, {.add_special_tokens = false}));
    REQUIRE(std::ranges::is_sorted(encoding.offsets, {}, &text::Offsets::begin));
    for (const text::Offsets& token : encoding.offsets) REQUIRE((token.begin < token.end && token.end <= text.size()));
  }
}

TEST_CASE("windows keep the first text whole, and overlap on the second", "[tokenizer]") {
  std::vector<Ints> windows;
  for (const text::Encoding& window : text::Tokenizer::bytes().encode_windows({"?", "abcdefgh"}, 5, 1))
    windows.push_back(window.ids);
  CHECK(windows == std::vector<Ints>{{'?', 'a', 'b', 'c', 'd'}, {'?', 'd', 'e', 'f', 'g'}, {'?', 'g', 'h'}});
}

}  // namespace kiln::test
