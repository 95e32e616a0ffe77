#include <future>

#include "kiln/base/text.hpp"
#include "kiln/text.hpp"
#include "small_tokenizers.hpp"
#include "support.hpp"

namespace kiln::test {
namespace {

using text::Tokenizer;

Tokenizer edited_tokenizer(std::string_view json, std::string_view from, std::string_view to) {
  REQUIRE(json.find(from) != std::string_view::npos);
  return Tokenizer::from_json(std::string(json).replace(json.find(from), from.size(), to));
}

Tokenizer tokenizer_with(const std::string& component) {
  return Tokenizer::from_json("{" + component + R"(, "model": {"vocab": {"a": 0, "_": 1, "_a_": 2}, "merges": []}})");
}

}  // namespace

TEST_CASE("max_length drops the end of the text but keeps the special tokens", "[tokenizer]") {
  const auto bert = Tokenizer::from_json(tokenizers::bert);
  CHECK(bert.encode("kilns fire", {.max_length = 4}) == Ints{1, 3, 7, 2});
  CHECK(bert.encode("kilns fire", {.max_length = 9}) == Ints{1, 3, 7, 4, 2});
  CHECK(bert.encode("kilns fire", {.add_special_tokens = false, .max_length = 1}) == Ints{3});
  CHECK_THROWS_WITH(bert.encode("kiln", {.max_length = 1}), says("at least 2"));
}

TEST_CASE("decode skips ids without a token, and special tokens on request", "[tokenizer]") {
  const auto bert = Tokenizer::from_json(tokenizers::bert);
  CHECK(bert.decode(Ints{1, 3, INT64_MAX, 7, 2}, {.skip_special_tokens = true}) == "kilns");
  CHECK_THROWS_WITH(bert.decode(Ints{3, -100}), says("-100 is negative"));
}

TEST_CASE("the vocabulary includes the added tokens", "[tokenizer]") {
  const auto gpt2 = Tokenizer::from_file(Scratch().write("tokenizer.json", tokenizers::gpt2));
  CHECK(gpt2.vocabulary_size() == 22);
  CHECK(gpt2.id_of("<|end|>") == 21);
  CHECK(gpt2.id_of("Ġab") == 13);
  CHECK(!gpt2.id_of("kiln"));
}

TEST_CASE("encode names the offset of invalid UTF-8", "[tokenizer]") {
  const std::string bad = GENERATE("\xFF", "\xC3", "\xC0\x80", "\xED\xA0\x80", "\xF4\x90\x80\x80");
  CHECK_THROWS_WITH(Tokenizer::from_json(tokenizers::gpt2).encode("aé" + bad), says("byte offset 3"));
}

TEST_CASE("the byte tokenizer takes any bytes and decodes to valid UTF-8", "[tokenizer]") {
  const Tokenizer bytes = Tokenizer::bytes();
  CHECK(bytes.vocabulary_size() == 256);
  CHECK(bytes.encode("a\xFF") == Ints{97, 255});
  CHECK(bytes.decode(Ints{0xE2, 0x82, 'x', 0xED, 0xA0, 0xF0, 0x9F}) == "\uFFFDx\uFFFD\uFFFD\uFFFD");
}

TEST_CASE("a long word or run of whitespace survives a round trip", "[tokenizer]") {
  const auto tokenizer = Tokenizer::from_json(GENERATE(tokenizers::gpt2, tokenizers::llama3));
  const std::string input = std::string(100'000, GENERATE('a', ' ', '\n')) + "b";
  CHECK(tokenizer.decode(tokenizer.encode(input, {.add_special_tokens = false})) == input);
}

TEST_CASE("threads can share a tokenizer", "[tokenizer]") {
  const auto tokenizer = Tokenizer::from_json(tokenizers::llama3);
  std::string input;
  for (int i = 0; i < 2000; ++i) input += "abc é 12\n";
  const auto round_trip = [&] { return tokenizer.decode(tokenizer.encode(input)); };
  auto other = std::async(std::launch::async, round_trip);
  CHECK(round_trip() == "<s>" + input);
  CHECK(other.get() == "<s>" + input);
}

TEST_CASE("a stream holds a character back until it is whole", "[tokenizer]") {
  text::StreamDecoder stream(Tokenizer::bytes());
  CHECK(stream.push(0xC3).empty());
  CHECK(stream.push(0xA9) == "é");
  CHECK(stream.push(0xC3).empty());
  CHECK(stream.finish() == "\uFFFD");
}

TEST_CASE("streamed pieces are valid UTF-8 and add up to the decoded text", "[tokenizer]") {
  const std::string strip = R"("decoder": {"type": "Sequence", "decoders": [{"type": "Fuse"},
      {"type": "Strip", "content": "_", "start": 2, "stop": 2}]})";
  Generator generator(1);
  for (const Tokenizer& tokenizer :
       {Tokenizer::bytes(), Tokenizer::from_json(tokenizers::gpt2), Tokenizer::from_json(tokenizers::llama2),
        Tokenizer::from_json(tokenizers::bert), tokenizer_with(strip)}) {
    text::StreamDecoder stream(tokenizer);
    for (int round = 0; round < 200; ++round) {
      Ints ids(generator.below(12));
      std::string streamed;
      for (std::int64_t& id : ids) {
        id = generator.below(tokenizer.vocabulary_size() + 1);
        streamed += stream.push(id);
        REQUIRE(detail::valid_utf8(streamed) == streamed);
      }
      REQUIRE(streamed + stream.finish() == tokenizer.decode(ids));
    }
  }
}

