// One trace serves all the sizes that it is right for.

#include "written.hpp"

namespace kiln::test {
namespace {

/// A model from "x" to "y" that counts its traces. Each output must be that of the nodes one by one.
struct Traced {
  explicit Traced(const std::string& graph) : model(text_model(graph)) {}

  void run(const Shape& shape) {
    CAPTURE(shape);
    const detail::Interpretable plain = detail::onnx::interpretable(model.graph.value);
    detail::Interpretable counting = plain;
    counting.run = [&](detail::AnyValues values, const detail::RunTarget& target) {
      traces += target.trace != nullptr ? 1 : 0;
      return plain.run(std::move(values), target);
    };
    const graph::Values<Base> inputs{
        {"x", apply<Base>(op::Random{.distribution = Distribution::normal, .shape = shape})}};
    const TensorData found = Base::read(detail::run_model<Base>(plans, counting, model.weights(), inputs).at("y"));
    const BackendScope scope(BackendChoice::of<Base>());
    const TensorData expected =
        AnyBackend::read(detail::call_on<Base>(plain, model.weights(), inputs).interpreted().at("y"));
    REQUIRE(found.meta() == expected.meta());
    if (found.shape().numel() > 0) CHECK(error_of(found.cast(DType::f64), expected.cast(DType::f64)) < 1e-5);
  }

  onnx::Model<Base> model;
  detail::ModelPlans plans;
  int traces = 0;
};

/// `nodes` have x [1, T, 4], its `length` [1], and a few numbers.
std::string with_length(const std::string& nodes) {
  return R"(g (float[1, T, 4] x) => (float[] y) <int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2},
    int64[1] rest = {-1}, int64 first = {0}, int64 step = {1}, float[2, 4] table = {1, 2, 3, 4, 5, 6, 7, 8}> {
    sizes = Shape(x) length = Gather(sizes, one) count = Squeeze(length, zero) )" +
         nodes + " }";
}

/// A mask [T, T] of the scores that `hidden` marks, as GPT-2's export has it.
std::string masked_attention(const std::string& hidden) {
  return with_length(R"(places = Range(first, count, step) rows = Unsqueeze(places, one) )" + hidden + R"(
    low = Constant <value_float = -3e38> () k = Transpose <perm = [0, 2, 1]> (x) s = MatMul(x, k)
    m = Where(hidden, low, s) w = Softmax(m) y = MatMul(w, x))");
}

}  // namespace

TEST_CASE("sizes that a model computes from its input's stay open in its plan", "[onnx]") {
  const std::string nodes = GENERATE(
      "to = Concat <axis = 0> (length, two, rest) y = Reshape(x, to)",
      "half = Div(length, two) y = Slice(x, half, length, one)",
      "less = Sub(length, one) y = Slice(x, zero, less, one)",
      "places = Range(first, count, step) f = Cast <to = 1> (places) g = Unsqueeze(f, one) y = Add(x, g)",
      "n = Cast <to = 1> (count) r = Sqrt(n) y = Div(x, r)",
      "narrow = Cast <to = 6> (length) wide = Cast <to = 7> (narrow) y = ConstantOfShape(wide)",
      "to = Concat <axis = 0> (length, rest, one) is = Equal(to, rest) all = Where(is, one, to) y = Expand(x, all)",
      "k = Transpose <perm = [0, 2, 1]> (x) s = MatMul(x, k) y = Trilu(s, count)",
      "times = Concat <axis = 0> (length, one) y = Tile(table, times)",
      "f = Flatten <axis = 2> (x) y = ReduceMean(f, zero)",
      "q, scale, z = DynamicQuantizeLinear(x) w = Cast <to = 3> (table) t = Transpose(w) y = MatMulInteger(q, t, z)",
      "places = Range(first, count, step) i = Unsqueeze(places, one) j = Unsqueeze(i, zero) "
      "y = GatherND <batch_dims = 1> (x, j)",
      "y = Mul(sizes, length)");
  CAPTURE(nodes);
  Traced traced(with_length(nodes));
  for (const std::int64_t length : {7, 6, 30, 5, 9}) traced.run({1, length, 4});
  CHECK(traced.traces == 1);
  // These are like no other length, or like the width.
  for (const std::int64_t length : {1, 4, 2, 3}) traced.run({1, length, 4});
}

TEST_CASE("convs, pools, pads and recurrent layers keep their input's length open", "[onnx]") {
  const std::string nodes = GENERATE(
      "c = Conv <pads = [1, 2], strides = [2]> (rows, filters) y = Relu(c)",
      R"(y = Conv <auto_pad = "SAME_LOWER"> (rows, filters))",
      "y = ConvTranspose <pads = [1, 1], strides = [2], group = 2> (rows, upward)",
      "y = MaxPool <kernel_shape = [3], strides = [2], pads = [1, 1], ceil_mode = 1> (rows)",
      "y = AveragePool <kernel_shape = [2], strides = [2]> (rows)", "y = GlobalAveragePool(rows)",
      "y = Pad(rows, pads)", "cut = Neg(pads) y = Pad(rows, cut)", R"(y = Pad <mode = "reflect"> (rows, pads))",
      R"(y = Pad <mode = "edge"> (rows, pads))", R"(y = Pad <mode = "wrap"> (rows, pads))",
      "y = RNN <hidden_size = 1> (steps, w, r)", "all, y = RNN <hidden_size = 1> (steps, w, r)",
      R"(all, y = RNN <hidden_size = 1, direction = "reverse"> (steps, w, r))",
      "less = Sub(length, two) valid = Cast <to = 6> (less) y = RNN <hidden_size = 1> (steps, w, r, , valid)");
  CAPTURE(nodes);
  Traced traced(with_length(R"(rows = Transpose <perm = [0, 2, 1]> (x) steps = Transpose <perm = [1, 0, 2]> (x)
    filters = Constant <value = float[1, 4, 2] {1, -2, 3, 4, -5, 6, 7, -8}> () upward = Transpose <perm = [1, 0, 2]> (filters)
    pads = Constant <value_ints = [0, 0, 2, 0, 0, 1]> () r = Constant <value = float[1, 1, 1] {0.5}> ()
    w = Constant <value = float[1, 1, 4] {0.1, -0.2, 0.3, 0.4}> () )" +
                            nodes));
  for (const std::int64_t length : {7, 6, 30, 5, 9}) traced.run({1, length, 4});
  CHECK(traced.traces == 1);
  traced.run({1, 4, 4});
}

