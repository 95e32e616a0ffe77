#include <catch2/catch_get_random_seed.hpp>
#include <fstream>

#include "kiln/data/table_splits.hpp"
#include "kiln/graph/file.hpp"
#include "kiln/io/idx.hpp"
#include "kiln/io/image.hpp"
#include "kiln/io/torch_file.hpp"
#include "kiln/text/chat_template.hpp"
#include "kiln/text/tokenizer.hpp"
#include "support.hpp"

// Damages valid files at random. A parser must return or throw `Error`; `./run sanitize` sees the rest.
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

/// Mostly keeps the length, since a zip archive whose records have moved is refused at once.
std::string damaged_pickle(std::string bytes, Generator& dice) {
  constexpr std::string_view instructions = "().012GJKMNQRXabehqstu]}\x81\x85\x86\x87\x88\x8A\x94\x7F\xFF";
  const auto place = [&] { return static_cast<std::size_t>(dice.below(std::ssize(bytes))); };
  for (std::int64_t edits = 1 + dice.below(3); edits > 0; --edits) {
    const std::size_t at = place();
    const std::size_t small_integer = std::min(bytes.find('K', at), bytes.size() - 2) + 1;
    switch (dice.below(8)) {
      case 0: bytes.erase(at, static_cast<std::size_t>(dice.below(8))); break;
      case 1: bytes.insert(at, bytes.substr(place(), 12)); break;
      case 2: bytes.replace(at, 4, "\xFF\xFF\xFF\x7F"); break;
      case 3: bytes[at] = static_cast<char>(dice.bits()); break;
      case 4: bytes[at] = instructions[dice.bits() % instructions.size()]; break;
      default: bytes[small_integer] = static_cast<char>(dice.below(6));
    }
  }
  return bytes;
}

void fuzz(const std::string& valid, const auto& parse, int rounds = 3000, decltype(&damaged) damage = damaged) {
  parse(valid);
  const char* asked = std::getenv("KILN_FUZZ_ROUNDS");
  Generator dice(Catch::getSeed());
  int refused = 0;
  for (int round = asked != nullptr ? std::stoi(asked) : rounds; round > 0; --round) {
    const std::string bytes = damage(valid, dice);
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

TEST_CASE("no damage to a file of torch.save makes its reader crash", "[fuzz]") {
  const Scratch folder;
  const std::string name = GENERATE("tensors.pt", "tensors_legacy.pt", "under_model.pt", "no_checksums.pt");
  const auto read = [&](const std::string& bytes) {
    std::ofstream(folder / "model.pt", std::ios::binary) << bytes;
    io::is_torch_file(folder / "model.pt");
    io::open_torch_file(folder / "model.pt").read();
  };
  fuzz(io::read_file(test_file("torch/" + name)), read, 500, damaged_pickle);
}

TEST_CASE("no damage to a picture makes its decoder crash", "[fuzz]") {
  const std::string name = GENERATE("colour.bmp", "palette.bmp", "palette.png", "exif6.png", "rotated_progressive.jpg",
                                    "turned.webp", "planes.tif", "palette.tif");
  fuzz(io::read_file(test_file(name)), io::decode_image, 300);
}

TEST_CASE("no damage to a tokenizer makes it crash", "[fuzz]") {
  const auto use = [](const std::string& bytes) {
    const text::Tokenizer tokenizer = text::Tokenizer::from_json(bytes);
    tokenizer.decode(
        tokenizer.encode_pair({"the cat's 12 é\xF0\x9F\x99\x82 [SEP]\n", "Z ½"}, {.with_offsets = true}).ids);
  };
  fuzz(io::read_file(
           test_file(GENERATE("models/gpt2/tokenizer.json", "models/bert/tokenizer.json", "models/t5/tokenizer.json"))),
       use, 1000);
}

TEST_CASE("no damage to a chat template makes it crash", "[fuzz]") {
  const std::string valid = R"({%- set ns = namespace(n=0) %}{% macro tag(x) %}<{{ x | upper }}>{% endmacro %}
    {%- for m in messages[0:] if m.role != 'tool' %}{% set ns.n = ns.n + loop.index0 * 2 // 1 % 7 %}
    {{ tag(m['role']) ~ m.content.split(' ')[-1][::-1] | trim }}{{ m | tojson if loop.last else '=' * 3 }}
    {%- endfor %}{% if ns.n > 1 and tools is not defined %}{{ range(4) | join(',') }}{% endif %})";
  fuzz(valid,
       [](const std::string& bytes) { text::ChatTemplate(bytes).render({{"user", "a b"}, {"assistant", "c"}}); });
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
