#include "kiln/graph/compile.hpp"
#include "kiln/graph/inspect.hpp"
#include "programs.hpp"

namespace kiln::test {
namespace {

template <class B>
Tensor<B, 4> recorded_pictures() {
  return Tensor<B, 4>::from(recorded_for("classifier").at("x"));
}

std::string either_classifier() { return program_file(GENERATE("classifier", "classifier_core")); }

}  // namespace

TEST_CASE("a program from training mode updates its batch norms and draws its dropout", "[pt2]") {
  const auto model = pt2::Model<Base>::load(either_classifier());
  const auto first = model.forward(recorded_pictures<Base>());
  const StateDict state = nn::state_dict(model);
  for (const std::string name : {"norm.running_mean", "norm.running_var", "norm.num_batches_tracked"})
    CHECK(error_of(state.at(name), recorded_for("classifier").at(name)) < 1e-6);
  CHECK(!allclose(model.forward(recorded_pictures<Base>()), first));
}

TEST_CASE("in evaluation mode, a program does what its module does after eval()", "[pt2]") {
  const auto model = pt2::Model<Training>::load(either_classifier());
  const TensorData expected = recorded_for("classifier").at("evaluated");
  const auto x = recorded_pictures<Base>();
  const auto evaluated = inner(model);
  CHECK(error_of(evaluated.forward(x).data(), expected) < 1e-5);
  CHECK(nn::state_dict(evaluated) == nn::state_dict(model));
  CHECK_THAT(graph::graph_table(evaluated.plan({{"x", x.primitive()}})), says("conv") && !says("batch_norm"));
  CHECK(error_of(compile(model).forward(x).data(), expected) < 1e-5);
  CHECK_NOTHROW(compile(model).plan(x));
}

TEST_CASE("a program trains, but for what is frozen", "[pt2]") {
  auto model = pt2::Model<Training>::load(either_classifier());
  nn::freeze(model, "norm");
  const StateDict before = nn::state_dict(model);
  const auto x = recorded_pictures<Training>();
  const auto labels = remainder(arange<Training>(6), 5);
  optim::Adam<Training> adam{{.lr = 0.02}};
  for (int step = 0; step < 60; ++step) adam.step(model, nll_loss(model.forward(x), labels).backward());
  CHECK(equal(argmax(inner(model).forward(x.inner()), 1), labels.inner()));
  // The conv's bias had requires_grad off.
  for (const auto& [name, data] : nn::state_dict(model)) {
    CAPTURE(name);
    CHECK((data == before.at(name)) == (name.starts_with("norm") || name == "conv.bias"));
  }
}

TEST_CASE("tied weights are one parameter, and a state dict has both their names", "[pt2]") {
  auto model = pt2::Model<Base>::load(either_classifier());
  CHECK(nn::parameter_count(model) == 40 + 8 + 36 * 37 + 5 * 37);
  StateDict state = nn::state_dict(model);
  CHECK(state.at("second.weight") == state.at("first.weight"));
  CHECK_NOTHROW(nn::load_state_dict(model, state));
  state.erase("first.weight");
  state.at("second.weight") = TensorData::full({36, 36}, 2, DType::f32);
  nn::load_state_dict(model, state);
  CHECK(nn::state_dict(model).at("first.weight") == state.at("second.weight"));
}

TEST_CASE("a program within another model keeps its ties", "[pt2]") {
  const Scratch folder;
  struct Tuned {
    pt2::Model<Base> body = pt2::Model<Base>::load(program_file("classifier"));
    nn::Linear<Base> head{{5, 2}};
  } model;
  CHECK(nn::state_dict(model).contains("body.second.weight"));
  CHECK_NOTHROW(nn::freeze(model, "body.second"));
  nn::quantize(model);
  CHECK(detail::quantized_weights(model).size() == 3);
  save(model, folder / "int8.safetensors");
  CHECK(!io::read_safetensors(folder / "int8.safetensors").tensors.contains("body.second.weight"));
  Tuned again;
  load(again, folder / "int8.safetensors");
  CHECK(error_of(nn::state_dict(again).at("body.second.weight"), nn::state_dict(model).at("body.first.weight")) < 1e-6);
}

TEST_CASE("dropout that the core operators spell out is off in evaluation mode", "[pt2]") {
  const auto model = pt2::Model<Training>::load(program_file("regression"));
  const auto x = Tensor<Training, 4>::ones({32, 64, 1, 1});
  CHECK(stddev(model.forward<1>(x)).item() > 2);
  CHECK(inner(model).forward<1>(x.inner()).to_vector() == Floats(32, 64));
}

TEST_CASE("a squeeze keeps an open axis of size 1", "[pt2]") {
  const auto model = pt2::Model<Base>::load(program_file("regression"));
  CHECK(model.forward<1>(Tensor<Base, 4>::ones({1, 64, 1, 1})).shape() == Shape{1});
}

TEST_CASE("a program's linear layers are quantized", "[pt2]") {
  auto model = inner(pt2::Model<Training>::load(either_classifier()));
  nn::quantize(model);
  CHECK(detail::quantized_weights(model).size() == 2);
  const double error =
      error_of(model.forward(recorded_pictures<Base>()).data(), recorded_for("classifier").at("evaluated"));
  CHECK((error > 1e-5 && error < 1e-2));
}

TEST_CASE("a program has second derivatives, in f64", "[pt2]") {
  const StateDict expected = recorded_for("potential");
  const auto model = pt2::Model<Training>::load(program_file("potential"));
  const auto positions = Tensor<Autodiff<Training>, 2>::from(expected.at("positions")).require_grad();
  const auto forces = outer(model).forward<0>(positions).backward().at(positions);
  CHECK(error_of(forces.data(), expected.at("forces")) < 1e-12);
  const auto gradients = sum(forces * forces).backward();
  CHECK(error_of(gradients.at(model.parameters.higher.higher.fields[0]).data(), expected.at("net.0.weight.grad")) <
        1e-12);
}

TEST_CASE("buffers carry a program's state from call to call, also under compile", "[pt2]") {
  auto model = pt2::Model<Base>::load(program_file("writes"));
  nn::freeze(model, "*");
  const auto x = Tensor<Base, 2>::ones({2, 3});
  const auto count = Tensor<Base, 1, Int>::zeros({2});
  const auto last_output = [](const auto& program, const auto& given, const auto& counted) {
    using Vector = Tensor<typename std::remove_cvref_t<decltype(given)>::Backend, 1>;
    return Vector(program.run({{"x", given.primitive()}, {"count", counted.primitive()}}).at("output_4"));
  };
  const auto compiled = compile(model, last_output);
  for (const float expected : {3.F * 1, 5.F * 2, 7.F * 3}) {
    CHECK(last_output(model, x, count).to_vector() == Floats(3, expected));
    CHECK(compiled.forward(x, count).to_vector() == Floats(3, expected));
  }
  CHECK_THROWS_WITH(compiled.plan(x, count), says("it changes its buffer"));
  CHECK(nn::state_dict(model).size() == 1);  // the other is not persistent
}

TEST_CASE("a classifier loses its last activation, and may get a new last layer", "[pt2]") {
  const pt2::File file = pt2::File::open(either_classifier());
  CHECK(file.program.ending() == pt2::Ending::softmax);
  const auto outputs_of = [](const pt2::File& given) {
    return inner(pt2::Model<Training>::from(given)).forward(recorded_pictures<Base>());
  };
  const auto logits = outputs_of(file.as_classifier());
  CHECK(!allclose(logits, outputs_of(file)));
  CHECK(error_of(log_softmax(logits, 1).data(), outputs_of(file).data()) < 1e-6);

  const Scratch folder;
  const pt2::File pairs = file.as_classifier().as_classifier(2);
  pt2::Model<Base>::from(pairs).write(folder / "pairs.pt2");
  const pt2::File again = pt2::File::open(folder / "pairs.pt2");
  CHECK(again.program.ending() == pt2::Ending::logits);
  CHECK(outputs_of(again).shape() == Shape{6, 2});
  CHECK(equal(outputs_of(again), outputs_of(pairs)));
  CHECK(error_of(outputs_of(again.with_scaled_output({3, 3}, {1, 1})).data(), (outputs_of(again) * 3 + 1).data()) <
        1e-6);
}

}  // namespace kiln::test
