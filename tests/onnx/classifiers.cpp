#include "written.hpp"
// This comes second, since the first frees the name CHECK for Catch2.
#include "apps/program.hpp"

namespace kiln::test {
namespace {

/// The probability that `predict` prints for each class, for a model whose logits are its input.
std::vector<double> printed_probabilities(const std::string& nodes, const Floats& logits) {
  const Program kiln;
  const std::string graph =
      fmt::format("g (float[?, {0}] x) => (float[?, {0}] y) <float step = {{0.004}}, uint8 zero = {{0}}> {{ {1} }}",
                  logits.size(), nodes);
  io::write_file(kiln / "m.onnx", parsed_model(graph).SerializeAsString());
  io::write_npy(kiln / "x.npy", TensorData::from(logits, {1, std::ssize(logits)}));
  const Json top = kiln.succeeds("predict --weights m.onnx x.npy --json").json().at("top");
  std::vector<double> probabilities(top.items().size());
  for (const Json& entry : top.items()) probabilities.at(entry.at("index").integer()) = entry.at("probability").real();
  return probabilities;
}

}  // namespace

TEST_CASE("predict puts no softmax on top of a model's own probabilities", "[onnx]") {
  const auto are = [](const std::vector<double>& expected) { return Catch::Matchers::Approx(expected).margin(1e-3); };
  for (const char* nodes : {"y = Identity(x)", "y = Softmax(x)", "y = LogSoftmax(x)", "p = Softmax(x) y = Log(p)",
                            "p = Softmax(x) h = Cast <to = 10> (p) y = Cast <to = 1> (h)",
                            "p = Softmax(x) q = QuantizeLinear(p, step, zero) y = DequantizeLinear(q, step, zero)"}) {
    CAPTURE(nodes);
    CHECK_THAT(printed_probabilities(nodes, {0, 4.595F}), are({0.01, 0.99}));
  }
  CHECK_THAT(printed_probabilities("y = Sigmoid(x)", {0, 4.595F}), are({0.5, 0.99}));
  CHECK_THAT(printed_probabilities("y = Sigmoid(x)", {-4.595F}), are({0.99, 0.01}));
}

TEST_CASE("a model that only computes with probabilities is no classifier to train", "[onnx]") {
  const onnx::File file =
      opened(parsed_model("g (float[?, 2] x) => (float[?, 2] y) { p = Softmax(x) q = Sigmoid(x) y = Mean(p, q) }"));
  CHECK(file.graph.ending() == onnx::Ending::other);
  CHECK_THROWS_WITH(file.as_classifier(), says("no logits"));
}

TEST_CASE("training leaves the input's normalization, masks and stored variances alone", "[onnx]") {
  const onnx::File file = opened(parsed_model(R"(g (float[?, 2] x) => (float[?, 2] y)
      <float[2] mean = {0.4, 0.5}, float[2] scale = {4, 5}, float[2, 2] w = {1, 2, 3, 4}, float[2] bias = {0.1, 0.2},
       float[2] mask = {0, 1}, float[2] variance = {2, 3}> {
    centred = Sub(x, mean)
    scaled = Mul(centred, scale)
    product = MatMul(scaled, w)
    sum = Add(product, bias)
    masked = Mul(sum, mask)
    deviation = Sqrt(variance)
    y = Div(masked, deviation)
  })"));
  CHECK(file.graph.fixed_parameters() == std::set<std::string>{"mean", "scale", "mask", "variance"});
}

}  // namespace kiln::test
