#include "program.hpp"

namespace kiln::test {
namespace {

/// Runs tests/files/pt2/NAME.pt2 with and without gradients.
void check_against_pytorch(const std::string& name, const std::string& backend) {
  const Program kiln;
  const std::string stem = test_file("pt2/" + name);
  const StateDict recorded = io::read_safetensors(stem + ".safetensors").tensors;
  for (const std::string_view flag : {"", "--backward"}) {
    kiln.succeeds(fmt::format("run '{0}.pt2' --inputs '{0}.safetensors' --out out.safetensors --backend {1} {2}", stem,
                              backend, flag));
    const StateDict found = io::read_safetensors(kiln / "out.safetensors").tensors;
    for (const auto& [key, expected] : recorded) {
      if (!key.starts_with("expected.") || (flag.empty() && key.ends_with(".grad"))) continue;
      CAPTURE(name, backend, flag, key);
      const TensorData& got = found.at(key.substr(key.find('.') + 1));
      REQUIRE(to_string(got.meta()) == to_string(expected.meta()));
      CHECK((is_float(expected.dtype()) ? error_of(got, expected) < 2e-5 : got == expected));
    }
  }
}

}  // namespace

TEST_CASE("operators, writes into views and loops give PyTorch's values and gradients, on each backend", "[program]") {
  for (const std::string backend : {KILN_BACKEND_NAMES}) {
    for (const std::string name : {"operators", "writes", "corners", "loops"}) check_against_pytorch(name, backend);
  }
}

TEST_CASE("LibTorch runs the operators that Kiln lacks, and other backends list them", "[program]") {
  for (const std::string backend : {KILN_BACKEND_NAMES}) {
    if (backend == "libtorch") {
      check_against_pytorch("bessel", backend);
    } else {
      Program().refuses(fmt::format("run '{}' --out y --backend {}", test_file("pt2/bessel.pt2"), backend), 1,
                        "aten.frexp.Tensor, aten.i0, aten.i0.default, aten.linalg_eigvals.default");
    }
  }
}

TEST_CASE("a program is trained, scored, and exported again", "[program]") {
  const Program kiln;
  const std::string file = test_file("pt2/classifier.pt2");
  CHECK_THAT(kiln.succeeds(fmt::format("inspect '{}'", file)).out, says("aten.batch_norm") && says("FLOPs: 6,192"));
  const Json trained =
      kiln.succeeds(fmt::format("train --init '{}' --data data --epochs 2 --out run --json", file)).json();
  CHECK(io::read_safetensors(kiln / "run/model.safetensors").tensors.contains("second.weight"));
  CHECK(kiln.succeeds("eval --weights run --data data --json").json().at("test_loss").real() ==
        Approx(trained.at("test_loss").real()));
  kiln.succeeds("predict --weights run data/test_images.npy --out expected.npy");
  kiln.succeeds("export --weights run --out again.pt2");
  kiln.succeeds("export --weights run --out again.onnx");
  for (const std::string_view model : {"run/model.pt2", "again.pt2", "again.onnx"}) {
    kiln.succeeds(fmt::format("predict --weights {} data/test_images.npy --out found.npy", model));
    CHECK(error_of(io::read_npy(kiln / "found.npy"), io::read_npy(kiln / "expected.npy")) < 1e-5);
  }
  kiln.refuses(fmt::format("run '{}' --out y", test_file("pt2/script.pt")), 1, "torch.export.save");
}

}  // namespace kiln::test
