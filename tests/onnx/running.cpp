#include <future>

#include "written.hpp"

namespace kiln::test {

TEST_CASE("a loop runs until its count or its condition ends it, and reads outer values", "[onnx]") {
  const auto model =
      text_model(R"(g (float[1] x) => (float[?, 1] all) <int64 most = {5}, bool go = {1}, float[1] limit = {20}> {
    last, all = Loop(most, go, x) <body = b (int64 i, bool on, float[1] v) => (bool again, float[1] next, float[1] seen) {
      next = Mul(v, x)
      again = Less(next, limit)
      seen = Identity(next)
    }>
  })");
  CHECK(model.forward(vector_of({3})).to_vector() == Floats{9, 27});
  CHECK(model.forward(vector_of({1})).to_vector() == Floats{1, 1, 1, 1, 1});
}

TEST_CASE("Resize picks the cells that PyTorch and ONNX Runtime pick", "[onnx]") {
  const auto resized = [](const std::string& attributes, double scale, std::int64_t length) {
    const auto model = text_model(
        fmt::format(R"(g (float[?] x) => (float[?] y) <float[1] scale = {{{}}}> {{ y = Resize <{}> (x, , scale) }})",
                    scale, attributes));
    return model.forward<1>(Tensor<Base, 1>::from(arange<Base>(length).data().cast(DType::f32))).to_vector();
  };
  const std::string nearest = R"(coordinate_transformation_mode = "asymmetric", nearest_mode = "floor")";
  CHECK(resized(nearest, 0.2, 20) == Floats{0, 5, 10, 15});
  CHECK(resized(nearest, 0.6, 17) == Floats{0, 1, 3, 5, 6, 8, 10, 11, 13, 15});
  CHECK(resized(R"(mode = "linear", coordinate_transformation_mode = "align_corners")", 0.5, 5) == Floats{0, 4});
}

TEST_CASE("If takes one branch, and Scan goes along its axes", "[onnx]") {
  const auto model = text_model(R"(g (float[?] x) => (float[?] y) <float zero = {0}> {
    total, sums = Scan(zero, x) <num_scan_inputs = 1, scan_input_directions = [1],
                                 body = b (float s, float v) => (float next, float seen) { next = Add(s, v) seen = Identity(next) }>
    is_negative = Less(total, zero)
    y = If(is_negative) <then_branch = t () => (float[?] a) { a = Neg(sums) }, else_branch = e () => (float[?] b) { b = Identity(sums) }>
  })");
  CHECK(model.forward<1>(vector_of({1, 2, 4})).to_vector() == Floats{4, 6, 7});
  CHECK(model.forward<1>(vector_of({-5, 1})).to_vector() == Floats{-1, 4});
}

TEST_CASE("functions take attributes, and sequences hold tensors", "[onnx]") {
  const auto model = text_model(R"(g (float[4] x) => (float[4] y) <int64 two = {2}, int64 first = {0}> {
    halves = SplitToSequence(x, two)
    front = SequenceAt(halves, first)
    leaked = own.Leak <slope = 0.5> (front)
    rest = SequenceErase(halves, first)
    turned = SequenceInsert(rest, leaked)
    y = ConcatFromSequence <axis = 0> (turned)
  }
  <domain: "own", opset_import: ["": 18]> Leak <slope> (v) => (w) { w = LeakyRelu <alpha: float = @slope> (v) })");
  CHECK(model.forward<1>(vector_of({-2, 1, 3, -4})).to_vector() == Floats{3, -4, -1, 1});
}

