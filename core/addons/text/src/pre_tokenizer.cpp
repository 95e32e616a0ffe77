#include "pre_tokenizer.hpp"

#include "byte_tokens.hpp"
#include "kiln/base/error.hpp"
#include "settings.hpp"
#include "unicode.hpp"

namespace kiln::detail::tokenizer {
namespace {

using WordSink = PreTokenizer::Sink;

/// What becomes of the delimiters at which a text is split.
enum class Behavior : std::uint8_t { removed, isolated, merged_with_previous, merged_with_next, contiguous };

Behavior read_behavior(const Json& component) {
  const std::string name = setting_or<std::string>(component, "behavior", "Isolated");
  if (name == "Removed") return Behavior::removed;
  if (name == "Isolated") return Behavior::isolated;
  if (name == "MergedWithPrevious") return Behavior::merged_with_previous;
  if (name == "MergedWithNext") return Behavior::merged_with_next;
  if (name == "Contiguous") return Behavior::contiguous;
  fail("the behavior '{:.40}' is not implemented", name);
}

bool are_joined(Behavior behavior, bool left_is_delimiter, bool right_is_delimiter) {
  switch (behavior) {
    case Behavior::merged_with_previous: return !left_is_delimiter && right_is_delimiter;
    case Behavior::merged_with_next: return left_is_delimiter && !right_is_delimiter;
    case Behavior::contiguous: return left_is_delimiter == right_is_delimiter;
    default: return false;
  }
}

/// The matches are the delimiters, or with `is_inverted` the text between them is.
PreTokenizer::Step split_step(Pattern pattern, Behavior behavior, bool is_inverted = false) {
  return [=, pattern = std::move(pattern)](Piece text, bool is_first, const WordSink& sink) {
    Range word;
    bool ends_in_delimiter = false;
    const auto flush = [&] {
      if (behavior != Behavior::removed || !ends_in_delimiter) sink(text.part(word), is_first && word.begin == 0);
      word.begin = word.end;
    };
    const auto extend = [&](std::size_t end, bool is_delimiter) {
      if (!are_joined(behavior, ends_in_delimiter, is_delimiter)) flush();
      word.end = end;
      ends_in_delimiter = is_delimiter;
    };
    for (const Range& match : pattern(text.text)) {
      if (word.end < match.begin) extend(match.begin, is_inverted);
      extend(match.end, !is_inverted);
    }
    if (word.end < text.text.size()) extend(text.text.size(), is_inverted);
    flush();
  };
}

void start_with(std::string_view prefix, Piece word, bool is_first, const WordSink& sink) {
  if (word.text.starts_with(prefix)) return sink(word, is_first);
  sink(with_prefix(prefix, word).view(), is_first);
}

/// Each byte becomes one character.
void spell_bytes(Piece word, bool is_first, const WordSink& sink) {
  Rewritten spelled{to_byte_level(word.text)};
  for (std::size_t end = 0; const Range& origin : word.origins) {
    next_character(spelled.text, end);
    spelled.origins.resize(end, origin);
  }
  sink(spelled.view(), is_first);
}

PreTokenizer::Step metaspace_step(const Metaspace& settings) {
  return [settings, space = literal_pattern(" ")](Piece text, bool is_first, const WordSink& sink) {
    const bool prepends =
        settings.prepend == Metaspace::Prepend::always || (settings.prepend == Metaspace::Prepend::first && is_first);
    start_with(prepends ? std::string_view(settings.replacement) : "",
               replace_matches(text, space, settings.replacement).view(), is_first, sink);
  };
}

constexpr std::string_view gpt2_words = R"('(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\p{White_Space}\p{L}\p{N}]+)"
                                        R"(|\p{White_Space}+(?!\P{White_Space})|\p{White_Space}+)";

}  // namespace

PreTokenizer::PreTokenizer(const Json& file, bool has_normalizer) {
  for_each_component(file, "pre_tokenizer", "pretokenizers", std::bind_front(&PreTokenizer::add, this, has_normalizer));
  // Each step calls the next, so their number is the depth of the stack.
  require(steps_.size() <= 256, "pre_tokenizer: it has {} steps, but the limit is 256", steps_.size());
}

void PreTokenizer::add(bool has_normalizer, const std::string& type, const Json& component) {
  if (type == "ByteLevel") {
    component.allow_keys({"type", "add_prefix_space", "trim_offsets", "use_regex"});
    if (setting_or(component, "add_prefix_space", true)) steps_.emplace_back(std::bind_front(start_with, " "));
    if (setting_or(component, "use_regex", true))
      steps_.push_back(split_step(regex_pattern(gpt2_words), Behavior::isolated));
    steps_.emplace_back(spell_bytes);
  } else if (type == "BertPreTokenizer" || type == "WhitespaceSplit") {
    component.allow_keys({"type"});
    steps_.push_back(split_step(character_pattern(is_whitespace), Behavior::removed));
    if (type == "BertPreTokenizer") steps_.push_back(split_step(character_pattern(is_punctuation), Behavior::isolated));
  } else if (type == "Whitespace") {
    component.allow_keys({"type"});
    const std::string words = text(R"([{0}]+|[^{0}\p{{White_Space}}]+)", word_characters);
    steps_.push_back(split_step(regex_pattern(words), Behavior::removed, /*is_inverted=*/true));
  } else if (type == "Split") {
    component.allow_keys({"type", "pattern", "behavior", "invert"});
    steps_.push_back(split_step(read_pattern(component.at("pattern")), read_behavior(component),
                                setting_or(component, "invert", false)));
  } else if (type == "Digits") {
    component.allow_keys({"type", "individual_digits"});
    const bool is_individual = setting_or(component, "individual_digits", false);
    steps_.push_back(
        split_step(character_pattern(is_number), is_individual ? Behavior::isolated : Behavior::contiguous));
  } else if (type == "Punctuation") {
    component.allow_keys({"type", "behavior"});
    steps_.push_back(split_step(character_pattern(is_punctuation), read_behavior(component)));
  } else if (type == "Metaspace") {
    const Metaspace settings(component);
    // "first" refers to offsets in the original text, which Kiln does not track through a normalizer.
    require(settings.prepend != Metaspace::Prepend::first || !has_normalizer,
            "prepend_scheme 'first' is not implemented together with a normalizer");
    steps_.push_back(metaspace_step(settings));
    if (settings.splits)
      steps_.push_back(split_step(literal_pattern(settings.replacement), Behavior::merged_with_next));
  } else {
    refuse_type(
        "ByteLevel, BertPreTokenizer, Whitespace, WhitespaceSplit, Split, Digits, Punctuation, Metaspace and Sequence");
  }
}

void PreTokenizer::split(Piece text, bool is_first, const Sink& sink) const {
  // inputs[i] feeds step i, so that words pass through one at a time instead of being collected after each step.
  std::vector<Sink> inputs(steps_.size() + 1);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    inputs[i] = [&, i, bytes = std::size_t{0}](Piece word, bool is_first_word) mutable {
      if (word.text.empty()) return;
      bytes += word.text.size();
      require_modest_growth(text.text.size(), bytes);
      if (i == steps_.size()) return sink(word, is_first_word);
      steps_[i](word, is_first_word, inputs[i + 1]);
    };
  }
  inputs[0](text, is_first);
}

}  // namespace kiln::detail::tokenizer
