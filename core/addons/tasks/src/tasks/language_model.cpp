// The next token of one long text.

#include <cmath>

#include "built_in.hpp"

namespace kiln::tasks {
namespace {

std::vector<report::Figure> loss_figures(const train::Scores& scores) {
  return {test_figure("loss", scores), {"perplexity", detail::text("{:.4g}", std::exp(scores.at("loss")))}};
}

/// Has the model go on from pieces of the test text.
class Continuations final : public Review {
 public:
  void add(const TensorData&, const TensorData&) override {}

  std::string write(report::Page& page, const AnyModel& model, const Split& test) const override {
    constexpr std::int64_t count = 3;
    const text::Corpus& corpus = test.corpus.value();
    const text::Tokenizer tokenizer = model.files() != nullptr ? model.files()->tokenizer() : text::Tokenizer::bytes();
    const AnyModel writer = inner(model);
    const BackendScope scope = writer.scope();
    const std::int64_t context = writer.module().context_length();
    // A word has several bytes, but is one token.
    const std::int64_t scale = tokenizer.vocabulary_size() == 256 ? 4 : 1;
    const std::int64_t length = std::min({8 * scale, context, corpus.size()});
    std::vector<std::pair<std::string, std::string>> texts;
    for (std::int64_t i = 0; i < count; ++i) {
      const text::Tokens prompt = corpus.read(i * (corpus.size() - length) / count, length);
      const text::GenerateOptions options{
          .max_tokens = 75 * scale,
          .sampling = {.temperature = 0.8, .seed = initial_seed() + static_cast<std::uint64_t>(i)},
          .slides = true};
      texts.emplace_back(
          tokenizer.decode(prompt),
          detail::generate(*writer.module().start_decoding({}), context, tokenizer, prompt, options).text);
    }
    page.add_texts("Samples", "The bold part is from the test text.", texts);
    return texts[0].first + texts[0].second;
  }
};

}  // namespace

Task language_model_task() {
  return {.name = "language_model",
          .targets = std::nullopt,
          .objective = [](const AnyModel& model,
                          const data::Example& batch) { return Outcome{model.module().next_token_loss(batch)}; },
          .metrics = [](const ModelCard&) { return std::vector<train::Metric>(); },
          .figures = loss_figures,
          .review = [](const ModelCard&) { return std::make_unique<Continuations>(); }};
}

}  // namespace kiln::tasks
