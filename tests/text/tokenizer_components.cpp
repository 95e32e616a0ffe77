// The expected ids and texts are those of the Python package `tokenizers` 0.23.

#include "kiln/text.hpp"
#include "small_tokenizers.hpp"
#include "support.hpp"

namespace kiln::test {
namespace {

void check_tokens(std::string_view json, std::string_view input, const Ints& ids, std::string_view decoded) {
  CAPTURE(input);
  const auto tokenizer = text::Tokenizer::from_json(json);
  CHECK(tokenizer.encode(input) == ids);
  CHECK(tokenizer.decode(ids) == decoded);
}

/// Encodes and decodes with a token for each byte, so that only `components` change the text.
std::string through_bytes(const std::string& components, std::string_view input) {
  Json vocabulary = Json::object();
  for (int byte = 0; byte < 256; ++byte) vocabulary.add(fmt::format("<0x{:02X}>", byte), byte);
  const auto tokenizer =
      text::Tokenizer::from_json(fmt::format(R"({{{}, "decoder": {{"type": "ByteFallback"}}, )"
                                             R"("model": {{"byte_fallback": true, "merges": [], "vocab": {}}}}})",
                                             components, vocabulary.dump()));
  return tokenizer.decode(tokenizer.encode(input));
}

std::string normalized_by(const std::string& normalizer, std::string_view input) {
  return through_bytes(R"("normalizer": )" + normalizer, input);
}

/// Shows a `|` before each word, and for each space.
std::string split_by(const std::string& pre_tokenizer, std::string_view input) {
  const std::string marker = R"({"type": "Metaspace", "replacement": "|", "split": false})";
  return through_bytes(
      R"("pre_tokenizer": {"type": "Sequence", "pretokenizers": [)" + pre_tokenizer + ", " + marker + "]}", input);
}

std::string split_at(std::string_view regex, std::string_view behavior, std::string_view input, bool invert = false) {
  const Json pattern = Json::object({{"Regex", regex}});
  return split_by(
      Json::object({{"type", "Split"}, {"pattern", pattern}, {"behavior", behavior}, {"invert", invert}}).dump(),
      input);
}

}  // namespace

TEST_CASE("a tokenizer like GPT-2's gives the reference ids", "[tokenizer]") {
  check_tokens(tokenizers::gpt2, "abc ab's 1212", {15, 13, 16, 7, 17, 17}, "abc ab's 1212");
  check_tokens(tokenizers::gpt2, "a   b\n\né", {0, 18, 7, 1, 8, 8, 19}, "a   b\n\né");
  check_tokens(tokenizers::gpt2, "cab<|end|> a", {2, 11, 21, 12}, "cab<|end|> a");
  check_tokens(tokenizers::gpt2, "abzc", {15}, "abc");
  check_tokens(tokenizers::gpt2, "", {}, "");
}

TEST_CASE("a tokenizer like RoBERTa's gives the reference ids", "[tokenizer]") {
  check_tokens(tokenizers::roberta, "a  <mask> b", {21, 0, 23, 7, 1, 22}, "<s>a<mask> b</s>");
  check_tokens(tokenizers::roberta, "a <m  b", {21, 0, 7, 24, 1, 22}, "<s>a <mb</s>");
  check_tokens(tokenizers::roberta, "cc acc cc1 cc", {21, 25, 12, 2, 2, 7, 2, 2, 5, 7, 25, 22}, "<s>cc acc cc1 cc</s>");
  check_tokens(tokenizers::roberta, "", {21, 22}, "<s></s>");
}

TEST_CASE("a tokenizer like Llama 3's gives the reference ids", "[tokenizer]") {
  check_tokens(tokenizers::llama3, "cab cab", {21, 20, 7, 2, 11}, "<s>cab cab");
  check_tokens(tokenizers::llama3, "121212", {21, 17, 5, 6, 17}, "<s>121212");
  check_tokens(tokenizers::llama3, "e\u0301  \n  ab", {21, 19, 18, 8, 7, 13}, "<s>é  \n  ab");
}

TEST_CASE("a tokenizer like Llama 2's gives the reference ids", "[tokenizer]") {
  check_tokens(tokenizers::llama2, "ab  aé\n", {1, 9, 5, 8, 3, 4, 2}, "<s> ab  aé\n");
  check_tokens(tokenizers::llama2, "azzb", {1, 8, 0, 7}, "<s> a<unk>b");
  check_tokens(tokenizers::llama2, "a<s>b <x>", {1, 8, 1, 5, 7, 10}, "<s> a<s> b <x>");
}

TEST_CASE("a tokenizer like BERT's gives the reference ids", "[tokenizer]") {
  check_tokens(tokenizers::bert, "Kilns, FÍRES!", {1, 3, 7, 9, 4, 7, 10, 2}, "[CLS] kilns, fires! [SEP]");
  check_tokens(tokenizers::bert, "firex fire\001s", {1, 0, 4, 7, 2}, "[CLS] [UNK] fires [SEP]");
  check_tokens(tokenizers::bert, "kiln窯窯[SEP]", {1, 3, 11, 11, 2, 2}, "[CLS] kiln 窯 窯 [SEP] [SEP]");
  check_tokens(tokenizers::bert, "kilnssss kilnsssss", {1, 3, 7, 7, 7, 7, 0, 2}, "[CLS] kilnssss [UNK] [SEP]");
}

TEST_CASE("normalizers give the reference text", "[tokenizer]") {
  CHECK(normalized_by(R"({"type": "NFC"})", "ﬁe\u0301\u0323é") == "ﬁẹ\u0301é");
  CHECK(normalized_by(R"({"type": "NFD"})", "ﬁe\u0301\u0323é") == "ﬁe\u0323\u0301e\u0301");
  CHECK(normalized_by(R"({"type": "NFKC"})", "ﬁe\u0301\u0323é") == "fiẹ\u0301é");
  CHECK(normalized_by(R"({"type": "NFKD"})", "ﬁe\u0301\u0323é") == "fie\u0323\u0301e\u0301");
  CHECK(normalized_by(R"({"type": "Lowercase"})", "ΟΔΟΣ İ") == "οδοσ i\u0307");
  CHECK(normalized_by(R"({"type": "StripAccents"})", "e\u0301é") == "eé");
  CHECK(normalized_by(R"({"type": "Strip", "strip_left": true, "strip_right": false})", "\u3000 a ") == "a ");
  CHECK(normalized_by(R"({"type": "Replace", "pattern": {"Regex": " +"}, "content": "_"})", "a  b c") == "a_b_c");
}

TEST_CASE("pre-tokenizers give the reference words", "[tokenizer]") {
  CHECK(split_by(R"({"type": "Whitespace"})", "a_e\u0301²?! b") == "|a_e\u0301|²?!|b");
  CHECK(split_by(R"({"type": "WhitespaceSplit"})", "a\u180Eb\u00A0c.") == "|a\u180Eb|c.");
  CHECK(split_by(R"({"type": "Punctuation"})", "a$€b…") == "|a|$|€b|…");
  CHECK(split_by(R"({"type": "Digits", "individual_digits": true})", "a12½b") == "|a|1|2|½|b");
  CHECK(split_by(R"({"type": "Digits", "individual_digits": false})", "a12½b") == "|a|12½|b");
  CHECK(split_by(R"({"type": "Metaspace", "replacement": "_", "prepend_scheme": "first"})", "a  b") == "|_a|_|_b");
  CHECK(split_by(R"({"type": "Metaspace", "replacement": "_", "prepend_scheme": "never"})", "a b") == "|a|_b");
  CHECK(split_by(R"({"type": "ByteLevel", "add_prefix_space": true})", "it's") == "|Ġit|'s");
}

TEST_CASE("Split places delimiters as its behavior says", "[tokenizer]") {
  CHECK(split_at("-", "Removed", "-a--b-") == "|a|b");
  CHECK(split_at("-", "Isolated", "-a--b-") == "|-|a|-|-|b|-");
  CHECK(split_at("-", "MergedWithPrevious", "-a--b-") == "|-|a-|-|b-");
  CHECK(split_at("-", "MergedWithNext", "-a--b-") == "|-a|-|-b|-");
  CHECK(split_at("-", "Contiguous", "-a--b-") == "|-|a|--|b|-");
  CHECK(split_at("-", "Removed", "-a--b-", true) == "|-|-|-|-");
}

TEST_CASE("regular expressions mean what they mean to Oniguruma", "[tokenizer]") {
  CHECK(split_at("\\s", "Isolated", "a\u180Eb\u3000c") == "|a\u180Eb|\u3000|c");
  CHECK(split_at("\\w+", "Isolated", "a²-b") == "|a²|-|b");
  CHECK(split_at("[\\w]+", "Isolated", "a²-b") == "|a|²-|b");
  CHECK(split_at("[^a[bc]]+", "Isolated", "abxyc") == "|ab|xy|c");
  CHECK(split_at("\\p{Han}+", "Isolated", "窯、窯") == "|窯|、|窯");
  CHECK(split_at("^a", "Isolated", "aa\naa") == "|a|a\n|a|a");
  CHECK(split_at("(a)\\1|[b-d&&[^c]]", "Isolated", "aaabcd") == "|aa|a|b|c|d");
  CHECK(split_at("b*", "Isolated", "abbca") == "|a|bb|c|a");
  CHECK(split_at("\\u00e9{,2}a", "Isolated", "éééa") == "|é|ééa");
}

TEST_CASE("a regular expression that does not compile is named", "[tokenizer]") {
  const std::string regex = GENERATE("(*ANY)a", "[a", "(a");
  CHECK_THROWS_WITH(split_at(regex, "Isolated", "a"), says("the regular expression '" + regex + "'"));
}

TEST_CASE("a regular expression that takes more than linear time is stopped", "[tokenizer]") {
  const std::string regex = GENERATE("(a+)+$", "a*b|a");
  CHECK_THROWS_WITH(split_at(regex, "Isolated", std::string(200'000, 'a') + "!"), says("too much time"));
}

TEST_CASE("a match may need more than the default stack", "[tokenizer]") {
  const std::string word(50'000, 'a');
  CHECK(split_at("(?:a|bc)+", "Isolated", word) == "|" + word);
}

TEST_CASE("normalizers that keep doubling a text are stopped", "[tokenizer]") {
  const Json doubling = Json::parse(R"({"type": "Replace", "pattern": {"String": "a"}, "content": "aa"})");
  const Json sequence = Json::object({{"type", "Sequence"}, {"normalizers", Json::array(std::vector(60, doubling))}});
  CHECK_THROWS_WITH(normalized_by(sequence.dump(), "a"), says("expands 1 bytes"));
}

}  // namespace kiln::test