TEST_CASE("old opsets keep their meaning", "[onnx]") {
  const auto x = Tensor<Base, 4>::from({1, 2}, {1, 1, 2, 1});
  const auto output = [&](const std::string& node, int opset) {
    return text_model("g (float[1, 1, 2, 1] x) => (float[] y) { y = " + node + " (x) }", opset)
        .forward<4>(x)
        .to_vector();
  };
  CHECK(output("Softmax", 13) == Floats{1, 1});
  CHECK(output("Softmax", 12)[1] == Approx(0.731059));
  CHECK(output("Upsample <scales = [1.0, 1.0, 2.0, 1.0]>", 7) == Floats{1, 1, 2, 2});
  CHECK(output("Clip <max = 1.5>", 7) == Floats{1, 1.5});
  CHECK(output("Slice <starts = [1], ends = [2], axes = [2]>", 9) == Floats{2});
  CHECK_THROWS_WITH(output("Dropout", 6), says("opset 6"));
  CHECK_THROWS_WITH(output("Relu", 999), says("opset 999"));
}

TEST_CASE("operators that Kiln writes in its own ops have the right slopes", "[onnx]") {
  const std::string name =
      GENERATE("Atan", "Asin", "Acos", "Sinh", "Cosh", "Asinh", "Atanh", "HardSwish", "Mish", "Softsign");
  const auto model =
      onnx::Model<Training>::from(opened(parsed_model("g (double[?] x) => (double[?] y) { y = " + name + "(x) }")));
  const auto x = Tensor<Training, 1>::from({-0.9F, 0, 0.4F}, {3}).to(DType::f64).require_grad();
  const auto slopes = (model.forward<1>(x + 1e-7) - model.forward<1>(x - 1e-7)) / 2e-7;
  INFO(name);
  CHECK(error_of(sum(model.forward<1>(x)).backward().at(x).data(), slopes.data()) < 1e-6);
}

TEST_CASE("all the operators that Kiln lacks are named, and a user can supply them", "[onnx]") {
  const auto source = parsed_model("g (float[2] x) => (float[2] y) { t = own.Glaze <depth = 3> (x) y = Anneal(t) }");
  CHECK_THROWS_WITH(opened(source), says("own.Glaze") && says("Anneal"));
  const onnx::Operators own{
      {"own.Glaze", [](const onnx::Node& node) { return std::vector{node[0] * node.integer("depth")}; }},
      {"Anneal", [](const onnx::Node& node) {
         return std::vector<onnx::Array>{square(Tensor<onnx::AnyBackend, 1>(node[0])).primitive()};
       }}};
  const auto x = Tensor<Training, 1>::from({1, 2}, {2}).require_grad();
  const auto y = onnx::Model<Training>::from(opened(source, own)).forward<1>(x);
  CHECK(y.to_vector() == Floats{9, 36});
  CHECK(sum(y).backward().at(x).to_vector() == Floats{18, 36});
}

TEST_CASE("inputs are checked against what the model declares", "[onnx]") {
  const auto model = text_model("g (float[batch, 3] x) => (float[batch, 3] y) { y = Relu(x) }");
  CHECK_THROWS_WITH(model.forward(Tensor<Base, 2>::zeros({5, 4})), says("[5, 4]") && says("FLOAT [batch, 3]"));
  CHECK_THROWS_WITH(model.forward(Tensor<Base, 2, Int>::zeros({5, 3})), says("i64"));
  CHECK_THROWS_WITH(model.run({}), says("'x' is missing"));
  CHECK_THROWS_WITH(text_model("g (int8[1] x) => (float[1] y) { y = Cast <to = 1> (x) }")
                        .forward<1>(Tensor<Base, 1, Int>::full({1}, 200, {DType::i32})),
                    says("INT8"));
}

