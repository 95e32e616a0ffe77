#include "cli/text_data.hpp"

#include <unistd.h>

#include <chrono>
#include <cmath>
#include <filesystem>
#include <set>
#include <sstream>

namespace kiln::cli {

bool is_running_text(const std::string& path) {
  if (!path.ends_with(".txt") || !std::filesystem::is_regular_file(path)) return false;
  const io::InputFile file(path);
  std::string start = file.read_text(0, std::min<std::uint64_t>(file.size(), 1 << 16));
  if (file.size() > start.size()) start.resize(std::min(start.size(), start.rfind('\n')));
  // A table has a number on every row, or as many separators on each as on the others.
  std::map<char, std::set<std::int64_t>> counts{{',', {}}, {';', {}}, {'\t', {}}, {'|', {}}};
  std::int64_t lines = 0;
  std::int64_t with_digits = 0;
  std::istringstream text(start);
  for (std::string line; std::getline(text, line);) {
    if (line.find_first_not_of(std::string_view(" \r\0", 3)) == std::string::npos) continue;
    ++lines;
    const auto digits = std::ranges::count_if(line, [](char c) { return c >= '0' && c <= '9'; });
    if (10 * digits >= std::ssize(line) - std::ranges::count(line, ' ')) ++with_digits;
    for (auto& [separator, seen] : counts) seen.insert(std::ranges::count(line, separator));
  }
  const auto is_even = [](const auto& entry) { return entry.second.size() == 1 && !entry.second.contains(0); };
  return 2 * with_digits < lines && (lines == 1 || std::ranges::none_of(counts, is_even));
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
