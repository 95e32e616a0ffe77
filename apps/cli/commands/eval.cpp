#include "cli/scoreboard.hpp"
#include "cli/trained_model.hpp"

namespace kiln::cli {
namespace {

/// The held-out tenth of `whole`, if that is what is to be scored.
std::optional<data::LabelledSet> held_out_part(const EvalFlags& flags, const ModelCard& card,
                                               const data::LabelledSet& whole) {
  if (flags.split == "all") return std::nullopt;
  if (flags.seed) return whole.held_out(*flags.seed);
  if (card.held_out && whole.size() > 1) {
    data::LabelledSet part = whole.held_out(card.held_out->seed);
    if (part.fingerprint() == card.held_out->fingerprint) return part;
  }
  detail::require(flags.split == "auto",
                  "{} records no tenth that was held out of this data; --seed gives that of the run",
                  flags.trained.weights);
  return std::nullopt;
}

}  // namespace

int run_command(const EvalFlags& flags) {
  const Engine& engine = flags.compute.start();
  const TrainedModel trained(flags.trained);
  const auto [examples, is_whole] = data::open_test_set(flags.data, trained.open_options());
  if (!is_whole && flags.split != "auto") throw UsageError("this data has a test split, so --split does not apply");
  const std::optional<data::LabelledSet> held_out =
      is_whole ? held_out_part(flags, trained.card(), examples) : std::nullopt;
  const data::LabelledSet& test = held_out ? *held_out : examples;

  Scoreboard scores(trained.card());
  scores.add_all(trained.predictor(engine, test.samples()), Batches(test, {.batch_size = flags.batch_size}));
  const std::string_view which = held_out   ? ": the tenth that training held out"
                                 : is_whole ? ": all of the data, which has no labelled test split"
                                            : "";
  say(flags.compute.json
          ? scores
                .json(Json::object(
                    {{"samples", test.size()}, {"has_test_split", !is_whole}, {"held_out", held_out.has_value()}}))
                .dump()
          : detail::text("{}, on {} samples{}", scores.summary(), test.size(), which));
  return 0;
}

}  // namespace kiln::cli
