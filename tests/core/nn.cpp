#include "kiln/models.hpp"
#include "support.hpp"

// Outside the namespace, only argument-dependent lookup finds the comparison.
static_assert(std::equality_comparable<kiln::nn::LinearOptions> &&
              std::equality_comparable<kiln::nn::init::KaimingOptions> &&
              std::equality_comparable<kiln::optim::AdamOptions> &&
              std::equality_comparable<kiln::optim::StepSchedule>);

namespace kiln::test {

template <class B>
class Hidden {
 public:
  void visit(const auto& field) { field("scale", scale_); }

 private:
  nn::Parameter<B, 0> scale_ = Tensor<B, 0>::randn({});
};

template <class B>
struct VisitedByItem {
  void visit(const auto& field) {
    for (std::size_t i = 0; i < layers.size(); ++i) field(std::to_string(i), layers[i]);
  }

  std::vector<nn::Linear<B>> layers;
};

template <Backend B>
struct Everything {
  std::vector<nn::Linear<B>> list{{{.in_features = 2, .out_features = 2, .bias = false}}};
  std::array<nn::Parameter<B, 1>, 2> pair{Tensor<B, 1>::ones({1}), Tensor<B, 1>::ones({2})};
  std::tuple<nn::ReLU, nn::BatchNorm<B>> tuple{{}, {{.num_features = 2, .affine = false}}};
  std::optional<nn::Linear<B>> absent = {};
  std::unique_ptr<Hidden<B>> pointer = std::make_unique<Hidden<B>>();
  nn::Ignore<std::map<int, int>> notes = {};
  std::string title = "all kinds of field";
  int depth = 3;
};

template <Backend B>
struct Labelled {
  static constexpr std::string_view type_name = "block";
  std::vector<Labelled> children;
  std::optional<nn::Linear<B>> layer = nn::Linear<B>{{1, 1}};
};

/// Gradient descent that fails on its second call.
struct Failing {
  static constexpr auto slot_names = names("last");
  double lr = 1;
  std::shared_ptr<int> calls = std::make_shared<int>();

