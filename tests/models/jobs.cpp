// What `TextModel` does beyond vectors and classes.

#include <set>

#include "kiln/io/text_file.hpp"
#include "tiny.hpp"

namespace kiln::test {
namespace {

std::string repeated(const std::string& text, int times) {
  std::string all;
  for (int i = 0; i < times; ++i) all += text;
  return all;
}

/// Without positions or attention, a token's logits depend on nothing but the token, wherever a window cuts the text.
void make_tokens_independent(StateDict& tensors) {
  for (auto& [name, data] : tensors) {
    const bool mixes = name.find("position_embeddings") != std::string::npos || name.ends_with("attn.o.weight") ||
                       name.ends_with("out_lin.weight");
    if (mixes) data = TensorData::full(data.shape(), 0, DType::f32);
  }
}

}  // namespace

TEST_CASE("tokenizers from a vocabulary, from merges and of a Unigram give transformers' ids and offsets",
          "[pretrained]") {
  const std::string name = GENERATE("distilbert", "roberta", "t5");
  const text::TextPair texts{reference_text, "a kiln \u00BD \u706B"};
  const text::Tokenizer tokenizer = pretrained::Files(tiny(name)).tokenizer();
  const text::Encoding encoding = tokenizer.encode_pair(texts, {.with_offsets = true});
  CHECK(to_json(encoding.ids) == facts_of(name).at("ids"));
  CHECK(encoding.ids == tokenizer.encode_pair(texts).ids);
  Json offsets = Json::array();
  for (const text::Offsets& token : encoding.offsets) {
    const Ints characters = text::character_offsets(token.text == 1 ? texts.text_pair : texts.text);
    offsets.push_back(Json::array({characters.at(token.begin), characters.at(token.end)}));
  }
  CHECK(offsets.dump() == facts_of(name).at("offsets").dump());
}

TEST_CASE("spaces after merges do not count, and a file without any is refused", "[pretrained]") {
  const CopiedModel folder("roberta");
  const text::Tokens usual = folder.open().tokenizer().encode(reference_text);
  std::string spaced;
  for (const std::string& line : io::read_lines(folder.path + "/merges.txt")) spaced += line + " \n  \n";
  folder.scratch.write("model/merges.txt", spaced);
  CHECK(folder.open().tokenizer().encode(reference_text) == usual);
  folder.scratch.write("model/merges.txt", "");
  CHECK_THROWS_WITH(folder.open(), says("merges.txt: it is empty"));
}

TEST_CASE("a vocabulary of an unknown class of tokenizer is refused", "[pretrained]") {
  const CopiedModel folder("distilbert");
  folder.set("tokenizer_class", R"("BertJapaneseTokenizer")", "tokenizer_config.json");
  CHECK_THROWS_WITH(folder.open(), says("BertJapaneseTokenizer") && says("vocab.txt"));
}

TEST_CASE("greedy search and beams write what transformers writes", "[pretrained]") {
  const std::string name = GENERATE("qwen3", "mistral", "t5", "bart");
  INFO(name);
  const auto model = pretrained::TextModel::open<Base>(tiny(name));
  const auto ids = [&](text::GenerateOptions options) {
    options.max_tokens = 14;
    return to_json(model.generate(reference_text, options).ids).dump();
  };
  const Json facts = facts_of(name);
  CHECK(ids({}) == facts.at("usual").dump());
  CHECK(ids({.beams = 1}) == facts.at("greedy").dump());
  CHECK(ids({.beams = 3}) == facts.at("beams").dump());
  CHECK(ids({.beams = 4, .length_penalty = -0.5, .early_stopping = text::EarlyStopping::never}) ==
        facts.at("short").dump());
  CHECK_THROWS_WITH(ids({.sampling = {.temperature = 0.5}, .beams = 2}), says("does not draw tokens for 2 beams"));
}

TEST_CASE("generate takes an encoder-decoder by its type too", "[pretrained]") {
  const text::Generation written =
      text::generate(pretrained::load<models::T5<Base>>(tiny("t5")), pretrained::Files(tiny("t5")).tokenizer(),
                     reference_text, {.max_tokens = 14, .end_tokens = {1}, .beams = 3});
  CHECK(to_json(written.ids) == facts_of("t5").at("beams"));
}

TEST_CASE("generated text loses the spaces before punctuation if the tokenizer's config asks", "[pretrained]") {
  const CopiedModel folder("t5");
  const auto written = [&] {
    const pretrained::TextModel model = folder.open();
    const text::Tokens wanted = model.tokenizer().encode("a , the kiln , b");
    text::GenerateOptions options;
    options.on_logits = [&](std::span<float> logits, std::span<const std::int64_t> ids) {
      logits[wanted.at(ids.size())] = 1000;
    };
    return model.generate("a", options).text;
  };
  CHECK(written() == "a , the kiln , b");
  folder.set("clean_up_tokenization_spaces", "true", "tokenizer_config.json");
  CHECK(written() == "a, the kiln, b");
}

TEST_CASE("a hook on the logits sees the new tokens, and decides the next", "[pretrained]") {
  text::GenerateOptions options{.max_tokens = 4, .beams = GENERATE(1, 2)};
  options.on_logits = [](std::span<float> logits, std::span<const std::int64_t> ids) {
    logits[10 + ids.size()] = 1000;
  };
  CHECK(pretrained::TextModel::open<Base>(tiny("qwen3")).generate("the", options).ids == Ints{10, 11, 12, 13});
}

TEST_CASE("entities are grouped as transformers' pipeline groups them", "[pretrained]") {
  const auto found = pretrained::TextModel::open<Base>(tiny("mpnet")).find_entities({"", reference_text});
  const std::vector<Json> expected = facts_of("mpnet").at("entities").items();
  CHECK(found.at(0).empty());
  REQUIRE(found.at(1).size() == expected.size());
  for (std::size_t i = 0; const pretrained::Span& entity : found[1]) {
    const std::vector<Json>& facts = expected[i++].items();
    CHECK(entity.label == facts[0].string());
    CHECK(entity.text == facts[1].string());
    CHECK(entity.text == reference_text.substr(entity.begin, entity.end - entity.begin));
    CHECK(entity.probability == Approx(facts[2].real()).margin(1e-4));
  }
}

TEST_CASE("a text beyond the context has each of its entities once", "[pretrained]") {
  const CopiedModel folder("mpnet");
  folder.change_tensors(make_tokens_independent);
  folder.set("id2label", R"({"0": "B-A", "1": "B-B", "2": "B-C", "3": "B-D"})");
  const auto found = folder.open().find_entities({reference_text, repeated(reference_text + " ", 9)});
  REQUIRE(found[1].size() == 9 * found[0].size());
  for (std::size_t i = 0; i < found[1].size(); ++i) {
    CHECK(found[1][i].text == found[0][i % found[0].size()].text);
    CHECK(found[1][i].label == found[0][i % found[0].size()].label);
  }
}

TEST_CASE("an answer is the best span of whole words, anywhere in a long context", "[pretrained]") {
  const CopiedModel folder("distilbert");
  folder.change_tensors(make_tokens_independent);
  // An answer then starts at "q" and ends at "z", which get the largest features.
  folder.change_tensors([](StateDict& tensors) {
    for (auto& [name, data] : tensors) {
      const bool is_norm = name.find("orm.weight") != std::string::npos;
      data = TensorData::full(data.shape(), is_norm ? 1 : 0, DType::f32);
    }
    const std::span<float> words = tensors.at("distilbert.embeddings.word_embeddings.weight").mutable_values<float>();
    words[std::size_t{8} * (5 + 'q' - 'a')] = words[std::size_t{8} * (5 + 'z' - 'a') + 1] = 1;
    const std::span<float> head = tensors.at("qa_outputs.weight").mutable_values<float>();
    head[0] = head[9] = 3;
  });
  const auto model = folder.open();
  for (int words = 0; words < 90; words += 7) {
    const std::string context = "z " + repeated("a ", 40 + words) + "quiet zone" + repeated(" b", 90 - words);
    const pretrained::Span answer = model.answer("q z", context);
    CHECK(answer.text == "quiet zone");
    CHECK(answer.begin == context.find("quiet"));
    CHECK(answer.probability > 0.9);
  }
  CHECK_THROWS_WITH(model.answer("why", ""), says("context is empty"));
  CHECK_THROWS_WITH(model.answer("why", "  "), says("context has no words"));
  CHECK_THROWS_WITH(model.answer(repeated("a ", 60), "b"), says("no room"));
}

TEST_CASE("a mask is filled as transformers' pipeline fills it", "[pretrained]") {
  const auto model = pretrained::TextModel::open<Base>(tiny("roberta"));
  const auto fillings = model.fill_mask("the <mask> is hot", 3).at(0);
  const std::vector<Json> expected = facts_of("roberta").at("fillings").items();
  REQUIRE(fillings.size() == 3);
  for (std::size_t i = 0; i < fillings.size(); ++i) {
    CHECK(fillings[i].id == expected[i].items()[0].integer());
    CHECK(fillings[i].probability == Approx(expected[i].items()[1].real()).margin(1e-4));
  }
  CHECK(model.fill_mask("<mask>" + repeated(" a kiln", 40) + "<mask>").size() == 2);
  CHECK_THROWS_WITH(model.fill_mask("the kiln"), says("has no <mask>"));
}

TEST_CASE("reranking sorts passages by the score of their pairs", "[pretrained]") {
  const auto model = pretrained::TextModel::open<Base>(tiny("modernbert"));
  const Names passages{"a kiln", "the pot", "wet clay", "fire"};
  const auto ranked = model.rerank("what is hot", passages);
  CHECK(std::ranges::is_sorted(ranked, std::greater(), &pretrained::Ranked::score));
  std::set<std::size_t> seen;
  for (const auto [index, score] : ranked) {
    seen.insert(index);
    CHECK(score ==
          Approx(model.classify_pairs({{"what is hot", passages.at(index)}}).to_vector<float>()[0]).margin(1e-4));
  }
  CHECK(seen.size() == passages.size());
  CHECK_THROWS_WITH(pretrained::TextModel::open<Base>(tiny("bert")).rerank("a", passages), says("3 classes"));
}

TEST_CASE("texts that are cut are counted", "[pretrained]") {
  auto model = pretrained::TextModel::open<Base>(tiny("bert"));
  Names warnings;
  model.on_warning = [&](const std::string& line) { warnings.push_back(line); };
  model.embed({"good", repeated("bad ", 30)});
  CHECK(warnings.empty());
  model.classify({"good", repeated("bad ", 31), repeated("good ", 99)});
  CHECK(warnings == Names{"2 of 3 texts were cut to 32 tokens"});
}

}  // namespace kiln::test
