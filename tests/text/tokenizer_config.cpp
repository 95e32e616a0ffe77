// The expected ids are those of transformers' `AutoTokenizer`.

#include "kiln/text.hpp"
#include "small_tokenizers.hpp"
#include "support.hpp"

namespace kiln::test {
namespace {

text::Tokenizer configured(std::string_view file, const std::string& members) {
  return text::Tokenizer::from_json(file, Json::parse("{" + members + "}"));
}

text::Tokenizer configured_bert(const std::string& members) {
  return configured(tokenizers::bert, R"("tokenizer_class": "BertTokenizerFast", )" + members);
}

}  // namespace

TEST_CASE("a tokenizer's config decides its case, its side of truncation and its limit", "[tokenizer]") {
  CHECK(configured_bert(R"("do_lower_case": true)").encode("Kiln") == Ints{1, 3, 2});
  CHECK(configured_bert(R"("do_lower_case": false)").encode("Kiln") == Ints{1, 0, 2});
  CHECK(configured_bert(R"("strip_accents": false)").encode("kíln") == Ints{1, 0, 2});
  const auto left = configured_bert(R"("truncation_side": "left", "model_max_length": 9)");
  CHECK(left.encode("kiln fire !", {.max_length = 4}) == Ints{1, 4, 10, 2});
  CHECK(left.model_max_length() == 9);
  CHECK(configured_bert(R"("model_max_length": 1000000000000000019884624838656)").model_max_length() == INT64_MAX);
}

TEST_CASE("a tokenizer's config adds tokens, in the order of their ids", "[tokenizer]") {
  const auto tokenizer = configured(tokenizers::gpt2, R"("eos_token": {"content": "<e>"}, "bos_token": null,
      "added_tokens_decoder": {"100": {"content": "cc"}, "22": {"content": "b c", "special": true},
                               "21": {"content": "<|end|>", "special": true, "rstrip": true}})");
  CHECK(tokenizer.encode("ab c<|end|> cc<e>") == Ints{0, 22, 21, 23, 24});
  CHECK(tokenizer.decode(Ints{22, 23, 24}, {.skip_special_tokens = true}) == "cc");
  CHECK(tokenizer.special_tokens() == Json::object({{"eos_token", "<e>"}}));
  CHECK(configured_bert(R"("split_special_tokens": true)").encode("[SEP]") == Ints{1, 0, 0, 0, 2});
}

TEST_CASE("a tokenizer's class decides where a space is added", "[tokenizer]") {
  const auto llama = [](const std::string& more) {
    return configured(tokenizers::llama2, R"("tokenizer_class": "LlamaTokenizer", )" + more).encode("a<s>a");
  };
  CHECK(llama(R"("legacy": true)") == Ints{1, 8, 1, 8});
  CHECK(llama(R"("legacy": false)") == Ints{1, 8, 1, 6});
  CHECK(llama(R"("add_prefix_space": false)") == Ints{1, 6, 1, 6});
  CHECK(configured(tokenizers::gpt2, R"("tokenizer_class": "GPT2Tokenizer", "add_prefix_space": true)").encode("a") ==
        Ints{12});
  CHECK_THROWS_WITH(configured(tokenizers::gpt2, R"("tokenizer_class": "NewTokenizer", "do_lower_case": true)"),
                    says("do_lower_case") && says("NewTokenizer"));
  CHECK_THROWS_WITH(configured(tokenizers::gpt2, R"("fix_mistral_regex": true)"), says("fix_mistral_regex"));
}

TEST_CASE("a pair gets its special tokens and types, and its longer text is cut first", "[tokenizer]") {
  const auto bert = text::Tokenizer::from_json(tokenizers::bert);
  const text::Encoding whole = bert.encode_pair({"kiln", "fire ! ,"});
  CHECK(whole.ids == Ints{1, 3, 2, 4, 10, 9, 2});
  CHECK(whole.types == Ints{0, 0, 0, 1, 1, 1, 1});
  CHECK(bert.encode_pair({"kiln", "fire ! ,"}, {.max_length = 5}).ids == Ints{1, 3, 2, 4, 2});
  CHECK(bert.encode_pair({", , , ,", "! ! !"}, {.max_length = 6}).ids == Ints{1, 9, 9, 2, 10, 2});
  CHECK(bert.encode_pair({"kiln", ""}).ids == bert.encode("kiln"));
  CHECK(text::Tokenizer::from_json(tokenizers::roberta).encode_pair({"a", "b"}).ids == Ints{21, 0, 22, 22, 1, 22});
  CHECK(configured_bert(R"("model_input_names": ["input_ids"])").encode_pair({"!", "!"}).types == Ints(5, 0));
}

TEST_CASE("files of texts give the second text of a pair", "[texts]") {
  const Scratch folder;
  using Case = std::pair<const char*, const char*>;
  const auto [name, content] = GENERATE(Case{"a.csv", "Text_Pair,text\nb,a\n,c\n"},
                                        Case{"a.jsonl", "{\"text\": \"a\", \"text_pair\": \"b\"}\n{\"text\": \"c\"}"});
  const std::string file = folder.write(name, content);
  const std::vector<text::TextPair> pairs = text::read_text_pairs(file);
  REQUIRE(pairs.size() == 2);
  CHECK(Names{pairs[0].text, pairs[0].text_pair, pairs[1].text, pairs[1].text_pair} == Names{"a", "b", "c", ""});
}

TEST_CASE("pairs keep their class through the splits, which share no row", "[texts]") {
  std::string table = "text,text_pair,kind\n";
  for (int i = 0; i < 50; ++i) table += fmt::format("{0},p{0},{1}\n", i, i % 2);
  const auto splits = text::open_text_splits(Scratch().write("a.csv", table), {.needs_validation = true});
  std::set<std::string> seen;
  for (const text::LabelledTexts& split : {splits.train, splits.validation, splits.test}) {
    REQUIRE(split.size() > 0);
    for (std::int64_t i = 0; i < split.size(); ++i) {
      CHECK(split.pairs.at(i) == "p" + split.texts[i]);
      CHECK(split.labels[i] == std::stoi(split.texts[i]) % 2);
      CHECK(seen.insert(split.texts[i]).second);
    }
  }
  CHECK(seen.size() == 50);
}

}  // namespace kiln::test
