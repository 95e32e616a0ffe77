#include "written.hpp"

namespace kiln::test {
namespace {

/// `Base`, which notes the ops that it is given.
struct Recording {
  using Primitive = kiln::Primitive<Base>;
  static constexpr std::string_view name = "recording";
  static inline Names names;

  static TensorMeta meta(const Primitive& x) { return Base::meta(x); }
  static TensorData read(const Primitive& x) { return Base::read(x); }
  static void sync(Device device) { Base::sync(device); }

  template <Op O, class... Operands>
  static Result<Base, O> run(const O& op, Operands... operands) {
    if constexpr (!detail::is_one_of<O, op::Reshape, op::Permute>) names.emplace_back(graph::AnyOp(op).name());
    return apply<Base>(op, std::move(operands)...);
  }
};

/// The ops that a model's plan runs on noise, leaving out views. Its output must be that of the nodes one by one.
Names planned_ops(const std::string& graph, const Shape& shape) {
  const auto model = text_model(graph);
  const graph::Values<Base> inputs{
      {"x", apply<Base>(op::Random{.distribution = Distribution::normal, .shape = shape})}};
  const auto output = [](const graph::Values<Base>& values) { return Base::read(values.at("y")); };
  CHECK(error_of(output(model.run(inputs)), output(detail::onnx::interpret(model, inputs))) < 1e-5);

  const BackendScope scope(BackendChoice::of<Recording>());
  detail::onnx::ModelPlans::Parameters parameters;
  nn::walk(model, [&](const std::string& name, const nn::AnyParameter auto& parameter) {
    parameters.emplace_back(name, AnyBackend::wrap<Base>(parameter.primitive()));
  });
  const detail::onnx::ModelPlans plans;
  for (int call = 0; call < 2; ++call) {
    Recording::names.clear();  // the first call also folds constants
    REQUIRE(plans.run(model.graph.value, parameters, detail::is_same_tensor, detail::wrapped_values<Base>(inputs)));
  }
  return Recording::names;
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

}  // namespace kiln::test
