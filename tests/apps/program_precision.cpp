#include "program.hpp"

namespace kiln::test {

TEST_CASE("--precision changes a transformer's logits a little on each backend", "[program]") {
  const Program kiln;
  const std::string model = test_file("models/") + GENERATE("gpt2", "llama", "bert", "vit");
  const StateDict reference = io::read_safetensors(model + "/reference.safetensors").tensors;
  io::write_npy(kiln / "x.npy", reference.at("input"));
  kiln.succeeds(fmt::format("quantize --weights '{}' --out small", model));
  for (const std::string backend : {KILN_BACKEND_NAMES}) {
    const auto logits = [&](const std::string& flags) {
      kiln.succeeds(fmt::format("predict x.npy --out y.npy --backend {} {}", backend, flags));
      return io::read_npy(kiln / "y.npy");
    };
    for (const std::string precision : {"bf16", "f16", "int8"}) {
      CAPTURE(model, backend, precision);
      const TensorData found = logits(fmt::format("--weights '{}' --precision {}", model, precision));
      CHECK(error_of(found, reference.at("logits")) < 0.1);
      // Whether bf16 rounds depends on the processor, which the backends' own tests ask.
      if (precision != "bf16") CHECK(error_of(found, reference.at("logits")) > (precision == "f16" ? 1e-5 : 1e-4));
      if (precision != "int8") continue;
      CHECK(logits("--weights small") == found);
    }
  }
}

TEST_CASE("a run in f16 scales its loss, and resumes bit for bit", "[program]") {
  const Program kiln;
  const std::string train = "train --model mlp --data data --batch-size 20 --schedule constant ";
  kiln.succeeds(train + "--precision f16 --epochs 4 --out whole");
  kiln.succeeds(train + "--precision f16 --epochs 2 --out halves");
  kiln.refuses(train + "--epochs 4 --out halves --resume", 1, "--precision");
  kiln.succeeds(train + "--precision f16 --epochs 4 --out halves --resume");
  const StateDict whole = io::read_safetensors(kiln / "whole/checkpoint.safetensors").tensors;
  CHECK(whole.at("optimizer/kiln.loss_scaler").to_vector<double>()[0] > 1);
  CHECK(io::read_safetensors(kiln / "halves/checkpoint.safetensors").tensors == whole);
}

TEST_CASE("int8 is refused where it cannot work", "[program]") {
  const Program kiln;
  kiln.refuses("train --data data --precision int8", 2, "for inference");
  kiln.refuses("bench --precision int8", 2, "for inference");
  kiln.refuses("bench --precision int4", 2, "bf16");
  kiln.refuses(fmt::format("run '{}' --out y.safetensors --precision int8", test_file("graph_v1.json")), 2, "graph");
  kiln.refuses(fmt::format("quantize --weights '{}' --out data", test_file("models/gpt2")), 1, "exists");
}

}  // namespace kiln::test