  void check() const {}
  template <class B>
  Value<B> update(Value<B> parameter, Value<B> grad, optim::ParameterState<B, 1>& state) const {
    state.slots[0] = grad;
    Value<B> updated = std::move(parameter) - grad;
    if (++*calls == 2) throw std::runtime_error("no luck");
    return updated;
  }
};

/// A backend whose Adam kernel can be made to fail.
struct Fragile : Base {
  static inline bool fails = false;
  using Base::run;
  static std::array<Primitive, 3> run(const op::AdamStep& op, Primitive p, Primitive g, Primitive m, Primitive v) {
    auto results = Base::run(op, std::move(p), std::move(g), std::move(m), std::move(v));
    if (fails) throw std::bad_alloc();
    return results;
  }
};

TEST_CASE("a block with a type_name is trained, saved and converted", "[nn]") {
  const Labelled<Training> model{.children = {{}}};
  CHECK(nn::parameter_count(model) == 4);
  CHECK(nn::state_dict(inner(model)).contains("children.0.layer.bias"));
}

TEST_CASE("a clone has leaves of its own", "[nn]") {
  Everything<Training> model;
  nn::freeze(model, "pair.1");
  const auto target = nn::clone(model);
  CHECK(nn::state_dict(target) == nn::state_dict(model));
  CHECK(target.pair[1].is_frozen());
  const auto gradients = sum(model.pair[0] + target.pair[0] * 10).backward();
  CHECK(gradients.at(model.pair[0]).item() == 1);
  CHECK(gradients.at(target.pair[0]).item() == 10);
}

TEST_CASE("a load that is not strict reports what it passed over, and refuses to load nothing", "[nn]") {
  nn::Linear<Base> layer{{1, 1}};
  const TensorData one = TensorData::full({1}, 1, DType::f32);
  nn::LoadReport report;
  nn::load_state_dict(layer, {{"bias", one}, {"extra", one}, {"head", one}},
                      {.skip = "head", .strict = false, .report = &report});
  CHECK(layer.bias->item() == 1);
  CHECK(std::vector{report.missing, report.unused, report.skipped} ==
        std::vector<Names>{{"weight"}, {"extra"}, {"head"}});
  CHECK_THROWS_WITH(nn::load_state_dict(layer, {{"module.bias", one}}, {.strict = false}),
                    says("no name matches") && says("'bias'") && says("'module.bias'"));
}

TEST_CASE("an optimizer refuses loaded state that is for another model", "[optim]") {
  nn::Linear<Training> layer{{1, 1}};
  optim::SGD<Training> sgd;
  sgd.load_state_dict({{"other.step", TensorData::scalar<std::int64_t>(3)}});
  CHECK_THROWS_WITH(sgd.step(layer, sum(layer.weight).backward()), says("such as 'other'"));
}

TEST_CASE("a step that fails leaves the model and the state as they were", "[optim]") {
  nn::Linear<Training> layer{{1, 1}};
  const StateDict before = nn::state_dict(layer);
  optim::Optimizer<Training, Failing> optimizer;
  const auto gradients = sum(layer.weight + *layer.bias).backward();
  CHECK_THROWS_WITH(optimizer.step(layer, gradients), "no luck");
  CHECK(nn::state_dict(layer) == before);
  CHECK(optimizer.state_dict().empty());
  optimizer.step(layer, gradients);
  CHECK(layer.weight.item() == before.at("weight").item<float>() - 1);
}

TEST_CASE("a kernel that fails leaves the parameter whole, and the lost state is not passed over", "[optim]") {
  using B = Autodiff<Fragile>;
  nn::Parameter<B, 1> weight = Tensor<B, 1>::ones({2});
  optim::Adam<B> adam{{.lr = 0.5}};
  adam.step(weight, sum(weight).backward());
  const StateDict saved = adam.state_dict();
  Fragile::fails = true;
  CHECK_THROWS_AS(adam.step(weight, sum(weight).backward()), std::bad_alloc);
  Fragile::fails = false;
  CHECK(weight.to_vector()[0] == Approx(0.5));
  CHECK_THROWS_WITH(adam.step(weight, sum(weight).backward()), says("lost its state"));
  adam.load_state_dict(saved);
  adam.step(weight, sum(weight).backward());
  CHECK(weight.to_vector()[0] == Approx(0).margin(1e-5));
}

TEST_CASE("the walk names every kind of field as PyTorch would", "[nn]") {
  Names found;
  const Everything<Training> model;
  nn::walk(model, [&](const std::string& name, const nn::Stored auto&) { found.push_back(name); });
  CHECK(found == Names{"list.0.weight", "pair.0", "pair.1", "tuple.1.running_mean", "tuple.1.running_var",
                       "tuple.1.num_batches_tracked", "pointer.scale"});
}

TEST_CASE("inner and to_backend keep values and settings, and set the mode", "[nn]") {
  Everything<Training> model;
  model.depth = 4;
  const Everything<Base> deployed = inner(model);
  CHECK(nn::state_dict(deployed) == nn::state_dict(model));
  CHECK(deployed.depth == 4);
  CHECK(std::get<1>(model.tuple).mode.training);
  CHECK_FALSE(std::get<1>(deployed.tuple).mode.training);
  const auto again = to_backend<Training>(deployed);
  CHECK(again.pair[1].is_tracked());
  CHECK(std::get<1>(again.tuple).mode.training);
  CHECK(to(inner(model), DType::f64).list[0].weight.dtype() == DType::f64);
}

TEST_CASE("ResNet-18 has torchvision's names and size", "[nn]") {
  const auto model = models::ResNet18<Base>::make({{3, 224, 224}, 1000});
  CHECK(nn::parameter_count(model) == 11'689'512);
  CHECK(nn::state_dict(model).at("layer2.0.downsample.0.weight").shape() == Shape{128, 64, 1, 1});
}

TEST_CASE("freezing by name stops gradients and statistics", "[nn]") {
  auto model = models::Cnn<Training>::make({{1, 4, 4}, 2});
  nn::freeze(model, "*1");
  const auto gradients = sum(model.forward(Tensor<Training, 4>::randn({3, 1, 4, 4}))).backward();
  CHECK(gradients.size() == 5);
  CHECK(model.bn1.num_batches_tracked.get().item() == 0);
  CHECK(model.bn2.num_batches_tracked.get().item() == 1);
  CHECK_THAT(nn::summary(model), says("conv2") && says("18,432  Conv2d(in_channels=32") && says("frozen"));
  CHECK_THROWS_WITH(nn::freeze(model, "conv"), says("matches 'conv'"));
}

TEST_CASE("initialisers have their published spread", "[nn]") {
  nn::Parameter<Base, 3> weight = Tensor<Base, 3>::zeros({200, 100, 4});
  const auto spread = [&] { return Approx(stddev(weight).item()).epsilon(0.02); };
  nn::init::kaiming_normal(weight);
  CHECK(spread() == std::sqrt(2.0 / 400));
  nn::init::kaiming_uniform(weight, {.negative_slope = 1, .fan = nn::init::Fan::out});
  CHECK(spread() == std::sqrt(1.0 / 800));
  nn::init::xavier_normal(weight, 2);
  CHECK(spread() == 2 * std::sqrt(2.0 / 1200));
  nn::init::xavier_uniform(weight);
  CHECK(max(abs(weight)).item() == Approx(std::sqrt(6.0 / 1200)).epsilon(0.01));
  nn::init::constant(weight, 3);
  CHECK(mean(weight).item() == 3);
  CHECK(max(nn::Linear<Base>{{400, 100}}.weight).item() == Approx(0.05).epsilon(0.01));
}

TEST_CASE("the Dice loss follows its formula", "[nn]") {
  const auto p = Tensor<Base, 3>::from({1, 0.5, 0, 0}, {1, 2, 2});
  const auto t = Tensor<Base, 3>::from({1, 0, 0, 0}, {1, 2, 2});
  CHECK_THAT(dice_loss<Reduction::none>(p, t, 1).to_vector(), Catch::Matchers::Approx(Floats{1 - 3 / 3.5F, 0}));
}

TEST_CASE("layers and optimizers name a bad argument", "[nn]") {
  CHECK_THROWS_WITH((nn::Conv2d<Base>{{.in_channels = 3, .out_channels = 4, .kernel_size = 3, .groups = 2}}),
                    says("Conv2d: groups=2"));
  CHECK_THROWS_WITH((nn::Linear<Base>{{.in_features = 3}}), says("out_features is 0"));
  CHECK_THROWS_WITH((nn::GroupNorm<Base>{{3, 4}}), says("num_groups=3"));
  CHECK_THROWS_WITH(models::Cnn<Base>::make({{1, 8, 8}, 0}), says("out_features is 0"));
  CHECK_THROWS_WITH(optim::Adam<Training>({.beta1 = 1}), says("beta1 is 1"));
  CHECK_THROWS_WITH(optim::SGD<Training>({.nesterov = true}), says("nesterov"));
  CHECK_THROWS_WITH(optim::CosineSchedule{}(0), says("steps"));
}

TEST_CASE("an optimizer has groups, and refuses stale gradients and shared leaves", "[optim]") {
  nn::Linear<Training> layer{{1, 1}};
  nn::init::constant(layer.weight, 1);
  nn::init::constant(*layer.bias, 1);
  optim::SGD<Training> sgd{{.lr = 0.5}};
  sgd.add_group("bias", {.lr = 0.25}).set_lr_factor(2);
  const auto gradients = sum(layer.forward(Tensor<Training, 1>::ones({1}))).backward();
  sgd.step(layer, (gradients + gradients) / 2);
  CHECK(layer.weight.item() == 0);
  CHECK(layer.bias->item() == 0.5);
  CHECK_THROWS_WITH(sgd.step(layer, gradients), says("each step needs new ones"));
  std::vector twins(2, layer);
  CHECK_THROWS_WITH(sgd.step(twins, sum(layer.weight).backward()), says("'0.weight' and '1.weight'"));
}

TEST_CASE("schedules give PyTorch's factors", "[optim]") {
  CHECK(optim::CosineSchedule{4}(1) == Approx((1 + std::sqrt(0.5)) / 2));
  CHECK(optim::WarmUpSchedule{4, 0.2}(1) == Approx(0.4));
  CHECK(optim::StepSchedule{3, 0.5}(7) == 0.25);
  const optim::OneCycleSchedule cycle{10};
  CHECK(cycle(0) == Approx(0.04));
  CHECK(cycle(1) == Approx(0.52));
  CHECK(cycle(2) == Approx(1));
  CHECK(cycle(9) == Approx(4e-6));
  optim::PlateauSchedule plateau{.patience = 1};
  for (const double loss : {2.0, 1.0, 1.0}) CHECK(plateau.observe(loss) == 1);
  CHECK(from_json<optim::PlateauSchedule>(to_json(plateau)).observe(1) == Approx(0.1));
}

TEST_CASE("a model is not converted if a part of it would be lost", "[nn]") {
  CHECK_THROWS_WITH(inner(VisitedByItem<Training>{{{{2, 2}}}}), says("does not visit '0'"));
}

TEST_CASE("an optimizer does not mix the state of two parameters with one name", "[optim]") {
  nn::Parameter<Training, 0> a = Tensor<Training, 0>::ones({});
  nn::Parameter<Training, 0> b = Tensor<Training, 0>::ones({});
  optim::Adam<Training> adam;
  auto gradients = (a * b).backward();
  adam.step(a, gradients);
  CHECK_THROWS_WITH(adam.step(b, gradients), says("another parameter"));
  gradients += (a * b).backward();
  CHECK_NOTHROW(adam.step(a, gradients));
}

TEST_CASE("gradients can be limited to those of one model", "[optim]") {
  const nn::Parameter<Training, 0> weight = Tensor<Training, 0>::full({}, 100);
  const auto x = Tensor<Training, 0>::full({}, 3).require_grad();
  auto own = nn::gradients_of(weight, (weight * x).backward());
  CHECK(optim::clip_grad_norm(own, 1).item() == 3);
}

TEST_CASE("two models are walked together, as for a target network", "[nn]") {
  auto online = models::Cnn<Training>::make({{1, 4, 4}, 2});
  auto target = nn::clone(online);
  nn::init::constant(online.fc2.weight, 5);
  nn::init::constant(target.fc2.weight, 1);
  online.forward(Tensor<Training, 4>::randn({2, 1, 4, 4}));
  nn::lerp_toward(target, online, 0.25);
  CHECK(mean(target.fc2.weight).item() == 2);
  CHECK(target.bn1.num_batches_tracked.get().item() == 1);
  const auto wider = models::Cnn<Training>::make({{1, 4, 4}, 3});
  CHECK_THROWS_WITH(nn::lerp_toward(target, wider, 1), says("'fc2.weight' of shape [2, 128]"));
}

TEST_CASE("a shape error names the layer and the op", "[nn]") {
  const nn::Sequential<nn::ReLU, nn::Linear<Base>> layers{{}, {{3, 4}}};
  CHECK_THROWS_WITH(layers.forward(Tensor<Base, 2>::ones({2, 5})), says("linear: the input [2, 5] has 5 features") &&
                                                                       says("Linear(in_features=3, out_features=4") &&
                                                                       says("layer 1 of a Sequential"));
}

namespace {

template <Backend B>
struct NamedHeads {
  std::map<std::string, nn::Linear<B>> heads{{"size", {{2, 1}}}, {"age", {{2, 3}}}};
  std::map<int, nn::Parameter<B, 1>> offsets{{-1, Tensor<B, 1>::ones({2})}};
  std::map<std::string, double> settings{{"rate", 0.5}};
};

}  // namespace

TEST_CASE("a pattern matches a name or one of its parents", "[nn]") {
  for (const char* pattern : {"*", "layer2", "layer?", "layer[123]", "layer[0-4].*.bias", "l*r[!1]", "*.10", "*ias"})
    CHECK(nn::name_matches(pattern, "layer2.10.bias"));
  for (const char* pattern : {"", "layer", "layer[13]", "layer[^0-4]", "*.1", "bias", "layer2.", "layer\\?", "layer[2"})
    CHECK(!nn::name_matches(pattern, "layer2.10.bias"));
}

TEST_CASE("layers in a map are named by their keys", "[nn]") {
  NamedHeads<Training> model;
  Names names;
  nn::walk(model, [&](const std::string& name, const nn::AnyParameter auto&) { names.push_back(name); });
  CHECK(names == Names{"heads.age.weight", "heads.age.bias", "heads.size.weight", "heads.size.bias", "offsets.-1"});
  model.settings["rate"] = 2;
  CHECK(nn::state_dict(inner(model)) == nn::state_dict(model));
  CHECK(inner(model).settings == model.settings);
}

}  // namespace kiln::test
