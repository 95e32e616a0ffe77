#include "kiln/graph.hpp"
#include "support.hpp"

namespace kiln::test {
namespace {

using Captured = Tensor<graph::Capture, 2>;

/// Records `function` with both sizes open, and runs it on `x`.
TensorData replayed(const auto& function, const Tensor<Base, 2>& x) {
  graph::Recorder recorder;
  recorder.output("y", function(recorder.input<graph::Capture, 2>("x", {-1, -1})));
  return Base::read(graph::execute<Base>(recorder.graph(), {{"x", x.primitive()}}).at("y"));
}

Dims shape_after(const auto& function) {
  graph::Recorder recorder;
  recorder.output("y", function(recorder.input<graph::Capture, 2>("x", {-1, -1})));
  return graph::parse_graph(graph::graph_text(recorder.graph())).inputs().at(0).first.shape.value();
}

}  // namespace

TEST_CASE("a recorded size that code has read is refused by name at any other value", "[graph]") {
  const auto add_positions = []<class B>(const Tensor<B, 2>& x) {
    const std::int64_t length = x.size(1);
    return x + unsqueeze(arange<B, Float>(length), 0);
  };
  CHECK_THROWS_WITH(replayed(add_positions, Tensor<Base, 2>::zeros({1, 4})),
                    says("the input 'x' is fed [1, 4], but must be [-1, 1]") && says("dim 1 was open"));
  CHECK(replayed(add_positions, Tensor<Base, 2>::ones({3, 1})).to_vector<float>() == Floats{1, 1, 1});
}

TEST_CASE("a recorded backward pass takes any batch size", "[graph]") {
  graph::Recorder recorder;
  const auto x = recorder.input<Autodiff<graph::Capture>, 2>("x", {-1, 2}).require_grad();
  recorder.output("dx", mean(x * x).backward().at(x));
  const auto outputs = graph::execute<Base>(recorder.graph(), {{"x", Tensor<Base, 2>::ones({2, 2}).primitive()}});
  CHECK(Base::read(outputs.at("dx")).to_vector<float>() == Floats{0.5, 0.5, 0.5, 0.5});
}

TEST_CASE("each way to read an open size as a plain number fixes it, and no other", "[graph]") {
  CHECK(shape_after([](const Captured& x) { return x / x.shape()[0]; }) == Dims{1, -1});
  CHECK(shape_after([](const Captured& x) { return x / x.meta().shape.from(1).numel(); }) == Dims{-1, 1});
  CHECK(shape_after([](const Captured& x) { return x / x.shape().numel(); }) == Dims{1, 1});
  CHECK(shape_after([](const Captured& x) { return x / std::sqrt(static_cast<double>(x.size(1))); }) == Dims{-1, 1});
  CHECK(shape_after([](const Captured& x) { return x * transpose(x).shape()[0]; }) == Dims{-1, 1});
  CHECK(shape_after([](const Captured& x) { return x * *x.shape().begin(); }) == Dims{1, 1});
  CHECK(shape_after([](const Captured& x) { return x.shape() == Shape{1, 1} ? x : -x; }) == Dims{1, 1});
  CHECK(shape_after([](const Captured& x) { return x * sum(x, 1, keepdim).shape()[1]; }) == Dims{-1, -1});
  CHECK(shape_after([](const Captured& x) { return x / x.numel() + rand_like(x); }) == Dims{-1, -1});
  CHECK(shape_after([](const Captured& x) { return x + Captured::ones(x.shape().with(0, 1)); }) == Dims{-1, -1});
}

TEST_CASE("a comparison becomes a condition, which a graph file keeps", "[graph]") {
  graph::Recorder recorder;
  const auto x = recorder.input_at<graph::Capture, 1>("x", {-1}, {4});
  recorder.output("y", x.size(0) > 2 && x.size(0) % 2 == 0 ? slice(x, 0, x.size(0) / 2) : x);
  const graph::Graph graph = graph::parse_graph(graph::graph_text(recorder.graph()));
  const auto run = [&](std::int64_t length) {
    const auto outputs = graph::execute<Base>(graph, {{"x", arange<Base, Float>(length).primitive()}});
    return Base::read(outputs.at("y")).to_vector<float>();
  };
  CHECK(graph.conditions() == Names{"x_0 >= 3", "x_0 % 2 == 0"});
  CHECK(run(6) == Floats{3, 4, 5});
  CHECK_THROWS_WITH(run(2), says("needs x_0 >= 3, but is fed x_0 = 2"));
  CHECK_THROWS_WITH(run(7), says("needs x_0 % 2 == 0"));
  CHECK_THROWS_WITH(run(0), says("needs x_0 >= 3"));
  CHECK(graph.bound_to({{"x", {{8}}}}).value("y").shape == Shape{4});
}

TEST_CASE("a graph that uses no open size takes an empty batch", "[graph]") {
  CHECK(replayed([](const Captured& x) { return relu(x); }, Tensor<Base, 2>::zeros({0, 3})).shape() == Shape{0, 3});
}

TEST_CASE("a formula that is simpler for sizes from 1 up refuses an empty axis", "[graph]") {
  const auto per_entry = [](const Captured& x) { return sum(x, 1, keepdim) / sym_max(x.size(1), 1); };
  CHECK(replayed(per_entry, Tensor<Base, 2>::zeros({0, 3})).shape() == Shape{0, 1});
  CHECK_THROWS_WITH(replayed(per_entry, Tensor<Base, 2>::zeros({2, 0})), says("needs x_1 >= 1"));
}

TEST_CASE("an op with one graph's formulas cannot be added to another", "[graph]") {
  graph::Recorder recorder;
  const auto x = recorder.input_at<graph::Capture, 1>("x", {-1}, {4});
  recorder.output("y", reshape(slice(x, 0, 0, x.size(0) / 2), {1, x.size(0) / 2}));
  const graph::Graph recorded = graph::parse_graph(graph::graph_text(recorder.graph()));
  const graph::Scope other;
  for (const graph::Graph::Node& node : recorded.nodes())
    CHECK_THROWS_WITH(other.add(node.op, {other.placeholder("x", {2})}), says("another graph's open sizes"));
}

TEST_CASE("an input that gives only its size stays in the graph", "[graph]") {
  graph::Recorder recorder;
  recorder.output("y", arange<graph::Capture>(recorder.input<graph::Capture, 1>("x", {-1}).size(0)));
  const auto outputs = graph::execute<Base>(recorder.graph(), {{"x", Tensor<Base, 1>::zeros({3}).primitive()}});
  CHECK(Base::read(outputs.at("y")).to_vector<std::int64_t>() == Ints{0, 1, 2});
  CHECK_THROWS_WITH(graph::execute<Base>(recorder.graph(), {}), says("open size x_0"));
}

TEST_CASE("a size of an outer recording is fixed when an inner one uses it", "[graph]") {
  graph::Recorder outer;
  const auto x = outer.input_at<graph::Capture, 1>("x", {-1}, {3});
  {
    graph::Recorder inner;
    inner.output("y", arange<graph::Capture>(x.size(0)));
    CHECK(Base::meta(graph::execute<Base>(inner.graph(), {}).at("y")).shape == Shape{3});
  }
  outer.output("y", -x);
  CHECK(outer.graph().inputs().at(0).first.shape == Dims{3});
}

TEST_CASE("a graph file of version 2 opens", "[graph]") {
  const graph::Graph graph = graph::load_graph(test_file("graph_v2.json"));
  const auto outputs = graph::execute<Base>(graph, {{"x", reshape(arange<Base, Float>(6), {1, 6}).primitive()}});
  CHECK(Base::read(outputs.at("y")).to_vector<float>() == Floats{0, 6, 12});
  CHECK_THROWS_WITH(graph.infer({{"x", {{1, 101}}}}), says("length <= 100"));
}

TEST_CASE("a bad formula in a graph file is refused", "[graph]") {
  const auto with_stop = [](const std::string& formula) {
    return graph::parse_graph(R"({"format": "kiln-graph", "version": 2, "outputs": ["y"],
      "inputs": [{"name": "x", "shape": [-1], "dtype": "f32", "size_names": ["n"], "example": [4]}],
      "nodes": [{"op": "slice", "inputs": ["x"], "outputs": ["y"], "attributes": {"stop": ")" +
                              formula + R"("}}]})");
  };
  CHECK(with_stop("min(n, 3) - -1 * (n % 3)").value("y").shape == Shape{4});
  CHECK_THROWS_WITH(with_stop("m / 2"), says("node 'y'") && says("no open size called 'm'"));
  CHECK_THROWS_WITH(with_stop("n /"), says("a number or a name"));
  CHECK_THROWS_WITH(with_stop("n n"), says("its end"));
  CHECK_THROWS_WITH(with_stop("n * 9223372036854775807"), says("64 bits"));
  CHECK_THROWS_WITH(with_stop(std::string(1000, '(') + "n"), says("deeper"));
  std::string endless = "n";
  while (endless.size() < 2'000'000) endless += "+1";
  CHECK_THROWS_WITH(with_stop(endless), says("too many or too long"));
  CHECK_THROWS_WITH(with_stop("8 / (n - 1)").infer({{"x", {{1}}}}), says("divided by 0"));
}

