#include "cli/trained_model.hpp"

namespace kiln::cli {

int run_command(const EvalFlags& flags) {
  const Engine& engine = flags.compute.start();
  const TrainedModel trained(flags.trained);
  const auto [test, is_whole] = data::open_test_set(flags.data, trained.open_options());
  const train::Confusion confusion =
      classify(trained.predictor(engine, test.samples()), Batches(test, {.batch_size = flags.batch_size}));
  if (flags.compute.json)
    say(Json::object({{"test_accuracy", confusion.accuracy()},
                      {"test_loss", confusion.loss()},
                      {"samples", confusion.samples()},
                      {"has_test_split", !is_whole}})
            .dump());
  else
    say(detail::text("test accuracy {:.4f}, test loss {:.4f}, on {} samples{}", confusion.accuracy(), confusion.loss(),
                     confusion.samples(), is_whole ? ": all of the data, which has no labelled test split" : ""));
  return 0;
}

}  // namespace kiln::cli
