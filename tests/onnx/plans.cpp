#include "written.hpp"

namespace kiln::test {
namespace {

/// The ops that a model's plan runs on noise, leaving out views. Its output must be that of the nodes one by one.
Names planned_ops(const std::string& graph, const Shape& shape) {
  const auto model = text_model(graph);
  const graph::Values<Base> inputs{
      {"x", apply<Base>(op::Random{.distribution = Distribution::normal, .shape = shape})}};
  const auto output = [](const graph::Values<Base>& values) { return Base::read(values.at("y")); };
  const detail::Interpretable program = detail::onnx::interpretable(model.graph.value);
  const BackendScope scope(BackendChoice::of<Base>());
  const auto node_by_node = detail::call_on<Base>(program, model.weights(), inputs).interpreted();
  CHECK(error_of(output(model.run(inputs)), output(detail::unwrapped_values<Base>(node_by_node))) < 1e-5);

  Names names;
  const graph::Graph plan = model.plan(inputs);
  for (const graph::Graph::Node& node : plan.nodes()) {
    if (node.op.as<op::Reshape>() == nullptr && node.op.as<op::Permute>() == nullptr)
      names.emplace_back(node.op.name());
  }
  return names;
}

/// A model with one int8 matrix of 256 by 256, as ONNX Runtime's dynamic quantization writes it.
void write_quantized(const std::string& path, const std::string& values) {
  ::onnx::ModelProto model = parsed_model(R"(g (float[N, 256] x) => (int32[N, 256] y) <int8[1, 1] w = {0}> {
    q, scale, zero = DynamicQuantizeLinear(x) y = MatMulInteger(q, w, zero) })");
  ::onnx::TensorProto& weight = *model.mutable_graph()->mutable_initializer(0);
  weight.clear_int32_data();
  weight.set_dims(0, 256);
  weight.set_dims(1, 256);
  weight.set_raw_data(values);
  io::write_file(path, model.SerializeAsString());
}

std::string gelu_with(double divisor) {
  return fmt::format(
      R"(g (float[40] x) => (float[40] y) <float root = {{{}}}, float one = {{1}}, float half = {{0.5}}> {{
    a = Div(x, root) b = Erf(a) c = Add(b, one) d = Mul(x, c) y = Mul(d, half) }})",
      divisor);
}

std::string attention_with(const std::string& mask) {
  return R"(g (float[1, 2, 2, 4] x) => (float[1, 2, 2, 4] y) <float root = {2}, float[2, 2] mask = {)" + mask + R"(}> {
    k = Transpose <perm = [0, 1, 3, 2]> (x) s = MatMul(x, k) t = Div(s, root) m = Add(t, mask) w = Softmax(m) y = MatMul(w, x) })";
}

}  // namespace

TEST_CASE("a plan recognises activations, but not formulas that are only close to them", "[onnx]") {
  CHECK(planned_ops(gelu_with(1.4142135), {40}) == Names{"gelu"});
  CHECK(planned_ops(gelu_with(1.41), {40}).size() == 5);
  CHECK(planned_ops("g (float[40] x) => (float[40] y) { s = Sigmoid(x) y = Mul(s, x) }", {40}) == Names{"silu"});
  CHECK(planned_ops("g (float[40] x) => (float[40] y) <float a = {0}, float b = {1}> { y = Clip(x, a, b) }", {40}) ==
        Names{"hardtanh"});
}

TEST_CASE("a plan recognises attention with any mask", "[onnx]") {
  for (const char* mask : {"0, 0, 0, 0", "0, -3e38, 0, 0", "0, 0, -3e38, 0", "1, -2, 0.5, 0", "-3e38, -3e38, 0, 0"})
    CHECK(planned_ops(attention_with(mask), {1, 2, 2, 4}) == Names{"attention"});
}