TEST_CASE("LSTMs and GRUs keep their steps and their batch open", "[onnx]") {
  const auto [layer, gates] =
      GENERATE(std::pair{"LSTM <hidden_size = 1", 4}, std::pair{"GRU <linear_before_reset = 1, hidden_size = 1", 3});
  CAPTURE(layer);
  Traced traced(fmt::format(R"(g (float[T, N, 1] x) => (float[] y) {{
    count = Constant <value_ints = [1, {}, 1]> () pair = Constant <value = float[2, 1, 1] {{0.5, -0.7}}> ()
    w = Tile(pair, count) all, last = {}, direction = "bidirectional"> (x, w, w) y = Add(all, last) }})",
                            gates, layer));
  for (const Shape& shape : {Shape{7, 3, 1}, Shape{5, 2, 1}, Shape{3, 9, 1}}) traced.run(shape);
  CHECK(traced.traces == 1);
}

TEST_CASE("\"same\" padding with a stride is traced once for each amount", "[onnx]") {
  Traced traced(with_length(R"(rows = Transpose <perm = [0, 2, 1]> (x)
    y = MaxPool <kernel_shape = [3], strides = [2], auto_pad = "SAME_UPPER"> (rows))"));
  for (const std::int64_t length : {7, 6, 30, 5, 9}) traced.run({1, length, 4});
  CHECK(traced.traces == 2);
}

TEST_CASE("a model that looks at a size is traced again where that could change its ops", "[onnx]") {
  Traced branching(with_length(R"(odd = Mod(count, two) is = Cast <to = 9> (odd)
    y = If (is) <then_branch = t () => (float[] a) { a = Neg(x) }, else_branch = e () => (float[] b) { b = Relu(x) }>)"));
  for (const std::int64_t length : {5, 6, 7, 8}) branching.run({1, length, 4});
  CHECK(branching.traces >= 2);

  Traced padded(with_length("pads = Concat <axis = 0> (zero, length, zero, zero, zero, zero) y = Pad(x, pads)"));
  for (const std::int64_t length : {5, 6, 7, 5}) padded.run({1, length, 4});
  CHECK(padded.traces == 3);
}

TEST_CASE("a mask that is causal at the traced length is checked at each other", "[onnx]") {
  Traced causal(masked_attention("hidden = Greater(places, rows)"));
  for (const std::int64_t length : {5, 12, 6}) causal.run({1, length, 4});
  CHECK(causal.traces == 1);
  const graph::Graph plan = causal.model.plan({{"x", Tensor<Base, 3>::ones({1, 5, 4}).primitive()}});
  CHECK(plan.describe<op::Attention>().at(0).operation().options.is_causal);

  Traced windowed(masked_attention(R"(later = Greater(places, rows) apart = Sub(rows, places)
    reach = Constant <value_int = 6> () far = Greater(apart, reach) hidden = Or(later, far))"));
  for (const std::int64_t length : {5, 12, 6, 11}) windowed.run({1, length, 4});
  CHECK(windowed.traces == 2);
}

TEST_CASE("a size that the traced ops do not fit gets the model's own error", "[onnx]") {
  Traced traced(with_length("to = Concat <axis = 0> (rest, two, two, two) y = Reshape(x, to)"));
  traced.run({1, 6, 4});
  const graph::Values<Base> odd{{"x", Tensor<Base, 3>::ones({1, 7, 4}).primitive()}};
  traced.model.run({{"x", Tensor<Base, 3>::ones({1, 6, 4}).primitive()}});
  CHECK_THROWS_WITH(traced.model.run(odd), says("(Reshape)") && says("28 elements"));
  CHECK_THROWS_WITH(traced.model.run({{"x", Tensor<Base, 3>::ones({1, 6, 5}).primitive()}}), says("the model takes"));

  const auto expanding = text_model(with_length("row = Gather(table, first) y = Expand(row, length)"));
  expanding.run({{"x", Tensor<Base, 3>::ones({1, 4, 4}).primitive()}});
  CHECK_THROWS_WITH(expanding.run(odd), says("does not broadcast"));
}

}  // namespace kiln::test