TEST_CASE("sizes that no code reads stay open", "[graph]") {
  const auto function = [](const auto& x) {
    const auto positions = cumsum(ones_like(x), 1) - 1;
    return softmax(x + positions, 1) * unsqueeze(select(x, 1, -1), 1) + var(x) + matmul(x, matmul(transpose(x), x));
  };
  const auto x = Tensor<Base, 2>::randn({3, 5});
  CHECK(error_of(replayed(function, x), function(x).data()) < 1e-6);
}

TEST_CASE("a recording can start from larger sizes than 1", "[graph]") {
  graph::Recorder recorder;
  const auto x = recorder.input_at<graph::Capture, 3>("x", {-1, 1, -1}, {2, 1, 8});
  recorder.output("y", max_pool1d(x, {.kernel_size = 4}));
  const auto y = graph::execute<Base>(recorder.graph(), {{"x", Tensor<Base, 3>::ones({3, 1, 20}).primitive()}});
  CHECK(Base::meta(y.at("y")).shape == Shape{3, 1, 5});
}

TEST_CASE("the builder finds open sizes at which its nodes are valid", "[graph]") {
  const graph::Scope scope;
  const auto x = scope.placeholder("x", {-1, -1, -1, -1, 3});
  const auto filter = scope.constant(TensorData::full({3, 3, 3, 3, 3}, 1, DType::f32));
  const auto first = ops::Conv3D{}.padding("VALID").build(x, filter, scope);
  scope.graph().add_output(ops::Conv3D{}.padding("VALID").build(first, filter, scope), "y");
  scope.graph().add_output(scope.add(op::Unary{}, {x}));
  const graph::Graph reloaded = graph::parse_graph(graph::graph_text(scope.graph()));
  const auto run = [&](const Shape& shape) {
    return Base::read(graph::execute<Base>(reloaded, {{"x", Tensor<Base, 5>::ones(shape).primitive()}}).at("y"));
  };
  CHECK(run({2, 5, 6, 7, 3}) == TensorData::full({2, 1, 2, 3, 3}, 81 * 81, DType::f32));
  CHECK_THROWS_WITH(run({2, 4, 6, 7, 3}), says("node 'conv3d_1'"));

  const auto rows = scope.placeholder("rows", {-1, -1});
  CHECK_NOTHROW(scope.add(op::Matmul{}, {rows, scope.constant(TensorData::full({37, 2}, 0, DType::f32))}));
  CHECK_THROWS_WITH(ops::Conv3D{}.build(x, scope.constant(TensorData::full({1, 1, 1, 2, 2}, 1, DType::f32)), scope),
                    says("3 channels"));
}

