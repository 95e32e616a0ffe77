// The jobs of `TextModel` that read the logits of single tokens. They cover a long text with windows.

#include <cmath>
#include <numeric>

#include "kiln/base/log_sum_exp.hpp"
#include "kiln/pretrained/text_model.hpp"
#include "text_batches.hpp"

namespace kiln::pretrained {
namespace {

/// How many tokens two windows share, as in BERT's own training for answers.
constexpr std::int64_t window_overlap = 128;

/// The windows of several texts, in one list so that they can share batches.
struct Windows {
  std::vector<text::Encoding> all = {};
  /// Those of text `i` are from `starts[i]` up to `starts[i + 1]`.
  std::vector<std::size_t> starts = {0};

  void add(const text::Tokenizer& tokenizer, const text::TextPair& texts, std::int64_t length) {
    detail::in_context(detail::text("text {}", starts.size()), [&] {
      for (text::Encoding& window : tokenizer.encode_windows(texts, length, window_overlap)) {
        if (!window.ids.empty()) all.push_back(std::move(window));
      }
    });
    starts.push_back(all.size());
  }
};

/// The places in `window` of the tokens of its first text, or of its second.
std::vector<std::int64_t> places_of_text(const text::Encoding& window, int which) {
  std::vector<std::int64_t> places;
  for (std::int64_t i = 0; i < std::ssize(window.offsets); ++i) {
    if (window.offsets[i].text == which) places.push_back(i);
  }
  return places;
}

struct TokenPlace {
  std::size_t window;
  std::int64_t place;
};

/// Each token of the text with that `number` once, in the window where it has most context on both sides.
std::vector<TokenPlace> central_places(const Windows& windows, std::size_t number) {
  std::vector<TokenPlace> chosen;
  std::int64_t already_taken = 0;
  for (std::size_t w = windows.starts[number]; w < windows.starts[number + 1]; ++w) {
    const std::vector<std::int64_t> places = places_of_text(windows.all[w], 0);
    const std::int64_t shared = windows.all[w].overlap;
    for (std::int64_t i = already_taken; i < std::ssize(places) - shared / 2; ++i) chosen.push_back({w, places[i]});
    already_taken = shared - shared / 2;
  }
  return chosen;
}

std::vector<double> softmax_of(std::vector<double> logits) {
  const double log_total = detail::log_sum_exp(logits);
  for (double& value : logits) value = std::exp(value - log_total);
  return logits;
}

bool is_ascii_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

/// Many tokenizers count the space before a word to the word.
Span span_of(const std::string& whole, std::size_t begin, std::size_t end) {
  while (begin < end && is_ascii_space(whole[begin])) ++begin;
  while (begin < end && is_ascii_space(whole[end - 1])) --end;
  return {whole.substr(begin, end - begin), begin, end};
}

/// Where a tokenizer does not mark its subwords, transformers takes spaces for the ends of words.
bool continues_word(const text::Tokenizer& tokenizer, const std::string& whole, const text::Offsets& before,
                    const text::Offsets& token) {
  if (tokenizer.marks_subwords()) return token.word == before.word;
  return token.begin == 0 || (!is_ascii_space(whole[token.begin - 1]) && !is_ascii_space(whole[token.begin]));
}

/// Joins `words`, whose labels still have their "B-" or "I-", and leaves out those that are outside any entity.
std::vector<Span> entities_of(const std::vector<Span>& words, const std::string& whole) {
  const auto class_of = [](const Span& word) {
    return word.label.starts_with("B-") || word.label.starts_with("I-") ? word.label.substr(2) : word.label;
  };
  std::vector<Span> entities;
  for (std::size_t first = 0, end = 0; first < words.size(); first = end) {
    const std::string label = class_of(words[first]);
    double total = words[first].probability;
    for (end = first + 1; end < words.size() && class_of(words[end]) == label && !words[end].label.starts_with("B-");
         ++end)
      total += words[end].probability;
    Span entity = span_of(whole, words[first].begin, words[end - 1].end);
    entity.probability = total / static_cast<double>(end - first);
    entity.label = label;
    if (label != "O" && !entity.text.empty()) entities.push_back(std::move(entity));
  }
  return entities;
}

/// The best answer within one window.
struct WindowAnswer {
  /// The sum of the logits of its ends. Unlike a probability, it is low in a window that has no answer.
  double logit = -HUGE_VAL;
  double probability = 0;
  text::Offsets first = {};
  text::Offsets last = {};
};

/// `logits` are [T, 2]: that the answer starts at a token, and that it ends there.
WindowAnswer best_answer(const text::Encoding& window, const TensorData& logits) {
  constexpr std::size_t longest_answer = 30;
  const std::vector<std::int64_t> places = places_of_text(window, 1);
  if (places.empty()) return {};
  std::array<std::vector<double>, 2> ends;
  for (std::int64_t side = 0; side < 2; ++side) {
    for (const std::int64_t place : places) ends[side].push_back(logits.values<float>()[2 * place + side]);
    // The first token stands for "no answer", and so takes its share of the probability.
    ends[side].push_back(logits.values<float>()[side]);
  }
  std::size_t first = 0;
  std::size_t last = 0;
  for (std::size_t i = 0; i < places.size(); ++i) {
    for (std::size_t j = i; j < std::min(i + longest_answer, places.size()); ++j) {
      if (ends[0][i] + ends[1][j] > ends[0][first] + ends[1][last]) std::tie(first, last) = std::pair(i, j);
    }
  }
  return {.logit = ends[0][first] + ends[1][last],
          .probability = softmax_of(ends[0])[first] * softmax_of(ends[1])[last],
          .first = window.offsets[places[first]],
          .last = window.offsets[places[last]]};
}

/// A word may go on in another window than the answer's.
void widen_to_whole_words(WindowAnswer& answer, std::span<const text::Encoding> windows) {
  for (const text::Encoding& window : windows) {
    for (const text::Offsets& token : window.offsets) {
      if (token.text != 1) continue;
      if (token.word == answer.first.word) answer.first.begin = std::min(answer.first.begin, token.begin);
      if (token.word == answer.last.word) answer.last.end = std::max(answer.last.end, token.end);
    }
  }
}

/// A tokenizer.json that has no config does not say which of its tokens that is.
std::string mask_token_of(const text::Tokenizer& tokenizer) {
  if (const Json* named = tokenizer.special_tokens().find("mask_token")) return named->string();
  const bool has_berts = tokenizer.id_of("[MASK]").has_value();
  detail::require(has_berts != tokenizer.id_of("<mask>").has_value(),
                  "its tokenizer needs a tokenizer_config.json that names its mask_token");
  return has_berts ? "[MASK]" : "<mask>";
}

std::vector<Filling> likeliest_tokens(const TensorData& logits, std::int64_t top, const text::Tokenizer& tokenizer) {
  const std::vector<double> probabilities = softmax_of(logits.to_vector<double>());
  text::Tokens ids(probabilities.size());
  std::iota(ids.begin(), ids.end(), 0);
  top = std::min(top, std::ssize(ids));
  std::ranges::partial_sort(ids, ids.begin() + top, std::greater(), [&](std::int64_t id) { return probabilities[id]; });
  std::vector<Filling> fillings;
  for (const std::int64_t& id : std::span(ids).first(top)) {
    const std::string token = tokenizer.decode({&id, 1});
    fillings.push_back({span_of(token, 0, token.size()).text, id, probabilities[id]});
  }
  return fillings;
}

}  // namespace

std::vector<std::vector<Span>> TextModel::find_entities(const std::vector<std::string>& texts,
                                                        std::int64_t batch_size) const {
  detail::require_head(*model_, models::Head::token_classifier, "finds entities");
  const std::vector<std::string> labels = classes();
  Windows windows;
  for (const std::string& each : texts) windows.add(tokenizer_, {each}, longest_input());
  const std::vector<TensorData> logits = detail::outputs_for(*model_, windows.all, batch_size);
  std::vector<std::vector<Span>> entities;
  for (std::size_t i = 0; i < texts.size(); ++i) {
    std::vector<Span> words;
    text::Offsets before;
    for (const auto [window, place] : central_places(windows, i)) {
      const text::Offsets& token = windows.all[window].offsets[place];
      if (words.empty() || !continues_word(tokenizer_, texts[i], before, token)) {
        const std::vector<double> chances = softmax_of(logits[window].row(place).to_vector<double>());
        detail::require(chances.size() == labels.size(), "{}: it has {} classes, but its config names {}",
                        model_->name(), chances.size(), labels.size());
        const auto best = std::ranges::max_element(chances);
        words.push_back({.begin = token.begin, .probability = *best, .label = labels[best - chances.begin()]});
      }
      words.back().end = token.end;
      before = token;
    }
    entities.push_back(entities_of(words, texts[i]));
  }
  return entities;
}

Span TextModel::answer(const std::string& question, const std::string& context) const {
  return answer_each({{question, context}})[0];
}

std::vector<Span> TextModel::answer_each(const std::vector<text::TextPair>& questions, std::int64_t batch_size) const {
  detail::require_head(*model_, models::Head::question_answering, "answers questions");
  // Such models are trained on windows of this length, so their later positions have learnt nothing of answers.
  constexpr std::int64_t trained_length = 384;
  Windows windows;
  for (const text::TextPair& each : questions) {
    detail::require(!each.text.empty() && !each.text_pair.empty(), "text {}: the {} is empty", windows.starts.size(),
                    each.text.empty() ? "question" : "context");
    windows.add(tokenizer_, each, std::min(longest_input(), trained_length));
  }
  const std::vector<TensorData> logits = detail::outputs_for(*model_, windows.all, batch_size);
  std::vector<Span> answers;
  for (std::size_t i = 0; i < questions.size(); ++i) {
    WindowAnswer best;
    for (std::size_t w = windows.starts[i]; w < windows.starts[i + 1]; ++w) {
      const WindowAnswer found = best_answer(windows.all[w], logits[w]);
      if (found.logit > best.logit) best = found;
    }
    detail::require(best.first.text == 1, "text {}: the context has no words", i + 1);
    // Other tokenizers count the punctuation after a word to the word.
    if (tokenizer_.marks_subwords())
      widen_to_whole_words(best, std::span(windows.all).first(windows.starts[i + 1]).subspan(windows.starts[i]));
    answers.push_back(span_of(questions[i].text_pair, best.first.begin, best.last.end));
    answers.back().probability = best.probability;
  }
  return answers;
}

std::vector<std::vector<Filling>> TextModel::fill_mask(const std::string& text, std::int64_t top) const {
  detail::require_head(*model_, models::Head::language_model, "fills masks");
  detail::require(!model_->module().has_decoder(), "{}: it generates text, and fills no mask", model_->name());
  detail::require(top > 0, "top is {}, but must be positive", top);
  const std::string mask = detail::in_context(model_->name(), [&] { return mask_token_of(tokenizer_); });
  Windows windows;
  windows.add(tokenizer_, {text}, longest_input());
  std::vector<std::vector<Filling>> fillings;
  // The logits of a whole window are large, so only the latest are kept.
  std::optional<std::size_t> latest;
  TensorData logits;
  for (const auto [window, place] : central_places(windows, 0)) {
    if (windows.all[window].ids[place] != tokenizer_.id_of(mask)) continue;
    if (std::exchange(latest, window) != window) logits = detail::outputs_for(*model_, {windows.all[window]}, 1)[0];
    fillings.push_back(likeliest_tokens(logits.row(place), top, tokenizer_));
  }
  detail::require(!fillings.empty(), "'{:.60}' has no {}, which is what {} fills", text, mask, model_->name());
  return fillings;
}

}  // namespace kiln::pretrained
