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
               "\uFEFF\"id\";\"Text\";\r\n1; a, b ;\r\n2;\"c\r\n\"\"d\"\"\";\r\n3; e ;\r\n;;",
               "Exported\n\nid,text\n1,\" a, b \"\n2,\"c\n\"\"d\"\"\"\n3, e ",
               "text\tid\n a, b \t1\n\"c\n\"\"d\"\"\"\t2\n e \t3\n\n", "sep=|\ntext\n a, b \n\"c\n\"\"d\"\"\"\n e ");
  CHECK(texts_in("a.csv", bytes) == Names{" a, b ", "c\n\"d\"", " e "});
}

TEST_CASE("an empty text in a single column is kept", "[texts]") {
  CHECK(texts_in("a.tsv", "text\na, b\n\"\"\n\nc\n") == Names{"a, b", "", "", "c"});
}

TEST_CASE("UTF-16 with a byte-order mark is converted", "[texts]") {
  const bool is_big_endian = GENERATE(false, true);
  CHECK(texts_in("a.txt", utf16_file(u"é窯\r\n🙂", is_big_endian)) == Names{"é窯", "🙂"});
  CHECK(texts_in("a.txt", utf16_file(u"", is_big_endian)).empty());
  for (const std::u16string_view damaged : {u"a\xD83D", u"\xD83Dx", u"\xDE42x"})
    CHECK_THROWS_WITH(texts_in("a.txt", utf16_file(damaged, is_big_endian)), says("not valid UTF-16"));
}

TEST_CASE("text is Unicode or Windows-1252, wherever its first accent stands", "[texts]") {
  const std::string prose =
      GENERATE(as<std::string>(), "", std::string(1 << 20, 'a'), "The potter and the kiln are in the shed of the ");
  CHECK(texts_in("a.txt", prose + "caf\xE9") == Names{prose + "café"});
  CHECK(texts_in("a.txt", prose + "café") == Names{prose + "café"});
  CHECK(texts_in("a.txt", prose + "\x80 and \xA3") == Names{prose + "€ and £"});
}

TEST_CASE("damaged UTF-8 and binary files are refused", "[texts]") {
  CHECK_THROWS_WITH(texts_in("a.txt", "éééééééééééé\r\ncaf\xE9\r\n"), says("a.txt: line 2 is not valid UTF-8"));
  CHECK_THROWS_WITH(texts_in("a.txt", std::string("PK\3\4\0\0\0\0\0\0 zipped", 17)), says("not a text file"));
}

TEST_CASE("a CSV file that could be misread is an error", "[texts]") {
  CHECK_THROWS_WITH(texts_in("a.csv", "id,body\n1,a\n"), says("no column 'text', but 'id', 'body'"));
  CHECK_THROWS_WITH(texts_in("a.csv", "id,text\n1,\"a\nb\"\n2,c,d\n"), says("line 4 has 3 fields"));
  CHECK_THROWS_WITH(texts_in("a.csv", "id,text\n1,\"a, b\" c\n"), says("line 2: text follows a closing quote"));
  CHECK_THROWS_WITH(texts_in("a.csv", "text\n\"a\n"), says("line 2: a quote is never closed"));
  CHECK_THROWS_WITH(texts_in("a.csv", ""), says("no rows"));
  CHECK_THROWS_WITH(texts_in("a.xlsx", ""), says(".txt, .jsonl, .csv or .tsv"));
}

TEST_CASE("a table without a header gives a column by its number", "[texts]") {
  CHECK(text::read_texts(Scratch().write("a.txt", "ham\tsee you\nspam\tpay now\n"), "2", false) ==
        Names{"see you", "pay now"});
}

}  // namespace kiln::test
