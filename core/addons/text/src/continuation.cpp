#include "continuation.hpp"

#include <algorithm>

#include "decoder.hpp"

namespace kiln::detail {

Continuation::Continuation(const kiln::text::Tokenizer& tokenizer, const kiln::text::Tokens& prompt,
                           const kiln::text::GenerateOptions& options)
    : decoder_(tokenizer, {.skip_special_tokens = true}),
      options_(&options),
      cleans_up_(tokenizer.cleans_up_spaces()),
      bytes_of_prompt_(tokenizer.decode(prompt, {.skip_special_tokens = true}).size()) {
  for (const std::int64_t id : prompt) push(id);
}

std::string Continuation::finish() {
  take(decoder_.finish(), true);
  return text_;
}

void Continuation::take(std::string_view decoded, bool is_last) {
  if (has_stopped_) return;
  const std::size_t old = std::min(bytes_of_prompt_, decoded.size());
  bytes_of_prompt_ -= old;
  unclean_ += decoded.substr(old);
  const bool ends_near_a_space =
      unclean_.find(' ', unclean_.size() - std::min<std::size_t>(unclean_.size(), 3)) != std::string::npos;
  if (cleans_up_ && !is_last && ends_near_a_space) return;
  text_ += cleans_up_ ? tokenizer::without_split_spaces(std::exchange(unclean_, "")) : std::exchange(unclean_, "");

  std::size_t stop = std::string::npos;
  for (const std::string& each : options_->stop_strings) stop = std::min(stop, text_.find(each, shown_));
  has_stopped_ = stop != std::string::npos;
  if (has_stopped_) text_.resize(stop);
  const std::size_t end = text_.size() - (has_stopped_ || is_last ? 0 : undecided_bytes());
  if (options_->on_text && end > shown_) options_->on_text(std::string_view(text_).substr(shown_, end - shown_));
  shown_ = end;
}

std::size_t Continuation::undecided_bytes() const {
  for (std::size_t first = shown_; first < text_.size(); ++first) {
    const auto is_begun = [&](const std::string& each) {
      return each.starts_with(std::string_view(text_).substr(first));
    };
    if (std::ranges::any_of(options_->stop_strings, is_begun)) return text_.size() - first;
  }
  return 0;
}

}  // namespace kiln::detail