TEST_CASE("a model trains, saves and is written again like any module", "[onnx]") {
  auto model = onnx::Model<Training>::from(opened(parsed_model(R"(g (float[n, 1] x) => (float[n, 1] y)
      <float[1, 1] w = {1}, float[1] b = {0}, float scale = {2}> { t = Gemm(x, w, b) y = Mul(t, scale) })")));
  optim::SGD<Training> optimizer({.lr = 0.1});
  train::Trainer trainer(model, optimizer, train::Regression<2>());
  const auto x = Tensor<Base, 2>::from({-1, 0, 1}, {3, 1});
  for (int step = 0; step < 60; ++step) trainer.step(data::Example{x.data(), (x * 6 + 1).data()});
  const StateDict learnt = nn::state_dict(model);
  CHECK(learnt.at("w").item<float>() == Approx(3));
  CHECK(learnt.at("scale").item<float>() == 2);

  const Scratch folder;
  model.write(folder / "again.onnx");
  const auto again = onnx::Model<Base>::load(folder / "again.onnx");
  CHECK(nn::state_dict(again) == learnt);
  auto other = std::async(std::launch::async, [&] { return again.forward(x).data(); });
  CHECK(again.forward(x).data() == other.get());
}

TEST_CASE("statistics start frozen wherever they are used, and weights never", "[onnx]") {
  const onnx::File file = opened(parsed_model(R"(g (float[n, 1] x) => (float[n, 1] y)
      <float[1, 1] w = {1}, float[1] s = {1}, float[1] b = {0}, float[1] mean = {0}, float[1] variance = {1}> {
    alike = CastLike(x, w) product = MatMul(alike, w) copy = Identity(variance) y = own.Norm(product, s, b, mean, copy)
  }
  <domain: "own", opset_import: ["": 18]> Norm (v, s, b, m, r) => (out) { out = BatchNormalization(v, s, b, m, r) })"));
  CHECK(file.graph.fixed_parameters() == std::set<std::string>{"mean", "variance"});
}

TEST_CASE("corners that ONNX's own tests leave out", "[onnx]") {
  const auto output = [](const std::string& nodes, const Floats& x, int opset = 18) {
    return text_model("g (float[?] x) => (float[] y) <float[1] one = {1}> {" + nodes + "}", opset)
        .forward<1>(vector_of(x))
        .to_vector();
  };
  CHECK(output("y, mean = LayerNormalization(x, one)", {1000, 1000.25})[1] == Approx(1).epsilon(1e-3));
  CHECK(output("y = MeanVarianceNormalization <axes = [0]> (x)", {1000, 1000.25})[1] == Approx(1).epsilon(1e-3));
  CHECK(output("u = Cast <to = 12> (x) square = MatMul(u, u) f = Cast <to = 1> (square) y = Mul(f, one)", {65537}) ==
        Floats{131073});
  CHECK(
      output(
          R"(parts = SplitToSequence(x) more = SequenceMap(parts) <body = b (float[1] a) => (float[1] e) { e = Add(a, one) }>
                  y = ConcatFromSequence <axis = 0> (more))",
          {1, 2}) == Floats{2, 3});

  const auto noise = text_model("g (float[?] x) => (float[?] y) { y = RandomUniformLike <seed = 1.0> (x) }");
  CHECK(noise.forward<1>(vector_of({0})).item() != noise.forward<1>(vector_of({0})).item());
  const auto pool =
      onnx::Model<Training>::from(opened(parsed_model("g (float[1, 1, 2] x) => (float[] y) { y = GlobalLpPool(x) }")));
  const auto zeros = Tensor<Training, 3>::zeros({1, 1, 2}).require_grad();
  CHECK(sum(pool.forward<3>(zeros)).backward().at(zeros).to_vector() == Floats{0, 0});
}

TEST_CASE("a classifier loses its softmax, and may get a new last layer", "[onnx]") {
  const onnx::File file = opened(parsed_model(R"(g (float[1, 2, 1, 1] x) => (float[1, 2] y)
      <float[2, 2] w = {1, 2, 3, 4}, float[2] b = {0, 1}, int64[2] flat = {1, 2}> {
    rows = Reshape(x, flat) product = MatMul(rows, w) logits = Add(product, b) y = Softmax(logits)
  })"));
  const auto x = Tensor<Base, 4>::from({0, 1}, {1, 2, 1, 1});
  CHECK(onnx::Model<Base>::from(file.as_classifier()).forward(x).to_vector() == Floats{3, 5});
  const onnx::File wider = file.as_classifier(5);
  CHECK(onnx::Model<Base>::from(wider).forward(x).shape() == Shape{1, 5});
  CHECK(to_string(wider.graph.outputs()[0]) == "y: FLOAT [1, 5]");
}

}  // namespace kiln::test
