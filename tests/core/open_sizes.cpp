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
    return x + unsqueeze(arange<B, Float>(x.size(1)), 0);
  };
  CHECK_THROWS_WITH(replayed(add_positions, Tensor<Base, 2>::zeros({1, 4})),
                    says("the input 'x' is fed [1, 4], but must be [-1, 1]") && says("dim 1 was open"));
  CHECK(replayed(add_positions, Tensor<Base, 2>::ones({3, 1})).to_vector<float>() == Floats{1, 1, 1});

  graph::Recorder recorder;
  const auto x = recorder.input<Autodiff<graph::Capture>, 2>("x", {-1, 3}).require_grad();
  recorder.output("dx", mean(x * x).backward().at(x));
  CHECK_THROWS_WITH(graph::execute<Base>(recorder.graph(), {{"x", Tensor<Base, 2>::ones({4, 3}).primitive()}}),
                    says("must be [1, 3]"));
}

TEST_CASE("each way to read an open size fixes it, and no other", "[graph]") {
  CHECK(shape_after([](const Captured& x) { return x / x.shape()[0]; }) == Dims{1, -1});
  CHECK(shape_after([](const Captured& x) { return x / x.meta().shape.from(1).numel(); }) == Dims{-1, 1});
  CHECK(shape_after([](const Captured& x) { return x / x.numel(); }) == Dims{1, 1});
  CHECK(shape_after([](const Captured& x) { return x + rand_like(x); }) == Dims{1, 1});
  CHECK(shape_after([](const Captured& x) { return x + Captured::ones(x.shape().with(0, 1)); }) == Dims{-1, 1});
  CHECK(shape_after([](const Captured& x) { return x * transpose(x).size(0); }) == Dims{-1, 1});
  CHECK(shape_after([](const Captured& x) { return x * slice(x, 1, 5000, 5002).size(1); }) == Dims{-1, 1});
  CHECK(shape_after([](const Captured& x) { return x * flatten<0>(x).size(0); }) == Dims{1, 1});
  CHECK(shape_after([](const Captured& x) { return x.shape() == Shape{1, 1} ? x : -x; }) == Dims{1, 1});
  CHECK(shape_after([](const Captured& x) { return split(x, 2, 1)[0]; }) == Dims{-1, 1});
  CHECK(shape_after([](const Captured& x) { return x * sum(x, 1, keepdim).shape()[1]; }) == Dims{-1, -1});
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