TEST_CASE("a dynamically quantized layer is one integer product, with its scales and its bias", "[onnx]") {
  const Names ops = planned_ops(R"(g (float[2, 3, 2] x) => (float[2, 3, 2] y)
    <int8[2, 2] w = {1, -2, 100, 4}, int8[2] z = {0, 3}, float[2] s = {0.5, 2}, float[2] b = {1, -1}> {
    q, scale, zero = DynamicQuantizeLinear(x) p = MatMulInteger(q, w, zero, z) f = Cast <to = 1> (p)
    both = Mul(scale, s) h = Mul(f, both) y = Add(b, h) })",
                                {2, 3, 2});
  CHECK(std::ranges::count(ops, "integer_linear") == 1);
  CHECK(std::ranges::count(ops, "add") + std::ranges::count(ops, "cast") == 0);
}

TEST_CASE("layers between QuantizeLinear and DequantizeLinear multiply in integers, and give what floats do",
          "[onnx]") {
  // With 0 added, the weight is only floats.
  const auto graph = [](const std::string& layer, const std::string& axis, const std::string& weight) {
    return R"(g (float[1, 2, 2, 2] x) => (float[] y) <int8[2, 2] w = {1, -2, 100, 4}, int8[2, 2, 1, 2] few = {1, 2, 3, -4, 5, 6, -7, 8}, int64[4] times = {1, 16, 1, 1},
      int8[2] z = {0, 3}, float[2] s = {0.5, 2}, float[2] b = {1, -1}, float step = {0.02}, int8 zero = {-5}, float nothing = {0}> {
      q = QuantizeLinear(x, step, zero) a = DequantizeLinear(q, step, zero) rows = Flatten <axis = 3> (q) flat = DequantizeLinear(rows, step, zero)
      k = Tile(few, times) tiled = Tile(q, times) wide = DequantizeLinear(tiled, step, zero)
      given = DequantizeLinear <axis = )" +
           axis + "> (" + (layer.starts_with("Conv") ? "k" : "w") + ", s, z) f = " + weight + " y = " + layer + " }";
  };
  const graph::Values<Base> inputs{{"x", Tensor<Base, 4>::randn({1, 2, 2, 2}).primitive()}};
  for (const auto& [layer, axis, is_exact] : {std::tuple("MatMul(a, f)", "1", true),
                                              {"MatMul(a, f)", "0", false},
                                              {"Gemm <transB = 1> (flat, f, b)", "0", true},
                                              {"Conv <pads = [0, 1, 0, 0]> (wide, f, b)", "0", true}}) {
    CAPTURE(layer, axis);
    const std::string direct = graph(layer, axis, "Identity(given)");
    CHECK(std::ranges::count(planned_ops(direct, {1, 2, 2, 2}), "integer_linear") == (is_exact ? 1 : 0));
    const auto output_of = [&](const std::string& text) { return Base::read(text_model(text).run(inputs).at("y")); };
    CHECK(error_of(output_of(direct), output_of(graph(layer, axis, "Add(given, nothing)"))) < 1e-5);
  }
}

TEST_CASE("a product of dequantized bytes does not wrap around, however long its sum", "[onnx]") {
  const auto model = text_model(R"(g (float[1, 1] x) => (float[1, 1] y) <int64[2] size = {1, 40000}, float step = {1}> {
    row = Expand(x, size) q = QuantizeLinear(row, step) a = DequantizeLinear(q, step)
    t = Transpose(q) b = DequantizeLinear(t, step) y = MatMul(a, b) })");
  const auto y = model.run({{"x", Tensor<Base, 2>::full({1, 1}, 255).primitive()}}).at("y");
  CHECK(Base::read(y).item<double>() == Approx(40000.0 * 255 * 255).epsilon(1e-3));
}