TEST_CASE("decoders see where a text starts", "[tokenizer]") {
  CHECK(tokenizer_with(R"("decoder": null)").decode(Ints{2, 0}) == "_a_ a");
  CHECK(tokenizer_with(R"("decoder": {"type": "Metaspace", "replacement": "_"})").decode(Ints{1, 0, 2}) == "a a ");
}

TEST_CASE("what is not implemented is refused by name", "[tokenizer]") {
  CHECK_THROWS_WITH(Tokenizer::from_json(R"({"model": {"vocab": {"a": 0}}})"), says("model: WordLevel: "));
  CHECK_THROWS_WITH(tokenizer_with(R"("normalizer": {"type": "Nmt"})"), says("normalizer: Nmt: "));
  CHECK_THROWS_WITH(tokenizer_with(R"("pre_tokenizer": {"type": "UnicodeScripts"})"), says("UnicodeScripts"));
  CHECK_THROWS_WITH(tokenizer_with(R"("post_processor": {"type": "Novel"})"), says("Novel"));
  CHECK_THROWS_WITH(tokenizer_with(R"("decoder": {"type": "CTC"})"), says("CTC"));
  CHECK_THROWS_WITH(tokenizer_with(R"("normalizer": {"type": "NFC", "fast": true})"), says("'fast'"));
  CHECK_THROWS_WITH(edited_tokenizer(tokenizers::llama3, R"("ignore_merges": true)", R"("dropout": 0.1)"),
                    says("dropout is not implemented"));
  CHECK_THROWS_WITH(edited_tokenizer(tokenizers::llama3, R"("ignore_merges": true)", R"("end_of_word_suffix": "</w>")"),
                    says("end_of_word_suffix is not implemented"));
}

TEST_CASE("a tokenizer that contradicts itself is refused", "[tokenizer]") {
  CHECK_THROWS_WITH(edited_tokenizer(tokenizers::gpt2, R"("cab": 20)", R"("cab": 4000000000)"), says("out of range"));
  CHECK_THROWS_WITH(edited_tokenizer(tokenizers::gpt2, R"("cab": 20)", R"("cab": 0)"), says("both have the id 0"));
  CHECK_THROWS_WITH(edited_tokenizer(tokenizers::gpt2, R"("id": 21)", R"("id": 4000000000)"), says("<|end|>"));
  CHECK_THROWS_WITH(edited_tokenizer(tokenizers::gpt2, R"("b c")", R"("c c")"), says("needs the token 'cc'"));
  CHECK_THROWS_WITH(edited_tokenizer(tokenizers::bert, R"(["[SEP]", 2])", R"(["[SEP]", 99])"), says("id 99"));
  CHECK_THROWS_WITH(Tokenizer::from_file(Scratch().write("cut.json", "{")), says("cut.json: malformed JSON"));
}

}  // namespace kiln::test
