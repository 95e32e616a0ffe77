#include "kiln/train.hpp"
#include "support.hpp"

namespace kiln::test {
namespace {

struct LineFit {
  train::TrainResult fit(train::TrainOptions options, double lr = 0.1) {
    options.prints_progress = false;
    optim::SGD<Training> sgd{{.lr = lr}};
    const data::Loader loader(data::ArrayDataset(points.data(), sum(points, 1).data()), {.batch_size = 8});
    return train::Trainer(model, sgd, train::Regression<2>{}, std::move(options)).fit(loader, loader);
  }
  TensorData weight() const { return nn::state_dict(model).at("weight"); }

  Tensor<Base, 2> points = (seed(5), Tensor<Base, 2>::randn({17, 2}));
  nn::Linear<Training> model{{2, 1}};
};

}  // namespace

TEST_CASE("an error is monitored downward, and the best weights can be restored", "[train]") {
  const train::TrainResult improving =
      LineFit().fit({.epochs = 6, .metrics = {train::mean_absolute_error()}, .monitor = "mae", .patience = 1});
  CHECK(improving.best_epoch == 6);

  const Scratch scratch;
  const train::RunFolder folder(scratch / "run", false);
  LineFit short_run;
  short_run.fit({.epochs = 2});
  for (const train::RunFolder* where : {&folder, static_cast<const train::RunFolder*>(nullptr)}) {
    LineFit run;
    const auto spoil = [&](const train::StepReport& report) {
      if (report.step > 6) run.model.weight.set(Tensor<Training, 2>::full({1, 2}, 9));
    };
    CHECK(run.fit({.epochs = 9, .patience = 2, .folder = where, .on_step = spoil, .restore_best = true}).best_epoch ==
          2);
    CHECK(run.weight() == short_run.weight());
  }
  CHECK(io::read_safetensors(folder.weights_file()).tensors.at("weight") == short_run.weight());
}

TEST_CASE("passes add up to the step of the whole batch, also of one with fewer samples", "[train]") {
  LineFit whole;
  const double loss = whole.fit({.epochs = 2, .max_grad_norm = 0.5}).epochs.back().train_loss;
  LineFit parts;
  CHECK(parts.fit({.epochs = 2, .max_grad_norm = 0.5, .accumulate = 3}).epochs.back().train_loss == Approx(loss));
  CHECK(error_of(parts.weight(), whole.weight()) < 1e-6);
  CHECK_THROWS_WITH(parts.fit({.accumulate = 9}), says("cannot be split"));
}

TEST_CASE("warm-up scales the first steps, and the weight average is what remains", "[train]") {
  CHECK(LineFit().fit({.steps = 3, .warmup_steps = 6}).epochs[0].lr == Approx(0.1 * 2 / 6));

  LineFit run;
  double expected = 0;
  const auto follow = [&](const train::StepReport& report) {
    const auto step = static_cast<double>(report.step);
    expected = std::lerp(static_cast<double>(run.weight().to_vector<float>()[0]), expected,
                         report.step == 1 ? 0 : std::min(0.3, step / (step + 9)));
  };
  run.fit({.epochs = 2, .on_step = follow, .weight_average = 0.3});
  CHECK(run.weight().to_vector<float>()[0] == Approx(expected));
}

TEST_CASE("a finished run goes on for more steps, but at another learning rate only if that is meant", "[train]") {
  const Scratch scratch;
  const train::RunFolder folder(scratch / "run", true);
  LineFit whole;
  whole.fit({.steps = 8, .weight_average = 0.5});
  LineFit().fit({.steps = 4, .folder = &folder, .weight_average = 0.5});
  LineFit rest;
  CHECK(rest.fit({.steps = 8, .folder = &folder, .weight_average = 0.5}).epochs.size() == 3);
  CHECK(rest.weight() == whole.weight());
  CHECK_THAT(io::read_file(folder.events_file()), says("train/loss") && says("val/loss"));
  CHECK_THROWS_WITH(rest.fit({.steps = 9, .folder = &folder, .weight_average = 0.5}, 0.2), says("`allow_lr_change`"));
  CHECK(
      rest.fit({.steps = 9, .folder = &folder, .weight_average = 0.5, .allow_lr_change = true}, 0.2).epochs.back().lr ==
      0.2);
}

}  // namespace kiln::test