TEST_CASE("a graph refuses another graph's values, though they look like its own", "[graph]") {
  const graph::Scope one;
  const graph::Scope other;
  const auto own = one.placeholder("x", {2});
  const auto foreign = other.placeholder("x", {2});
  CHECK_THROWS_WITH(one.add(op::Unary{}, {foreign}), says("not a value of this graph"));
  CHECK_THROWS_WITH(one.graph().add_output(foreign), says("not a value of this graph"));
  one.add(op::Unary{}, {own});
  CHECK_THROWS_WITH(one.with_control_dependencies({other.add(op::Unary{}, {foreign})}), says("not an operation"));
  graph::Graph copy = one.graph();
  CHECK_NOTHROW(copy.add(op::Unary{}, {own}));
  CHECK_NOTHROW(copy.add(op::Unary{}, {TensorDescription{0, {2}}}));
}

TEST_CASE("an optional operand keeps its place when the one before it is left out", "[graph]") {
  using Maybe = std::optional<int>;
  using Operands = detail::TypeList<TensorMeta, op::OptionalMeta, op::OptionalMeta, op::OptionalMeta>;
  const auto digits = [](int x, Maybe a, Maybe b, Maybe c) {
    return 1000 * x + 100 * a.value_or(0) + 10 * b.value_or(0) + c.value_or(0);
  };
  for (int given = 0; given < 8; ++given) {
    const auto maybe = [&](int place) { return (given >> place & 1) != 0 ? Maybe(place + 2) : Maybe(); };
    detail::OperandWriter<int> flat;
    flat.put(1);
    for (int place = 0; place < 3; ++place) flat.put(maybe(place));
    CHECK(detail::call_flat(Operands{}, std::span(flat.present), flat.absent, digits)[0] ==
          digits(1, maybe(0), maybe(1), maybe(2)));
  }
  CHECK_THROWS_WITH(graph::AnyOp(op::Linear{}).without_operands(0b10), says("input 1 is left out"));
}

}  // namespace kiln::test
