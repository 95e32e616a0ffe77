#include <catch2/catch_get_random_seed.hpp>

#include "kiln/data/csv.hpp"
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
  fuzz("Title\r\n;label;a;b\n0;\"x\ny\";1,5;2\n1;z;3;4\n", [](const std::string& bytes) { data::parse_csv(bytes, 2); });
  fuzz(io::read_file(test_file("graph_v1.json")),
       [](const std::string& bytes) { graph::graph_text(graph::parse_graph(bytes)); });
}

}  // namespace kiln::test
