#include "cli/scoreboard.hpp"
#include "cli/text_data.hpp"
#include "cli/trained_model.hpp"

namespace kiln::cli {
namespace {

/// The held-out tenth of `size` samples, if that is what is to be scored. `tenth_for` makes it from a seed.
template <class Set>
std::optional<Set> held_out_part(const EvalFlags& flags, const ModelCard& card, std::int64_t size,
                                 const std::function<Set(std::uint64_t)>& tenth_for) {
  if (flags.split == "all") return std::nullopt;
  if (flags.seed) return tenth_for(*flags.seed);
  if (card.held_out && size > 1) {
    Set part = tenth_for(card.held_out->seed);
    if (part.fingerprint() == card.held_out->fingerprint) return part;
  }
  detail::require(flags.split == "auto",
                  "{} records no tenth that was held out of this data; --seed gives that of the run",
                  flags.trained.weights);
  return std::nullopt;
}

void announce_scores(const EvalFlags& flags, const Scoreboard& scores, std::int64_t samples, bool is_whole,
                     bool is_held_out) {
  const std::string_view which = is_held_out ? ": the tenth that training held out"
                                 : is_whole  ? ": all of the data, which has no labelled test split"
                                             : "";
  say(flags.compute.json
          ? scores.json(Json::object({{"samples", samples}, {"has_test_split", !is_whole}, {"held_out", is_held_out}}))
                .dump()
          : detail::text("{}, on {} samples{}", scores.summary(), samples, which));
}

void require_split_applies(const EvalFlags& flags, bool is_whole) {
  if (!is_whole && flags.split != "auto") throw UsageError("this data has a test split, so --split does not apply");
}

void evaluate_samples(const Engine& engine, const EvalFlags& flags, const StoredModel& stored) {
  const TrainedModel trained(stored, flags.trained);
  const auto [examples, is_whole] = data::open_test_set(flags.data, trained.open_options());
  require_split_applies(flags, is_whole);
  const std::optional<data::LabelledSet> held_out =
      is_whole ? held_out_part<data::LabelledSet>(flags, trained.card(), examples.size(),
                                                  [&](std::uint64_t seed) { return examples.held_out(seed); })
               : std::nullopt;
  const data::LabelledSet& test = held_out ? *held_out : examples;
  Scoreboard scores(trained.card());
  scores.add_all(trained.predictor(engine, test.samples()),
                 Batches(test, {.batch_size = flags.batch_size.value_or(64)}));
  announce_scores(flags, scores, test.size(), is_whole, held_out.has_value());
}

void evaluate_text_classifier(const Engine& engine, const EvalFlags& flags, const StoredModel& stored) {
  if (flags.data.empty()) throw UsageError("a text classifier needs --data");
  const ModelCard& card = *stored.card;
  const auto open = [&](bool holds_out, std::uint64_t seed) {
    text::TextSplits splits = text::open_text_splits(
        flags.data, {.text_column = flags.text.text_column.value_or(card.text_column.value_or("text")),
                     .label_column = flags.label_column ? flags.label_column : card.label_column,
                     .seed = seed,
                     .holds_out = holds_out,
                     .header = flags.trained.input.header,
                     .classes = card.classes});
    if (splits.adopt_classes(card.classes)) return splits;
    const auto is_known = [&](const std::string& name) { return std::ranges::count(card.classes, name) > 0; };
    detail::fail("{}: the class '{:.80}' is not among the {} of {}", flags.data,
                 *std::ranges::find_if_not(splits.classes, is_known), card.classes.size(), flags.trained.weights);
  };
  const text::TextSplits all = open(false, 0);
  require_split_applies(flags, !all.has_test_file);
  const std::optional<text::LabelledTexts> held_out =
      all.has_test_file ? std::nullopt
                        : held_out_part<text::LabelledTexts>(flags, card, all.test.size(),
                                                             [&](std::uint64_t seed) { return open(true, seed).test; });
  const text::LabelledTexts& test = held_out ? *held_out : all.test;
  const detail::TextFunctions model = stored.load_for_text(engine)->text_functions();
  Scoreboard scores(card);
  const text::Tokenizer tokenizer = stored.files.tokenizer();
  const std::int64_t context =
      checked_context(flags.text.context, pretrained::max_length_of(stored.weights.config, tokenizer), model);
  scores.add_all(model.predict, test.loader(tokenizer, context, {.batch_size = flags.batch_size.value_or(64)}));
  announce_scores(flags, scores, test.size(), !all.has_test_file, held_out.has_value());
}

void evaluate_language_model(const Engine& engine, const EvalFlags& flags, const StoredModel& stored) {
  detail::require_token_logits(flags.trained.weights, stored.weights.config);
  const std::unique_ptr<Network> network = stored.load_for_text(engine);
  const detail::TextFunctions model = network->text_functions();
  const std::int64_t context = checked_context(flags.text.context, usual_context, model);
  const text::Corpus whole = open_corpus(flags.data, stored.files.tokenizer(), flags.compute, true);
  const bool is_all = flags.split == "all";
  const Batches test =
      corpus_batches(flags.data, is_all ? "it" : "its last tenth", is_all ? whole : whole.split().second, context,
                     {.batch_size = flags.batch_size.value_or(16)});
  const double loss = network->mean_loss(test);
  detail::require(!std::isnan(loss), "{}: the model's output is NaN", flags.trained.weights);
  const std::int64_t tokens = test.sample_count() * context;
  say(flags.compute.json
          ? Json::object({{"test_loss", loss}, {"tokens", tokens}, {"samples", test.sample_count()}}).dump()
          : detail::text("{}, on {} tokens: {}", loss_summary(loss), tokens,
                         is_all ? "all of the text" : "the last tenth of the text"));
}

}  // namespace

int run_command(const EvalFlags& flags) {
  const Engine engine = flags.compute.start();
  StoredModel stored(flags.trained.weights, flags.trained.model);
  stored.give_logits();
  const ModelKind kind = stored.required_card().model;
  const bool classifies = stored.head() == models::Head::classifier;
  detail::require(classifies || (kind != ModelKind::bert && kind != ModelKind::vit),
                  "{}: this {} has no classifier to score; kiln train --init gives it one", flags.trained.weights,
                  kind);
  if (facts_of(kind).reads_text()) {
    (classifies ? evaluate_text_classifier : evaluate_language_model)(engine, flags, stored);
  } else {
    if (flags.text.context || flags.text.text_column || flags.label_column)
      throw UsageError(
          detail::text("--context, --text-column and --label-column are for models of text, and {} is none", kind));
    evaluate_samples(engine, flags, stored);
  }
  return 0;
}

}  // namespace kiln::cli
