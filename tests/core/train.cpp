#include "kiln/train.hpp"

#include <csignal>

#include "support.hpp"

namespace kiln::test {
namespace {

struct SmallRun {
  using Model =
      nn::Sequential<nn::Linear<Training>, nn::BatchNorm<Training>, nn::Dropout<Training>, nn::Linear<Training>>;

  train::TrainResult fit(train::TrainOptions options) {
    options.prints_progress = false;
    options.metrics = {train::accuracy()};
    const data::Loader loader(examples, {.batch_size = 8, .shuffle = true, .seed = order});
    return train::Trainer(model, adam, train::Classification<2>{}, std::move(options)).fit(loader, loader);
  }

  Tensor<Base, 2> points = (seed(2), Tensor<Base, 2>::randn({30, 2}));
  data::ArrayDataset examples{points.data(), argmax(points, 1).data()};
  Model model{{{2, 8}}, {{8}}, {{.p = 0.1}}, {{8, 2}}};
  optim::Adam<Training> adam{{.lr = 0.05}};
  std::uint64_t order = 0;
};

template <Backend B>
struct Masked {
  nn::Linear<B> layer{{2, 3}};
  nn::Buffer<B, 1> mask = Tensor<B, 1>::from({0, 0, -INFINITY}, {3});

  Tensor<B, 2> forward(const Tensor<B, 2>& x) const { return layer.forward(x) + mask.get(); }
};

}  // namespace

TEST_CASE("a NaN gradient stops training at its own step, and is kept out of the weights", "[train]") {
  SmallRun run;
  int steps = 0;
  const auto objective = [&](const auto& model, const data::Example& batch) {
    const auto& hidden = std::get<0>(model.layers());
    return train::Classification<2>{}(model, batch).loss + sum(sqrt(square(hidden.weight) * (++steps == 3 ? 0 : 1)));
  };
  train::Trainer trainer(run.model, run.adam, objective, {.prints_progress = false});
  const data::Loader loader(run.examples, {.batch_size = 8});
  CHECK_THROWS_WITH(trainer.fit(loader), says("the gradient of '0.weight' is NaN at step 3"));
  CHECK(all(isfinite(std::get<0>(run.model.layers()).weight)).item());
  steps = 2;
  CHECK_THROWS_WITH(trainer.step(*loader.epoch(0).begin()), says("the gradient of '0.weight' is NaN"));
}

TEST_CASE("a run that is stopped and resumed ends bit for bit like an undisturbed one", "[train]") {
  SmallRun calm;
  const optim::PlateauSchedule halving{.gamma = 0.5, .patience = 0, .threshold = 0.9};
  const train::TrainResult expected = calm.fit({.steps = 14, .plateau = halving});
  CHECK(expected.epochs.back().lr == 0.05 / 4);
  CHECK(expected.epochs.back().validation.at("accuracy") > 0.8);

  const Scratch scratch;
  for (const std::int64_t stop_after : {2, 9, 99}) {
    SmallRun stormy;
    const train::RunFolder folder(scratch / "run", true);
    const train::StopSignals signals;
    const auto interrupt = [&](const train::StepReport& report) {
      for (int i = 0; i < 2 && report.step == stop_after; ++i) std::raise(SIGTERM);  // twice, as `timeout` does
    };
    CHECK(stormy.fit({.steps = 14, .plateau = halving, .folder = &folder, .on_step = interrupt}).signal ==
          (stop_after < 14 ? SIGTERM : 0));
    if (stop_after < 14) continue;
    CHECK(io::read_safetensors(folder.weights_file()).tensors == nn::state_dict(calm.model));
    CHECK(std::ranges::count(io::read_file(folder.metrics_file()), '\n') == 4);
    CHECK_THROWS_WITH(train::RunFolder(scratch / "run", true), says("another process"));
    CHECK_THROWS_WITH(stormy.fit({.steps = 13, .folder = &folder}), says("`steps` was 14, but is now 13"));
    stormy.order = 1;
    CHECK_THROWS_WITH(stormy.fit({.steps = 14, .folder = &folder}), says("`seed` was 0, but is now 1"));
  }
  CHECK_THROWS_WITH(train::RunFolder(scratch / "run", false), says("`resume`"));
}

TEST_CASE("training stops early, and keeps the best weights", "[train]") {
  const Scratch scratch;
  const train::RunFolder folder(scratch / "run", false);
  SmallRun run;
  StateDict best;
  double best_loss = INFINITY;
  const auto remember = [&](const train::EpochReport& report) {
    if (report.validation.at("loss") < best_loss) best = nn::state_dict(run.model);
    best_loss = std::min(best_loss, report.validation.at("loss"));
  };
  const train::TrainResult result =
      run.fit({.epochs = 500, .max_grad_norm = 1, .patience = 2, .folder = &folder, .on_epoch = remember});
  CHECK(result.stopped_early);
  CHECK(std::ssize(result.epochs) == result.best_epoch + 2);
  CHECK(io::read_safetensors(folder.best_weights_file()).tensors == best);
}

TEST_CASE("batches take the model's dtype, and a mask of infinities can be saved", "[train]") {
  const Scratch scratch;
  const train::RunFolder folder(scratch / "run", false);
  auto model = to(Masked<Training>(), DType::f64);
  optim::SGD<Training> sgd;
  train::Trainer(model, sgd, train::Classification<2>{}, {.epochs = 1, .folder = &folder, .prints_progress = false})
      .fit(data::Loader(SmallRun().examples));
  CHECK(io::read_safetensors(folder.weights_file()).tensors == nn::state_dict(model));
}

}  // namespace kiln::test
