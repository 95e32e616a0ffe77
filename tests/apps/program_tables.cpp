#include "kiln/io/image.hpp"
#include "program.hpp"

namespace kiln::test {
namespace {

void write_houses(const Program& kiln) {
  std::string rows = "size,area,price,class\n";
  for (int i = 0; i < 200; ++i)
    rows += fmt::format("{},{},{},{}\n", 40.5 + i % 50, i % 3 == 0 ? "town" : "country",
                        1000 * (40.5 + i % 50) + (i % 3 == 0 ? 30'000 : 0), i % 50 < 25 ? "flat" : "house");
  io::write_file(kiln / "houses.csv", rows);
}

}  // namespace

TEST_CASE("a table trains with no flags, and eval scores the tenth that was held out", "[program]") {
  const Program kiln;
  write_houses(kiln);
  const Finished trained = kiln.succeeds("train --data houses.csv --seed 7 --out run --json");
  CHECK(trained.json().at("test_accuracy").real() > 0.9);
  CHECK_THAT(trained.out, says("'class' is predicted") && says("rows/s"));
  const std::string eval = "eval --json --weights run/model.safetensors --data houses.csv";
  CHECK(kiln.succeeds(eval).json().at("test_loss").real() == Approx(trained.json().at("test_loss").real()));
  CHECK(kiln.succeeds(eval + " --split all").json().at("samples").integer() == 200);
  CHECK(kiln.succeeds("train --data houses.csv --seed 7 --init run/model.safetensors --lr 0 --steps 1 --json")
            .json()
            .at("test_loss") == trained.json().at("test_loss"));
  kiln.refuses("train --data houses.csv --monitor rmse", 2, "no score for classification");
}

TEST_CASE("a regression predicts in its target's units, also as a graph", "[program]") {
  const Program kiln;
  write_houses(kiln);
  const Json trained = kiln.succeeds(
                               "train --data houses.csv --task regression --label-column price --ignore-column class "
                               "--epochs 40 --restore-best --out run --json")
                           .json();
  CHECK(trained.at("test_r2").real() > 0.99);
  io::write_file(kiln / "new.csv", "area,size\ntown,65\n");
  kiln.succeeds("predict --weights run/model.safetensors --out price.npy new.csv");
  CHECK(io::read_npy(kiln / "price.npy").to_vector<float>().at(0) == Approx(95'000).epsilon(0.02));

  kiln.succeeds("export --weights run/model.safetensors --out graph.json");
  io::write_safetensors(kiln / "in.safetensors", {{{"input", TensorData::from<float>({0, 0, 1}, {1, 1, 1, 3})}}});
  kiln.succeeds("run graph.json --inputs run/model.safetensors --inputs in.safetensors --out out.safetensors");
  CHECK(io::read_safetensors(kiln / "out.safetensors").tensors.at("logits").to_vector<float>().at(0) ==
        Approx(95'000).epsilon(0.03));
  kiln.refuses("eval --weights run/model.safetensors --data data", 1, "predicts a number");
}

TEST_CASE("weights of Kiln 0.1 read a table as they did", "[program]") {
  const Program kiln;
  std::filesystem::copy(test_file("table_v1"), kiln / "old");
  kiln.succeeds("predict --weights old/model.safetensors --out logits.npy old/table.csv");
  CHECK(error_of(io::read_npy(kiln / "logits.npy"), io::read_npy(kiln / "old/logits.npy")) < 1e-6);
  kiln.succeeds("train --init old/model.safetensors --data old/table.csv --lr 0 --steps 1 --out run");
  kiln.succeeds("predict --weights run/model.safetensors --out logits.npy old/table.csv");
  CHECK(error_of(io::read_npy(kiln / "logits.npy"), io::read_npy(kiln / "old/logits.npy")) < 1e-6);
}

TEST_CASE("weights and a stopped run from before classes were those of the data go on as they were", "[program]") {
  const Program kiln;
  std::filesystem::copy(test_file("table_v2"), kiln / "old");
  kiln.succeeds("predict --weights old/model.safetensors --out logits.npy old/new.csv");
  CHECK(error_of(io::read_npy(kiln / "logits.npy"), io::read_npy(kiln / "old/logits.npy")) < 1e-6);
  const std::string flags = "train --data old/table.csv --epochs 2 --schedule constant --out old --resume --json";
  if (Base::name != "cpu") return kiln.refuses(flags, 1, "--backend was \"cpu\"");
  // This is what the release that wrote the files gives.
  CHECK(kiln.succeeds(flags).json().at("test_loss").real() == Approx(1.0028964).epsilon(1e-4));
}

TEST_CASE("with several possible targets, train lists them and shows a command that works", "[program]") {
  const Program kiln;
  std::string rows = "sex,age,it's gone\n";
  for (int i = 0; i < 40; ++i)
    rows += fmt::format("{},{}.5,{}\n", i % 2 == 0 ? "f" : "m", i, i % 3 == 0 ? "yes" : "no");
  io::write_file(kiln / "my churn.csv", rows);
  const Finished stopped = kiln.shell("'" KILN_PROGRAM "' train --data 'my churn.csv' --steps 1");
  CHECK(stopped.exit_code == 1);
  CHECK_THAT(stopped.errors, says("'sex', 'it's gone'"));
  const std::string command = stopped.errors.substr(stopped.errors.find("example:\n") + 9);
  CHECK_THAT(kiln.shell(command + "true").out, says("'it's gone' is predicted"));
}

TEST_CASE("--init keeps the preprocessing and the numbers of the classes, and one class is refused", "[program]") {
  const Program kiln;
  for (const std::string file : {"all/a/1", "all/b/1", "all/c/1", "all/c/2", "some/c/1", "some/c/2"})
    io::write_image(kiln / (file + ".png"), TensorData::full({1, 9, 7}, 99, DType::u8));
  kiln.refuses("train --data some", 1, "every sample has the class 'c'");
  kiln.succeeds("train --model mlp --size 4 --data all --steps 1 --out first");
  CHECK_THAT(kiln.succeeds("train --init first/model.safetensors --data some --steps 1").out,
             says("[1, 4, 4], of 3 classes") && says("mlp with"));
  CHECK(std::ranges::count(kiln.succeeds("predict --weights first/model.safetensors all").out, '\n') == 4);
}

TEST_CASE("the hint after Ctrl-C works as it is written", "[program]") {
  const Program kiln;
  const bool has_out = GENERATE(true, false);
  const std::string flags =
      std::string("train --model mlp --data data --epochs 100000") + (has_out ? " --out runs/mlp-1" : "");
  const auto interrupted = [&](const std::string& more) {
    return kiln.shell(
        "rm -f runs/mlp-1/metrics.jsonl; '" KILN_PROGRAM "' " + flags + more +
        " & while kill -0 $! && [ ! -f runs/mlp-1/metrics.jsonl ]; do sleep 0.01; done; kill $!; wait $!");
  };
  const std::string hint = has_out ? " --resume" : " --out runs/mlp-1 --resume";
  CHECK_THAT(interrupted("").out, says("add" + hint + " to go on"));
  CHECK_THAT(interrupted(hint).out, says("run the same command again") && !says("epoch 1/"));
}

}  // namespace kiln::test
