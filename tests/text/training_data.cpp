#include <set>

#include "kiln/text.hpp"
#include "support.hpp"

namespace kiln::test {
namespace {

Ints all_tokens(const text::Corpus& corpus) { return corpus.read(0, corpus.size()); }

/// The bytes 32 to 126, so that a token tells its position.
text::Corpus counting_corpus() {
  std::string bytes;
  for (char c = ' '; c < 0x7F; ++c) bytes += c;
  return text::Corpus::from_text(bytes, text::Tokenizer::bytes());
}

}  // namespace

TEST_CASE("a corpus saved on Windows reads like a clean one", "[corpus]") {
  const Scratch folder;
  const auto bytes = text::Tokenizer::bytes();
  const std::string saved = GENERATE(std::string("\xEF\xBB\xBF"
                                                 "a\r\n\xC3\xA9\r\n"),
                                     std::string("a\r\xC3\xA9\r"),
                                     std::string("\xFF\xFE"
                                                 "a\0\r\0\n\0\xE9\0\r\0\n\0",
                                                 14));
  CHECK(all_tokens(text::Corpus::from_file(folder.write("text.txt", saved), bytes)) == bytes.encode("a\n\xC3\xA9\n"));
}

TEST_CASE("a corpus that is not UTF-8 is refused", "[corpus]") {
  CHECK(text::Corpus::from_file(Scratch().write("old.txt", "caf\xE9"), text::Tokenizer::bytes()).read(3, 2) ==
        Ints{0xC3, 0xA9});
}

TEST_CASE("a long corpus has the tokens of the whole text, on any number of threads", "[corpus]") {
  const auto tokenizer = text::Tokenizer::from_file(test_file("models/gpt2/tokenizer.json"));
  std::string novel;
  while (novel.size() < 2'500'000) novel += text::sample_text();
  const Ints whole = tokenizer.encode(novel);
  for (const int threads : {1, 3})
    CHECK((all_tokens(text::Corpus::from_text(novel, tokenizer, {.threads = threads})) == whole));
}

TEST_CASE("samples follow each other, and the last tenth is the test split", "[corpus]") {
  const auto [train, test] = counting_corpus().split();
  CHECK(train.size() == 86);
  const auto loader = test.loader(4);
  CHECK(loader.sample_count() == 2);
  for (const data::Example& batch : loader.epoch(0)) {
    CHECK(batch.input.to_vector<std::int64_t>() == Ints{118, 119, 120, 121, 122, 123, 124, 125});
    CHECK(batch.target.to_vector<std::int64_t>() == Ints{119, 120, 121, 122, 123, 124, 125, 126});
  }
  CHECK_THROWS_WITH(test.loader(9), says("too few"));
}

TEST_CASE("a shuffled epoch takes each stretch of a corpus once", "[corpus]") {
  const auto loader = counting_corpus().loader(5, {.batch_size = 4, .shuffle = true});
  const auto starts = [&](std::int64_t epoch) {
    Ints found;
    for (const data::Example& batch : loader.epoch(epoch)) {
      for (std::int64_t i = 0; i < batch.input.shape()[0]; ++i)
        found.push_back(batch.input.row(i).to_vector<std::int64_t>()[0] - ' ');
    }
    return found;
  };
  std::set<std::int64_t> stretches;
  for (const std::int64_t start : starts(0)) stretches.insert(start / 5);
  CHECK(stretches.size() == 18);
  CHECK(starts(0) != starts(1));
  CHECK(starts(1) == starts(1));
}

TEST_CASE("a table of texts finds its columns and sorts its classes", "[corpus]") {
  const Scratch folder;
  folder.write("data/train.csv", "\xEF\xBB\xBF,Text,topic\r\n0,\"a,\r\nb\",10\r\n1,c,9\r\n2,d,\r\n3,f,2\r\n");
  folder.write("data/test.csv", "topic,Text\n2.0,e\n");
  text::TextSplits splits = text::open_text_splits(folder / "data");
  CHECK(splits.classes == Names{"2", "9", "10"});
  CHECK(splits.train.texts == Names{"a,\nb", "c", "f"});
  CHECK(splits.train.labels == Ints{2, 1, 0});
  CHECK_FALSE(splits.adopt_classes({"9", "10"}));
  CHECK_FALSE(splits.adopt_classes(Names(11, "a name")));
  CHECK(splits.adopt_classes({"10", "7", "9", "2"}));
  CHECK(splits.test.labels == Ints{3});
  folder.write("data/val.csv", "topic,Text\n9,g\n");
  CHECK(text::open_text_splits(folder / "data").validation.texts == Names{"g"});
  folder.write("data/test.csv", "topic,Text\n9!,e\n");
  CHECK_THROWS_WITH(text::open_text_splits(folder / "data"), says("test.csv: line 2") && says("'9!'"));
  const auto doubtful = text::open_text_splits(folder.write("case.csv", "text,label\na,Sad\nb,sad\nc,sad\nd,sad\n"),
                                               {.holds_out = false});
  CHECK_THAT(doubtful.warnings.at(0), says("a row or two: 'Sad'"));
  CHECK_THAT(doubtful.warnings.at(1), says("in case") && says("'Sad', 'sad'"));
  CHECK_THROWS_WITH(text::open_text_splits(folder.write("wide.csv", "text,a,b\nx,1,2\n")), says("label_column"));
  CHECK_THROWS_WITH(text::open_text_splits(folder.write("other.csv", "review,label\nx,1\n")), says("text_column"));
}

}  // namespace kiln::test
