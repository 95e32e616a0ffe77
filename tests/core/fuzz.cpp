#include <catch2/catch_get_random_seed.hpp>
#include <fstream>

#include "kiln/data/table_splits.hpp"
#include "kiln/graph/file.hpp"
#include "kiln/io/idx.hpp"
#include "support.hpp"

// Damages valid files at random. A parser must return or throw `Error`; the sanitize preset sees the rest.
// KILN_FUZZ_ROUNDS and --rng-seed make a longer run.
namespace kiln::test {
namespace {

std::string damaged(std::string bytes, Generator& dice) {
  static const Names words{"-1",
                           "0",
                           "9223372036854775807",
                           "-9223372036854775808",
                           "2147483647",
                           "1e999",
                           "nan",
                           "null",
                           "[]",
                           "[[",
                           "\"",
                           ",",
                           ";",
                           "\n",
                           "\xFF\xFE",
                           "true"};
  for (std::int64_t edits = 1 + dice.below(3); edits > 0 && !bytes.empty(); --edits) {
    const auto at = static_cast<std::size_t>(dice.below(std::ssize(bytes)));
    const std::string& word = words[dice.below(std::ssize(words))];
    const std::size_t digit = bytes.find_first_of("0123456789", at);
    switch (dice.below(6)) {
      case 0: bytes[at] = static_cast<char>(dice.bits()); break;
      case 1: bytes.erase(at, static_cast<std::size_t>(dice.below(8))); break;
      case 2: bytes.insert(at, bytes.substr(static_cast<std::size_t>(dice.below(std::ssize(bytes))), 12)); break;
      case 3: bytes.replace(at, word.size(), word); break;
      default: bytes.replace(std::min(digit, bytes.size()), 1, word);
    }
  }
  return bytes;
}

void fuzz(const std::string& valid, const auto& parse) {
  parse(valid);
  const char* asked = std::getenv("KILN_FUZZ_ROUNDS");
  Generator dice(Catch::getSeed());
  int refused = 0;
  for (int round = asked != nullptr ? std::stoi(asked) : 3000; round > 0; --round) {
    const std::string bytes = damaged(valid, dice);
    INFO(bytes);
    try {
      parse(bytes);
    } catch (const Error&) {
      ++refused;
    }
  }
  CHECK(refused > 0);
}

}  // namespace

TEST_CASE("no damage to a file makes its parser crash", "[fuzz]") {
  using namespace std::string_literals;
  fuzz("\0\0\x0B\2\0\0\0\2\0\0\0\1\1\2\3\4"s, io::decode_idx);
  fuzz(io::read_file(test_file("v2_big_endian_fortran.npy")),
       [](const std::string& bytes) { io::read_npy(io::MemorySource(bytes)); });
  fuzz(io::read_file(test_file("optimizer_v1.safetensors")),
       [](const std::string& bytes) { io::read_safetensors(io::MemorySource(bytes)); });
  fuzz(io::read_file(test_file("graph_v1.json")),
       [](const std::string& bytes) { graph::graph_text(graph::parse_graph(bytes)); });
}

TEST_CASE("no damage to a table makes its reader crash", "[fuzz]") {
  const Scratch folder;
  const std::string valid = GENERATE(
      "Title\r\n\r\n;label;a;b;day\n0;\"x\ny\";1,5;2 kg;13/1/2021\n1;z;3;4 kg;2/1/2021 14:30\n2;z;;5 "
      "kg;\nTotal;;4,5;;\n",
      "1.5\t\"a\t$1,200\toak\n2\t12\"\t(3)\tash\n\t\t\t\n2.5\tb\t7%\toak\n3\tc\t1\tash\n\nSource\n",
      "@relation r\n@attribute a real\n@data\n1.5 2.5 0\n2.5 ? 1\n0.5 1e3 0\n1.5 2.5 1\n");
  const data::TableOptions quiet{.on_warning = [](const std::string&) {}};
  data::TableOptions trained = quiet;
  trained.encoding = data::open_table_splits(folder.write("valid.csv", valid), {.table = quiet}).encoding;
  fuzz(valid, [&](const std::string& bytes) {
    // Not through `write_file`, which waits for the disk.
    std::ofstream(folder / "table.csv", std::ios::binary) << bytes;
    data::TableOptions learnt = quiet;
    const data::TableSplits splits = data::open_table_splits(folder / "table.csv", {.table = quiet});
    learnt.encoding = splits.encoding;
    splits.train->encode(learnt);
  });
  fuzz(valid, [&](const std::string& bytes) {
    data::TableRows::of(data::parse_table(bytes, "table.csv", trained), *trained.encoding).encode(trained);
  });
}

}  // namespace kiln::test
