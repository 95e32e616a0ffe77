// The program loses nothing of a user's, and reports no score that it has chosen its weights by.

#include "program.hpp"

namespace kiln::test {
namespace {

constexpr std::string_view tiny_gpt = "train --model gpt --layers 1 --width 8 --heads 1 --steps 2 ";

}  // namespace

TEST_CASE("train replaces no file that is not of its run", "[program]") {
  const Program kiln;
  const std::string name = GENERATE("config.json", "report.html", "best.safetensors", "events.out.tfevents.kiln");
  io::write_file(kiln / ("mine/" + name), "mine");
  kiln.refuses(fmt::format("{} --out mine", tiny_gpt), 1, name);
  CHECK(io::read_file(kiln / ("mine/" + name)) == "mine");
}

TEST_CASE("train leaves other files in its folder, and a failed run leaves nothing in the way", "[program]") {
  const Program kiln;
  io::write_file(kiln / "run/.lock", "mine");
  kiln.refuses(fmt::format("{} --lr 1e30 --schedule constant --out run", tiny_gpt), 1, "lower learning rate");
  kiln.succeeds("train --model lstm --context 8 --batch-size 256 --steps 1 --out run");
  CHECK(io::read_file(kiln / "run/.lock") == "mine");
}

TEST_CASE("an output is never one of the model's files", "[program]") {
  const Program kiln;
  std::filesystem::copy(test_file("models/bert"), kiln / "bert");
  io::write_file(kiln / "bert/chat_template.jinja", "");
  io::write_file(kiln / "texts.txt", "good\n");
  for (const char* file : {"tokenizer.json", "model.safetensors", "chat_template.jinja"})
    kiln.refuses(fmt::format("embed --weights bert texts.txt --out bert/{}", file), 2, "would be lost");
}

TEST_CASE("the best epoch is chosen on data that is held out of training, and not on the test split", "[program]") {
  const Program kiln;
  std::string table = "text,label\n";
  for (int i = 0; i < 40; ++i) table += i % 2 == 0 ? "good,a\n" : "bad,b\n";
  io::write_file(kiln / "texts.csv", table);
  using Case = std::pair<std::string, std::string>;
  const auto [command, data] = GENERATE(
      Case{"train --epochs 2 --restore-best", "--data data"}, Case{"train --epochs 2 --patience 1", "--data data"},
      Case{std::string(tiny_gpt) + "--restore-best", "--context 8"},
      Case{"train --restore-best --init " + test_file("models/bert"), "--data texts.csv"});
  const double loss = kiln.succeeds(fmt::format("{} {} --out run --json", command, data)).json().at("test_loss").real();
  CHECK_THAT(io::read_file(kiln / "run/metrics.jsonl"), says("val_loss") && !says("test_loss"));
  CHECK(kiln.succeeds("eval --weights run --json " + data).json().at("test_loss").real() == Approx(loss).epsilon(1e-4));
}

TEST_CASE("a run that had no validation data cannot restore its best epoch afterwards", "[program]") {
  const Program kiln;
  kiln.succeeds("train --data data --epochs 1 --out run");
  kiln.refuses("train --data data --epochs 2 --out run --resume --restore-best", 1, "validation data");
}

TEST_CASE("a step that cannot fit in memory is refused before it starts", "[program]") {
  const Program kiln;
  kiln.refuses("train --model resnet18 --size 16384 --out run", 1, "--batch-size");
  kiln.refuses("train --model gpt --layers 1024 --width 8 --heads 1 --batch-size 2000000000 --out run", 1, "GB");
}

}  // namespace kiln::test
