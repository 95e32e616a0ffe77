#include "cli/text_data.hpp"

#include <unistd.h>

#include <chrono>
#include <cmath>
#include <filesystem>

namespace kiln::cli {

bool is_running_text(const std::string& path) {
  return path.ends_with(".txt") && std::filesystem::is_regular_file(path) && !data::holds_table(path);
}

text::Corpus open_corpus(const std::string& path, const text::Tokenizer& tokenizer, const ComputeFlags& compute,
                         bool shows_progress) {
  if (path.empty()) return text::Corpus::from_text(text::sample_text(), tokenizer, {.threads = compute.threads});
  using Clock = std::chrono::steady_clock;
  const bool has_terminal = isatty(STDERR_FILENO) != 0;
  const std::chrono::milliseconds interval(has_terminal ? 200 : 10'000);
  Clock::time_point shown = Clock::now();
  const auto show = [&](double share) {
    if (!shows_progress || Clock::now() - shown < interval) return;
    shown = Clock::now();
    std::fputs(detail::text("tokenizing {:3.0f}%{}", 100 * share, has_terminal ? '\r' : '\n').c_str(), stderr);
  };
  text::Corpus corpus = text::Corpus::from_file(path, tokenizer, {.threads = compute.threads, .on_progress = show});
  if (shows_progress && has_terminal) std::fputs("\x1b[K", stderr);
  return corpus;
}

Batches corpus_batches(const std::string& path, std::string_view part, const text::Corpus& corpus, std::int64_t context,
                       const data::LoaderOptions& options) {
  detail::require(corpus.size() > context, "{}: {} has {} tokens, too few for one sample with --context {}",
                  path.empty() ? "the sample text" : path, part, corpus.size(), context);
  return corpus.loader(context, options);
}

std::int64_t checked_context(std::optional<std::int64_t> given, std::int64_t usual,
                             const detail::TextFunctions& model) {
  if (given > model.context_length)
    throw UsageError(detail::text("--context is {}, but the model's context holds {}", *given, model.context_length));
  return given.value_or(std::min(usual, model.context_length));
}

std::string loss_summary(double loss) {
  return detail::text("test loss {:.4f}, perplexity {:.4g}", loss, std::exp(loss));
}

}  // namespace kiln::cli
