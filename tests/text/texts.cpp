#include "kiln/text.hpp"
#include "support.hpp"

namespace kiln::test {
namespace {

Names texts_in(const std::string& name, std::string_view bytes, const std::string& column = "text") {
  return text::read_texts(Scratch().write(name, bytes), column);
}

std::string utf16_file(std::u16string_view content, bool is_big_endian) {
  std::string bytes;
  for (const char16_t unit : u'\uFEFF' + std::u16string(content)) {
    bytes += static_cast<char>(is_big_endian ? unit >> 8U : unit);
    bytes += static_cast<char>(is_big_endian ? unit : unit >> 8U);
  }
  return bytes;
}

}  // namespace

TEST_CASE("each line of a .txt is a text", "[texts]") {
  const std::string bytes = GENERATE(" a \n\nb", " a \r\n\r\nb\r\n\r\n", "\uFEFF a \r\rb\r");
  CHECK(texts_in("a.TXT", bytes) == Names{" a ", "", "b"});
}

TEST_CASE("a .jsonl gives one field of each line", "[texts]") {
  CHECK(texts_in("a.jsonl", "{\"text\": \"a\\r\\n\"}\r\n\r\n{\"id\": 1, \"text\": \"\"}") == Names{"a\r\n", ""});
  CHECK_THROWS_WITH(texts_in("a.jsonl", R"({"id": 1, "body": ""})"),
                    says("line 1: there is no field 'text'; it has 'id', 'body'"));
  CHECK_THROWS_WITH(texts_in("a.jsonl", "\n{\"text\": 1}"), says("line 2: text: expected a string"));
}

TEST_CASE("CSV texts read the same however the file was saved", "[texts]") {
  const std::string bytes =
      GENERATE("id,text\n1,\" a, b \"\n2,\"c\n\"\"d\"\"\"\n3, e \n",
               "\uFEFF\"id\";\"Text\";\r\n1; a, b ;\r\n;;\r\n2;\"c\r\n\"\"d\"\"\";\r\n3; e ;",
               "text\tid\n a, b \t1\n\"c\n\"\"d\"\"\"\t2\n e \t3\n\n", "sep=|\ntext\n a, b \n\"c\n\"\"d\"\"\"\n e ");
  CHECK(texts_in("a.csv", bytes) == Names{" a, b ", "c\n\"d\"", " e "});
}

TEST_CASE("a quoted empty text in a single column is kept", "[texts]") {
  CHECK(texts_in("a.tsv", "text\na, b\n\"\"\n\nc\n") == Names{"a, b", "", "c"});
}

TEST_CASE("UTF-16 with a byte-order mark is converted", "[texts]") {
  const bool is_big_endian = GENERATE(false, true);
  CHECK(texts_in("a.txt", utf16_file(u"é窯\r\n🙂", is_big_endian)) == Names{"é窯", "🙂"});
  CHECK(texts_in("a.txt", utf16_file(u"", is_big_endian)).empty());
  for (const std::u16string_view damaged : {u"a\xD83D", u"\xD83Dx", u"\xDE42x"})
    CHECK_THROWS_WITH(texts_in("a.txt", utf16_file(damaged, is_big_endian)), says("UTF-16 text is damaged"));
}

TEST_CASE("other encodings are not guessed", "[texts]") {
  CHECK_THROWS_WITH(texts_in("a.txt", "a\r\ncaf\xE9\r\n"), says("a.txt: line 2") && says("save the file as UTF-8"));
  CHECK_THROWS_WITH(texts_in("a.txt", utf16_file(u"ab", false).substr(2)), says("save the file as UTF-8"));
}

TEST_CASE("a CSV file that could be misread is an error", "[texts]") {
  CHECK_THROWS_WITH(texts_in("a.csv", "id,body\n1,a\n"), says("no column 'text'; it has 'id', 'body'"));
  CHECK_THROWS_WITH(texts_in("a.csv", "text,text\na,b\n"), says("2 columns"));
  CHECK_THROWS_WITH(texts_in("a.csv", "id,text\n1,\"a\nb\"\n2,c,d\n"), says("line 4 has 3 fields"));
  CHECK_THROWS_WITH(texts_in("a.csv", "text\n\"a\" b\n"), says("line 2: text follows a closing quote"));
  CHECK_THROWS_WITH(texts_in("a.csv", "text\n\"a\n"), says("line 2: a quote is never closed"));
  CHECK_THROWS_WITH(texts_in("a.csv", ""), says("header row"));
  CHECK_THROWS_WITH(texts_in("a.xlsx", ""), says(".txt, .jsonl, .csv or .tsv"));
}

TEST_CASE("a text table has a field for each heading", "[texts]") {
  const text::TextTable table = text::read_text_table(Scratch().write("a.csv", "text; label;\na;;\nb;x\n"));
  CHECK(table.headings == Names{"text", "label"});
  CHECK(table.rows == std::vector<Names>{{"a", ""}, {"b", "x"}});
}

}  // namespace kiln::test
