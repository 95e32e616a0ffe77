// The next token of one long text, or of the answers to instructions.

#include <cmath>
#include <ranges>

#include "built_in.hpp"
#include "kiln/pretrained/text_model.hpp"

namespace kiln::tasks {
namespace {

std::vector<report::Figure> loss_figures(const train::Scores& scores) {
  return {test_figure("loss", scores), {"perplexity", detail::text("{:.4g}", std::exp(scores.at("loss")))}};
}

constexpr std::int64_t sample_count = 3;
constexpr std::int64_t sample_tokens = 75;

/// Each is what the model was given, and what it wrote.
using Samples = std::vector<std::pair<std::string, std::string>>;

Samples continue_pieces(const AnyModel& model, const text::Corpus& corpus) {
  const text::Tokenizer tokenizer = model.files() != nullptr ? model.files()->tokenizer() : text::Tokenizer::bytes();
  const AnyModel writer = inner(model);
  const BackendScope scope = writer.scope();
  const std::int64_t context = writer.module().context_length();
  // A word has several bytes, but is one token.
  const std::int64_t scale = tokenizer.vocabulary_size() == 256 ? 4 : 1;
  const std::int64_t length = std::min({8 * scale, context, corpus.size()});
  std::vector<detail::Prompt> prompts;
  prompts.reserve(sample_count);
  for (std::int64_t i = 0; i < sample_count; ++i) {
    prompts.push_back({corpus.read(i * (corpus.size() - length) / sample_count, length),
                       {.max_tokens = sample_tokens * scale,
                        .sampling = {.temperature = 0.8, .seed = initial_seed() + static_cast<std::uint64_t>(i)},
                        .slides = true}});
  }
  Samples samples;
  for (const text::Generation& each :
       detail::generate_each(*writer.module().start_decoding({}), context, tokenizer, prompts))
    samples.emplace_back(tokenizer.decode(each.prompt_ids), each.text);
  return samples;
}

/// A chat goes up to its first answer.
std::pair<std::string, std::string> answer(const pretrained::TextModel& writer, const text::Instruction& instruction) {
  const text::GenerateOptions greedy{.max_tokens = sample_tokens, .sampling = {.temperature = 0}, .beams = 1};
  if (instruction.messages.empty()) return {instruction.prompt, writer.generate(instruction.prompt, greedy).text};
  std::vector<text::Message> asked;
  while (!instruction.is_answer(asked.size())) asked.push_back(instruction.messages[asked.size()]);
  return {asked.back().content + '\n', writer.chat(asked, greedy, instruction.variables).text};
}

Samples answer_some(const AnyModel& model, const text::Instructions& instructions) {
  const pretrained::TextModel writer(model);
  Samples samples;
  for (const text::Instruction& instruction : instructions.all | std::views::take(sample_count)) {
    // A run must not fail at its very end, over a generation setting or a long prompt.
    try {
      samples.push_back(answer(writer, instruction));
    } catch (const Error& error) {
      samples.emplace_back(detail::text("line {} has no sample: ", instruction.line), error.what());
    }
  }
  return samples;
}

/// Shows what the model writes after pieces of the test split.
class Continuations final : public Review {
 public:
  void add(const TensorData&, const TensorData&) override {}

  std::string write(report::Page& page, const AnyModel& model, const Split& test) const override {
    const Samples samples =
        test.instructions ? answer_some(model, *test.instructions) : continue_pieces(model, test.corpus.value());
    page.add_texts("Samples", "The bold part is from the test text.", samples);
    return samples[0].first + samples[0].second;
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
