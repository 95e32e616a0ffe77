// Trains the demo MLP on the plain backend.

#include <kiln/data/vision.hpp>
#include <kiln/train.hpp>

#include "../backend.hpp"
#include "kiln/models.hpp"

using namespace kiln;

int main() {
  return run_example([] {
    const data::Splits splits = data::open_splits("");
    auto mlp = models::Mlp<Training>::make({splits.train.sample_shape(), 10});
    optim::Adam<Training> adam{{.lr = 3e-3}};
    train::Trainer trainer(mlp, adam, train::Classification<4>{}, {.steps = 30, .metrics = {train::accuracy()}});
    const train::TrainResult result = trainer.fit(data::Loader(splits.train), data::Loader(splits.test));
    return result.epochs.back().validation.at("accuracy") > 0.6;
  });
}
