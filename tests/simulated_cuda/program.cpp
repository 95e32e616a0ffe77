// The program's commands give on a GPU what they give on a CPU.

#include "apps/program.hpp"

namespace kiln::test {
namespace {

const std::string with_gpus = "env LD_PRELOAD='" KILN_SIMULATED_CUDA "'";

std::string tiny(const std::string& name) { return fmt::format(" '{}' ", test_file("models/" + name)); }

Finished on_gpu(const Program& kiln, const std::string& arguments) {
  return kiln.succeeds(arguments + " --device cuda:1", with_gpus);
}

void check_same_loss(const Program& kiln, const std::string& arguments, double tolerance = 1e-4) {
  CAPTURE(arguments);
  const auto loss_of = [](const Finished& run) { return run.json().at("test_loss").real(); };
  CHECK(loss_of(on_gpu(kiln, arguments + " --json")) ==
        Approx(loss_of(kiln.succeeds(arguments + " --json"))).epsilon(tolerance));
}

void check_same_array(const Program& kiln, const std::string& arguments) {
  CAPTURE(arguments);
  kiln.succeeds(arguments + " --out expected.npy");
  on_gpu(kiln, arguments + " --out found.npy");
  CHECK(error_of(io::read_npy(kiln / "found.npy"), io::read_npy(kiln / "expected.npy")) < 1e-4);
}

}  // namespace

TEST_CASE("a classifier of pictures is trained, resumed, scored and timed on a GPU", "[cuda]") {
  const Program kiln;
  const std::string train = "train --data data --model cnn --batch-size 8 --optimizer sgd --lr 0.001 ";
  check_same_loss(kiln, train + "--epochs 2");
  check_same_loss(kiln, train + "--epochs 2 --precision bf16", 0.02);
  check_same_loss(kiln, train + "--epochs 2 --precision f16", 0.02);
  on_gpu(kiln, train + "--epochs 1 --out run");
  on_gpu(kiln, train + "--epochs 2 --out run --resume");
  check_same_loss(kiln, "eval --weights run --data data");
  check_same_array(kiln, "predict --weights run data/test_images.npy");
  kiln.succeeds("export --weights run --out cnn.onnx");
  check_same_array(kiln, "predict --weights cnn.onnx data/test_images.npy");
  check_same_loss(kiln, "train --init cnn.onnx --data data --steps 2 --optimizer sgd --lr 0.001");
  CHECK(on_gpu(kiln, "bench --model cnn --seconds 0 --json").json().at("step_ms").real() > 0);
}

TEST_CASE("language models are trained, and write, on a GPU", "[cuda]") {
  const Program kiln;
  std::string rhyme;
  for (int i = 0; i < 30; ++i) rhyme += "The pot is in the kiln, and the kiln is hot.\n";
  io::write_file(kiln / "rhyme.txt", rhyme);
  const std::string train = "train --data rhyme.txt --context 16 --steps 3 --batch-size 4 ";
  check_same_loss(kiln, train + "--model gpt --layers 1 --width 32 --heads 2");
  check_same_loss(kiln, train + "--model lstm");
  check_same_loss(kiln, train + "--lora 2 --init" + tiny("llama"));
  for (const std::string model : {"gpt2", "llama", "mistral", "t5", "bart"}) {
    const std::string generate =
        "generate --prompt 'In the kiln' --max-tokens 6 --temperature 0 --weights" + tiny(model);
    CHECK(on_gpu(kiln, generate).out == kiln.succeeds(generate).out);
  }
}

TEST_CASE("encoders read texts of several lengths on a GPU", "[cuda]") {
  const Program kiln;
  io::write_file(kiln / "texts.txt", "the kiln\nthe pot is in the hot kiln\n");
  for (const std::string model : {"bert", "roberta", "modernbert", "mpnet"})
    check_same_array(kiln, "embed texts.txt --weights" + tiny(model));
  check_same_array(kiln, "predict texts.txt --weights" + tiny("bert"));
}

TEST_CASE("exported programs run on a GPU", "[cuda]") {
  const Program kiln;
  const std::string pt2 = test_file("pt2/operators");
  for (const std::string& run : {fmt::format("run '{0}.pt2' --inputs '{0}.safetensors' --backward", pt2),
                                 fmt::format("run '{}'", test_file("onnx/operators.onnx"))}) {
    kiln.succeeds(run + " --out expected.safetensors");
    on_gpu(kiln, run + " --out found.safetensors");
    const StateDict found = io::read_safetensors(kiln / "found.safetensors").tensors;
    for (const auto& [name, expected] : io::read_safetensors(kiln / "expected.safetensors").tensors) {
      CAPTURE(run, name);
      CHECK((is_float(expected.dtype()) ? error_of(found.at(name), expected) < 2e-5 : found.at(name) == expected));
    }
  }
}

TEST_CASE("two ranks on two GPUs share their batch norms, and train as one CPU does", "[.mpi]") {
  const Program kiln;
  const std::string train = "train --data data --model cnn --steps 2 --batch-size 7 --optimizer sgd --lr 0.01 --json";
  CHECK(kiln.succeeds(train + " --device cuda", two_ranks() + " " + with_gpus).json().at("test_loss").real() ==
        Approx(kiln.succeeds(train).json().at("test_loss").real()).epsilon(1e-4));
}

}  // namespace kiln::test
