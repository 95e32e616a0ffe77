#include "decoder.hpp"

#include <algorithm>
#include <utility>

#include "byte_tokens.hpp"
#include "kiln/base/error.hpp"
#include "piece.hpp"
#include "settings.hpp"
#include "unicode.hpp"

namespace kiln::detail::tokenizer {
namespace {

using Strings = std::vector<std::string>;

/// Calls `rewrite(token, is_first)` on each token.
template <class Rewrite>
DecodeStep token_step(Rewrite rewrite) {
  return [rewrite = std::move(rewrite), is_first = true](Strings& tokens, bool /*is_last*/) mutable {
    for (std::string& token : tokens) rewrite(token, std::exchange(is_first, false));
  };
}

DecodeStep word_piece_step(const Json& component) {
  component.allow_keys({"type", "prefix", "cleanup"});
  const bool cleans_up = setting_or(component, "cleanup", true);
  return token_step([cleans_up, do_not = literal_pattern(" do not"),
                     prefix = setting_or<std::string>(component, "prefix", "##")](std::string& token, bool is_first) {
    if (!is_first) token = token.starts_with(prefix) ? token.substr(prefix.size()) : ' ' + token;
    if (cleans_up) token = replace_matches(without_split_spaces(token), do_not, " don't");
  });
}

DecodeStep metaspace_decode_step(const Metaspace& settings) {
  const bool has_prefix = settings.prepend != Metaspace::Prepend::never;
  return token_step([has_prefix, mark = literal_pattern(settings.replacement)](std::string& token, bool is_first) {
    token = replace_matches(token, mark, is_first && has_prefix ? "" : " ");
  });
}

/// One invalid byte turns its whole run of byte tokens into U+FFFD, so a run is held until it ends.
DecodeStep byte_fallback_step() {
  return [run = std::string()](Strings& tokens, bool is_last) mutable {
    Strings result;
    const auto end_run = [&] {
      if (find_invalid_utf8(run)) {
        result.insert(result.end(), run.size(), std::string(replacement_character));
      } else if (!run.empty()) {
        result.push_back(run);
      }
      run.clear();
    };
    for (std::string& token : tokens) {
      if (const std::optional<char> byte = from_fallback_token(token)) {
        run += *byte;
      } else {
        end_run();
        result.push_back(std::move(token));
      }
    }
    if (is_last) end_run();
    tokens = std::move(result);
  };
}

/// Removes up to `start` copies of a character from the start of each token, and up to `stop` from its end.
class StripStep {
 public:
  StripStep(const Json& component, bool is_fused)
      : content_(character_setting(component, "content")),
        start_(count_setting(component, "start")),
        stop_(count_setting(component, "stop")),
        is_fused_(is_fused) {
    component.allow_keys({"type", "content", "start", "stop"});
  }

  void operator()(Strings& tokens, bool /*is_last*/) {
    for (std::string& token : tokens) {
      std::string_view rest = token;
      for (; stripped_ < start_ && rest.starts_with(content_); ++stripped_) rest.remove_prefix(content_.size());
      if (!rest.empty()) stripped_ = start_;
      token = held_.append(rest);
      held_.clear();
      for (std::size_t i = 0; i < stop_ && token.ends_with(content_); ++i) {
        token.resize(token.size() - content_.size());
        if (is_fused_) held_ += content_;
      }
      if (!is_fused_) stripped_ = 0;
    }
  }

 private:
  std::string content_;
  std::size_t start_;
  std::size_t stop_;
  bool is_fused_;
  std::size_t stripped_ = 0;
  /// What would be stripped if the fused token ended here.
  std::string held_;
};

class DecoderReader {
 public:
  void add(const std::string& type, const Json& component) {
    if (type == "Fuse") {
      component.allow_keys({"type"});
      is_fused_ = true;
    } else if (type == "Strip") {
      steps.emplace_back(StripStep(component, is_fused_));
    } else if (type == "Replace") {
      add_replace(component);
    } else if (type == "ByteLevel") {
      component.allow_keys({"type", "add_prefix_space", "trim_offsets", "use_regex"});
      add_unfused(token_step([](std::string& token, bool) { token = from_byte_level(token).value_or(token); }));
      steps.push_back(lossy_utf8_step());
      is_fused_ = true;
    } else if (type == "WordPiece") {
      add_unfused(word_piece_step(component));
    } else if (type == "Metaspace") {
      add_unfused(metaspace_decode_step(Metaspace(component)));
    } else if (type == "ByteFallback") {
      component.allow_keys({"type"});
      add_unfused(byte_fallback_step());
    } else {
      refuse_type("ByteLevel, WordPiece, Metaspace, Replace, ByteFallback, Fuse, Strip and Sequence");
    }
  }

  std::vector<DecodeStep> steps;

 private:
  void add_unfused(DecodeStep step) {
    require(!is_fused_, "this is not implemented after Fuse or ByteLevel");
    steps.push_back(std::move(step));
  }

  void add_replace(const Json& component) {
    component.allow_keys({"type", "pattern", "content"});
    const std::string& content = component.at("content").string();
    growth_ *= std::max<std::size_t>(content.size(), 1);
    require(growth_ <= 64, "the replacements could make a text {} times as long, but the limit is 64", growth_);
    DecodeStep step = token_step([content, pattern = read_pattern(component.at("pattern"))](std::string& token, bool) {
      token = replace_matches(token, pattern, content);
    });
    // A single character cannot span two pieces of a fused token.
    if (count_characters(setting_or<std::string>(component.at("pattern"), "String", "")) == 1)
      return steps.push_back(std::move(step));
    add_unfused(std::move(step));
  }

  /// Whether all tokens have been joined into one. So that it can be streamed, later steps still get it in pieces.
  bool is_fused_ = false;
  std::size_t growth_ = 1;
};

}  // namespace

std::string without_split_spaces(std::string text) {
  static const std::vector<std::pair<Pattern, std::string_view>> rules = {
      {literal_pattern(" ."), "."},    {literal_pattern(" ?"), "?"},   {literal_pattern(" !"), "!"},
      {literal_pattern(" ,"), ","},    {literal_pattern(" ' "), "'"},  {literal_pattern(" n't"), "n't"},
      {literal_pattern(" 'm"), "'m"},  {literal_pattern(" 's"), "'s"}, {literal_pattern(" 've"), "'ve"},
      {literal_pattern(" 're"), "'re"}};
  for (const auto& [pattern, content] : rules) text = replace_matches(text, pattern, content);
  return text;
}

std::vector<DecodeStep> read_decoder(const Json& file) {
  if (find_setting(file, "decoder") == nullptr) {
    return {token_step([](std::string& token, bool is_first) { token.insert(0, is_first ? "" : " "); })};
  }
  DecoderReader reader;
  for_each_component(file, "decoder", "decoders", std::bind_front(&DecoderReader::add, &reader));
  return std::move(reader.steps);
}

DecodeStep lossy_utf8_step() {
  return [bytes = std::string()](Strings& tokens, bool is_last) mutable {
    for (const std::string& token : tokens) bytes += token;
    tokens.assign(1, take_lossy_utf8(bytes, is_last));
  };
}

}  // namespace kiln::detail::tokenizer
