#include "kiln/graph.hpp"

#include "kiln/models.hpp"
#include "support.hpp"

namespace kiln::test {
namespace {

using graph::Capture;

/// Moves every number and switch off its default, so that a field which is lost would show.
Json nudged(const Json& json) {
  if (json.type() == Json::Type::number)
    return json.number().is_integer() ? Json(json.integer() / 2 + 3) : Json(json.real() + 0.125);
  if (json.type() == Json::Type::boolean) return !json.boolean();
  if (json.type() != Json::Type::array && json.type() != Json::Type::object) return json;
  Json result = json.type() == Json::Type::array ? Json::array() : Json::object();
  if (json.type() == Json::Type::array) {
    for (const Json& item : json.items()) result.push_back(nudged(item));
  } else {
    for (const std::string& key : json.keys()) result.add(key, key == "data" ? json.at(key) : nudged(json.at(key)));
  }
  return result;
}

template <Described T>
bool survives(const T& value) {
  const T copy = from_json<T>(Json::parse(to_json(value).dump()));
  return copy == value && std::hash<T>{}(copy) == std::hash<T>{}(value) && to_string(copy) == to_string(value);
}

template <class O>
bool round_trips() {
  const Json changed = nudged(to_json(O{}));
  return survives(from_json<O>(changed)) && to_json(from_json<O>(changed)) == changed;
}

StateDict run_on_base(const graph::Graph& graph, const StateDict& inputs) {
  graph::Values<Base> fed;
  for (const auto& [name, data] : inputs) fed[name] = Value<Base>::from(data, {});
  StateDict outputs;
  for (const auto& [name, value] : graph::execute<Base>(graph, std::move(fed))) outputs[name] = Base::read(value);
  return outputs;
}

std::string graph_with(const std::string& nodes, const std::string& version = "1") {
  return R"({"format": "kiln-graph", "version": )" + version +
         R"(, "inputs": [{"name": "x", "shape": [2]}], "nodes": [)" + nodes + R"(], "outputs": ["y"]})";
}

}  // namespace

TEST_CASE("every op is copied, compared, hashed, printed and stored as JSON", "[graph]") {
  const auto checks = []<class... O>(detail::TypeList<O...>) {
    return std::vector{std::pair(O::name, &round_trips<O>)...};
  }(op::All{});
  for (const auto& [name, check] : checks) {
    INFO(name);
    CHECK(check());
  }
  const Conv3dOptionsDescription options = ConvOptions<3>{{1, 2, 3}, {{1, 0}, 2, 3}, 2, 4};
  CHECK(survives(options));
  CHECK(fmt::format("{}", options) ==
        "ConvOptions(stride=[1, 2, 3], padding=[[1, 0], 2, 3], dilation=[2, 2, 2], groups=4)");
  CHECK(options != ConvOptions<3>{});
  CHECK(survives(op::Full{{2}, std::nan("")}));
  CHECK(survives(op::Constant{TensorData::from<std::int64_t>({INT64_MAX, -1}, {2, 1})}));
  CHECK(from_json<MaxPoolOptions<1>>(Json::parse(R"({"kernel_size": 3})")).stride == 3);
}

TEST_CASE("a max pool's backward description is added, run, and read back from a capture", "[graph]") {
  const graph::Scope scope;
  const auto x = scope.placeholder("x", {1, 1, 2, 2});
  const auto pooled = scope.add(op::MaxPoolWithIndices<2>{{2}}, {x});
  const MaxPool2dWithIndicesBackwardDescription given{
      .x = x, .grad = pooled.outputs[0], .indices = pooled.outputs[1], .kernel_size = 2};
  CHECK(survives(given));
  scope.graph().add_output(scope.add(given), "dx");
  CHECK(
      run_on_base(scope.graph(), {{"x", TensorData::from<float>({1, 5, 2, 3}, x.shape)}}).at("dx").to_vector<float>() ==
      Floats{0, 5, 0, 0});

  graph::Recorder recorder;
  const auto input = recorder.input<Autodiff<Capture>, 4>("x", {2, 3, 5, 5}).require_grad();
  recorder.output("dx", sum(max_pool2d(input, {.kernel_size = 3, .stride = 2, .padding = 1})).backward().at(input));
  const MaxPool2dWithIndicesBackwardDescription found =
      recorder.graph().describe<op::MaxPoolWithIndicesBackward<2>>().at(0);
  CHECK(found.padding == Padding<2>(1));
  CHECK(found.indices.meta() == TensorMeta{{2, 3, 3, 3}, DType::i64});
  CHECK(found.out.shape == input.shape());
  CHECK_THROWS_WITH(input.data(), says("has no values"));
}

TEST_CASE("scopes name nodes, check shapes, and run control inputs but no unneeded node", "[graph]") {
  const graph::Scope root;
  const graph::Scope scope = root.sub_scope("block");
  const auto input = scope.placeholder("input", {1, 4, 4, 4, 1});
  const auto filter = scope.constant(TensorData::full({2, 2, 2, 1, 1}, 1, DType::f32));
  const auto forward = ops::Conv3D{}.strides({1, 2, 2, 2, 1}).padding("SAME").build(input, filter, scope);
  const auto bad_label = root.add(op::OneHot{2}, {root.constant(TensorData::scalar<std::int64_t>(5))});
  auto builder =
      ops::Conv3DBackpropInput{}.T(DType::f32).strides({1, 2, 2, 2, 1}).padding("SAME").dilations({1, 1, 1, 1, 1});
  root.graph().add_output(builder.build(input, filter, forward, root.sub_scope("block")));
  const StateDict ones{{"block/input", TensorData::full(input.shape, 1, DType::f32)}};
  CHECK(run_on_base(root.graph(), ones).at("block_1/conv3d_backprop_input") ==
        TensorData::full(input.shape, 8, DType::f32));

  root.graph().add_output(builder.add_control_input(bad_label).build(input, filter, forward, scope));
  CHECK_THROWS_WITH(run_on_base(root.graph(), ones), says("node 'one_hot'") && says("label 5"));
  CHECK_THROWS_WITH(ops::Conv3DBackpropFilter{}.build(input, filter, forward, scope),
                    says("block/conv3d_backprop_filter") && says("out_backprop"));
  CHECK_THROWS_WITH(builder.T(DType::f64).build(input, filter, forward, scope), says("T is f64"));
  CHECK_THROWS_WITH(run_on_base(root.graph(), {}), says("no tensor is fed for the input 'block/input'"));
}

TEST_CASE("a captured ResNet-18, saved and reloaded, gives the eager logits and gradients", "[graph]") {
  const auto model = models::ResNet18<Training>::make({{3, 40, 40}, 4});
  StateDict inputs = nn::state_dict(model);
  const auto x = Tensor<Training, 4>::randn({3, 3, 40, 40});
  inputs["x"] = x.data();

  graph::Recorder recorder;
  auto recorded = to_backend<Autodiff<Capture>>(model);
  recorder.make_inputs(recorded);
  const auto logits = recorded.forward(recorder.input<Autodiff<Capture>, 4>("x", x.shape().dims()));
  const auto gradients = sum(square(logits)).backward();
  recorder.output("logits", logits);
  nn::walk(recorded, [&](const std::string& name, nn::AnyParameter auto& parameter) {
    recorder.output(name + ".grad", gradients.at(parameter));
  });
  const Scratch scratch;
  graph::save_graph(recorder.graph(), scratch / "graph.json");
  const StateDict found = run_on_base(graph::load_graph(scratch / "graph.json"), inputs);

  const auto eager = model.forward(x);
  const auto expected = sum(square(eager)).backward();
  CHECK(error_of(found.at("logits"), eager.data()) < 1e-5);
  nn::walk(model, [&](const std::string& name, const nn::AnyParameter auto& parameter) {
    CHECK(error_of(found.at(name + ".grad"), expected.at(parameter).data()) < 1e-4);
  });
}

TEST_CASE("the gradients of many slices go into one array, and not each into one of its own", "[graph]") {
  graph::Recorder recorder;
  const auto x = recorder.input<Autodiff<Capture>, 2>("x", {20, 3}).require_grad();
  auto total = sum(select(x, 0, 0));
  for (std::int64_t t = 1; t < 20; ++t) total = total + sum(square(select(x, 0, t)));
  recorder.output("dx", total.backward().at(x));
  const graph::Graph& graph = recorder.graph();
  const auto makes_a_whole_array = [&](const graph::Graph::Node& node) {
    return node.op.name() != "slice_assign" && graph.values()[node.outputs[0]].meta.shape == x.shape();
  };
  CHECK(std::ranges::count_if(graph.nodes(), makes_a_whole_array) == 1);
}

TEST_CASE("version 1 of the graph format opens, with its nodes in any order", "[graph]") {
  const graph::Graph graph = graph::load_graph(test_file("graph_v1.json"));
  CHECK(run_on_base(graph, {{"x", TensorData::from<float>({1, 2, 3, 4, 0, 0, 0, 0}, {2, 1, 4})}})
            .at("y")
            .to_vector<float>() == Floats{6, 14, 0, 0});
  CHECK_THAT(graph::graph_table(graph), says("conv") && says("16"));
  CHECK_THAT(graph::to_dot(graph), says(R"(label="a \"pool\" \\N &amp; more\n)") && says("dashed"));
}

TEST_CASE("a bad graph file is refused, naming the node", "[graph]") {
  const auto refusal = [](const std::string& text) {
    run_on_base(graph::parse_graph(text), {{"x", TensorData::full({2}, 0, DType::f32)}});
  };
  CHECK_THROWS_WITH(refusal(graph_with("", "3")), says("version 3"));
  CHECK_THROWS_WITH(
      refusal(graph_with(
          R"({"op": "relu", "inputs": ["a"], "outputs": ["y"]}, {"op": "relu", "inputs": ["a"], "outputs": ["a"]})")),
      says("node 'a': it is part of a cycle"));
  CHECK_THROWS_WITH(refusal(graph_with(R"({"op": "rellu", "inputs": ["x"], "outputs": ["y"]})")),
                    says("node 'y': there is no op called 'rellu'"));
  CHECK_THROWS_WITH(
      refusal(graph_with(R"({"op": "sum", "inputs": ["x"], "outputs": ["y"], "attributes": {"dim": 0}})")),
      says("'dim' is unknown"));
  CHECK_THROWS_WITH(refusal(graph_with(R"({"op": "add", "inputs": ["x"], "outputs": ["y"]})")),
                    says("has 1 inputs, but needs 2"));
  CHECK_THROWS_WITH(
      refusal(graph_with(R"({"op": "full", "outputs": ["y"], "attributes": {"shape": [9999999, 9999999]}})")),
      says("node 'y'") && says("memory"));
}

TEST_CASE("the executor frees each value after its last use", "[graph]") {
  const graph::Scope scope;
  TensorDescription value = scope.placeholder("x", {1 << 20});
  for (int i = 0; i < 300; ++i) value = scope.add(op::Binary{BinaryKind::maximum}, {value, value});
  scope.graph().add_output(value, "y");
  const std::size_t peak_before = detail::buffer_pool::usage().peak_live;
  CHECK(run_on_base(scope.graph(), {{"x", TensorData::full(value.shape, 1, DType::f32)}}).size() == 1);
  CHECK(detail::buffer_pool::usage().peak_live <= peak_before + (16 << 20));
}

}  // namespace kiln::test
