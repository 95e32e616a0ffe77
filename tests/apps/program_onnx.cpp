#include "program.hpp"

namespace kiln::test {

TEST_CASE("each ONNX operator gives what ONNX Runtime does, on each backend", "[program]") {
  const Program kiln;
  const io::StoredTensors expected = io::open_safetensors(test_file("onnx/operators.safetensors"));
  for (const std::string backend : {KILN_BACKEND_NAMES}) {
    kiln.succeeds(
        fmt::format("run '{}' --out out.safetensors --backend {}", test_file("onnx/operators.onnx"), backend));
    const StateDict found = io::read_safetensors(kiln / "out.safetensors").tensors;
    for (const auto& [name, tensor] : expected.tensors) {
      CAPTURE(backend, name);
      REQUIRE(to_string(found.at(name).meta()) == to_string(tensor.meta));
      CHECK((is_float(tensor.meta.dtype) ? error_of(found.at(name), tensor.read()) < 2e-5
                                         : found.at(name) == tensor.read()));
    }
  }
}

TEST_CASE("exported transformers give transformers' logits", "[program]") {
  const Program kiln;
  const std::string folder = test_file("models/" + std::string(GENERATE("gpt2", "llama", "bert", "vit")));
  const StateDict reference = io::read_safetensors(folder + "/reference.safetensors").tensors;
  io::write_npy(kiln / "x.npy", reference.at("input"));
  kiln.succeeds(fmt::format("export --weights '{}' --out model.onnx", folder));
  kiln.succeeds("predict --weights model.onnx x.npy --out y.npy");
  CHECK(error_of(io::read_npy(kiln / "y.npy"), reference.at("logits")) < 1e-5);
}

TEST_CASE("an ONNX classifier is inspected, timed, fine-tuned for other classes and written again", "[program]") {
  const Program kiln;
  const double loss = kiln.succeeds("train --data data --steps 2 --out first --json").json().at("test_loss").real();
  kiln.succeeds("export --weights first --shape 2,1,8,8 --out cnn.onnx");
  CHECK(kiln.succeeds("eval --weights cnn.onnx --data data --json").json().at("test_loss").real() ==
        Approx(loss).epsilon(1e-4));
  CHECK_THAT(kiln.succeeds("inspect cnn.onnx").out, says("input: FLOAT [batch, 1, 8, 8]") &&
                                                        says("BatchNormalization") && says("fc2.bias") &&
                                                        says("in convs and matrix products, for input [1, 1, 8, 8]"));
  io::write_safetensors(kiln / "in.safetensors", {{{"input", io::read_npy(kiln / "data/test_images.npy")}}});
  CHECK(kiln.succeeds("bench --weights cnn.onnx --inputs in.safetensors --mode infer --seconds 0 --json")
            .json()
            .at("step_ms")
            .real() > 0);

  for (const std::string split : {"train", "test"})
    io::write_npy(kiln / ("data/" + split + "_labels.npy"), remainder(arange<Base>(37), 5).data());
  const Json trained = kiln.succeeds("train --init cnn.onnx --data data --epochs 60 --lr 0.01 --out run --json").json();
  CHECK(trained.at("test_accuracy").real() > 0.6);
  for (const std::string weights : {"run/model.onnx", "run"})
    CHECK(kiln.succeeds("eval --data data --json --weights " + weights).json().at("test_loss").real() ==
          Approx(trained.at("test_loss").real()).margin(1e-5));
  CHECK(io::read_safetensors(kiln / "run/model.safetensors").tensors.at("bn1.running_var") ==
        io::read_safetensors(kiln / "first/model.safetensors").tensors.at("bn1.running_var"));
}

}  // namespace kiln::test