TEST_CASE("a plan recognises a layer norm and a linear layer, and folds a batch norm", "[onnx]") {
  CHECK(planned_ops(R"(g (float[3, 2] x) => (float[3, 2] y)
    <int64[1] last = {-1}, float eps = {0.1}, float[2] g = {2, 3}, float[2] b = {1, -1}, float[2, 2] w = {1, 2, 3, 4}> {
    m = ReduceMean(x, last) c = Sub(x, m) s = Mul(c, c) v = ReduceMean(s, last) e = Add(v, eps) r = Sqrt(e)
    n = Div(c, r) a = Mul(n, g) h = Add(a, b) p = MatMul(h, w) y = Add(p, b) })",
                    {3, 2}) == Names{"layer_norm", "linear"});
  CHECK(planned_ops(R"(g (float[1, 1, 5] x) => (float[1, 2, 4] y)
    <float[2, 1, 2] w = {1, 2, 3, 4}, float[2] g = {2, 3}, float[2] b = {1, -1}> {
    c = Conv(x, w, b) y = BatchNormalization(c, g, b, b, g) })",
                    {1, 1, 5})
            .size() == 1);
}

TEST_CASE("a plan follows a change of the weights", "[onnx]") {
  auto model = text_model("g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> { v = Neg(w) y = Mul(x, v) }");
  CHECK(model.forward<1>(vector_of({1, 1})).to_vector() == Floats{-1, -2});
  nn::walk(model, [](const std::string&, nn::AnyParameter auto& weight) { weight.set(weight * 2); });
  CHECK(model.forward<1>(vector_of({1, 1})).to_vector() == Floats{-2, -4});
}

TEST_CASE("a model says why it has no plan", "[onnx]") {
  const graph::Values<Base> inputs{{"x", Tensor<Base, 1>::ones({2}).primitive()}};
  CHECK_THROWS_WITH(text_model("g (float[2] x) => (float[2] y) { y = RandomNormalLike(x) }").plan(inputs),
                    says("no plan, since it draws random numbers"));
  CHECK_THROWS_WITH(text_model("g (float[2] x) => (int64[1, N] y) { y = NonZero(x) }").plan(inputs),
                    says("no plan, since it reads the values"));
}

TEST_CASE("the plans for all lengths share a quantized model's weights, which are written back unchanged", "[onnx]") {
  const Scratch folder;
  std::string values(std::size_t{256} * 256, '\0');
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<char>(i * 37 % 251);
  write_quantized(folder / "a.onnx", values);
  const auto model = onnx::Model<Base>::load(folder / "a.onnx");
  const auto run = [&](std::int64_t rows) {
    return Base::read(model.run({{"x", Tensor<Base, 2>::ones({rows, 256}).primitive()}}).at("y"));
  };
  std::int64_t first_column = 0;
  for (std::size_t row = 0; row < 256; ++row)
    first_column += std::int64_t{255} * static_cast<std::int8_t>(values[row * 256]);
  CHECK(run(1).to_vector<std::int64_t>()[0] == first_column);
  run(1);
  const std::size_t live = detail::buffer_pool::usage().live;
  for (std::int64_t rows = 2; rows < 12; ++rows) run(rows);
  CHECK(detail::buffer_pool::usage().live < live + values.size());

  model.write(folder / "b.onnx");
  ::onnx::ModelProto written;
  REQUIRE(written.ParseFromString(io::read_file(folder / "b.onnx", 1 << 20)));
  CHECK(written.graph().initializer(0).raw_data() == values);
}

TEST_CASE("models from one open file share its weights, and training one changes no other", "[onnx]") {
  const Scratch folder;
  onnx::export_model<2>(nn::Linear<Base>{{3, 1}}, folder / "a.onnx", {-1, 3});
  const auto file = onnx::File::open(folder / "a.onnx");
  const auto x = Tensor<Base, 2>::ones({2, 3});
  const Floats before = onnx::Model<Base>::from(file).forward(x).to_vector();
  auto trained = onnx::Model<Training>::from(file);
  optim::Adam<Training> optimizer{{.lr = 0.5}};
  for (int step = 0; step < 2; ++step)
    optimizer.step(trained, sum(trained.forward(Tensor<Training, 2>::from_inner(x))).backward());
  CHECK(inner(trained).forward(x).to_vector() != before);
  CHECK(onnx::Model<Base>::from(file).forward(x).to_vector() == before);
}

}  // namespace kiln::test
