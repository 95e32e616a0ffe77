#include "post_processor.hpp"

#include <algorithm>

#include "kiln/base/error.hpp"
#include "settings.hpp"

namespace kiln::detail::tokenizer {
namespace {

std::int64_t special_id(const Json& json, std::int64_t vocabulary_size) {
  const std::int64_t id = json.integer();
  require(id >= 0 && id < vocabulary_size, "the id {} is out of range for {} tokens", id, vocabulary_size);
  return id;
}

Template read_template(const Json& component, std::string_view key, std::size_t texts, std::int64_t vocabulary_size) {
  Template pieces;
  std::size_t added = 0;
  for (const Json& given : component.at(key).items()) {
    const Json* sequence = given.find("Sequence");
    const Json& part = sequence != nullptr ? *sequence : given.at("SpecialToken");
    const std::string& name = part.at("id").string();
    TemplatePiece& piece = pieces.emplace_back();
    if (const Json* type = find_setting(part, "type_id")) piece.type = type->integer();
    if (sequence != nullptr) {
      piece.text = name == "A" ? 0 : 1;
      require(piece.text < texts, "the template for a single text refers to a second one");
      continue;
    }
    for (const Json& id : component.at("special_tokens").at(name).at("ids").items())
      piece.special_ids.push_back(special_id(id, vocabulary_size));
    added += piece.special_ids.size();
    require(added <= 4096, "the template adds more than 4096 tokens");
  }
  return pieces;
}

void require_each_text_once(const Template& pieces, std::size_t texts) {
  for (std::size_t i = 0; i < texts; ++i) {
    const auto count = std::ranges::count(pieces, std::optional(i), &TemplatePiece::text);
    require(count == 1, "a template that has the text {} times is not implemented", count);
  }
}

PostProcessor read_templates(const Json& component, std::int64_t vocabulary_size) {
  component.allow_keys({"type", "single", "pair", "special_tokens"});
  PostProcessor result{.single = read_template(component, "single", 1, vocabulary_size)};
  require_each_text_once(result.single, 1);
  if (find_setting(component, "pair") != nullptr) result.pair = read_template(component, "pair", 2, vocabulary_size);
  return result;
}

PostProcessor read_cls_and_sep(const Json& component, bool is_roberta, std::int64_t vocabulary_size) {
  component.allow_keys({"type", "cls", "sep", "trim_offsets", "add_prefix_space"});
  const auto piece_of = [&](std::string_view key, std::int64_t type) {
    const std::vector<Json>& pair = component.at(key).items();
    require(pair.size() == 2, "{} must be a token and its id", key);
    return TemplatePiece{.special_ids = {special_id(pair[1], vocabulary_size)}, .type = type};
  };
  const TemplatePiece cls = piece_of("cls", 0);
  const TemplatePiece sep = piece_of("sep", 0);
  const TemplatePiece first{.text = 0};
  if (is_roberta) return {.single = {cls, first, sep}, .pair = {cls, first, sep, sep, {.text = 1}, sep}};
  return {.single = {cls, first, sep}, .pair = {cls, first, sep, {.text = 1, .type = 1}, piece_of("sep", 1)}};
}

using kiln::text::Encoding;

/// How many tokens of each text stay in `room`. This is `longest_first`: the shorter text keeps up to half.
std::vector<std::size_t> kept_lengths(const std::vector<Encoding>& texts, std::size_t room) {
  if (texts.size() == 1) return {std::min(texts[0].ids.size(), room)};
  const std::size_t shorter = texts[0].ids.size() <= texts[1].ids.size() ? 0 : 1;
  std::vector<std::size_t> lengths(2);
  lengths[shorter] = std::min(texts[shorter].ids.size(), room / 2);
  lengths[1 - shorter] = std::min(texts[1 - shorter].ids.size(), room - lengths[shorter]);
  return lengths;
}

std::int64_t count_special_tokens(const Template& pieces) {
  std::int64_t count = 0;
  for (const TemplatePiece& piece : pieces) count += std::ssize(piece.special_ids);
  return count;
}

/// Appends `count` tokens of `text` from number `first` on, with any offsets.
void append_tokens(Encoding& encoding, const Encoding& text, std::size_t first, std::size_t count) {
  std::ranges::copy(std::span(text.ids).subspan(first, count), std::back_inserter(encoding.ids));
  if (!text.offsets.empty())
    std::ranges::copy(std::span(text.offsets).subspan(first, count), std::back_inserter(encoding.offsets));
}

}  // namespace

Encoding PostProcessor::assemble(const std::vector<Encoding>& texts, const kiln::text::EncodeOptions& options) const {
  Template pieces = texts.size() == 1 ? single : pair;
  require_each_text_once(pieces, texts.size());
  if (!options.add_special_tokens) std::erase_if(pieces, [](const TemplatePiece& piece) { return !piece.text; });
  const std::int64_t special_count = count_special_tokens(pieces);
  const std::int64_t max_length = options.max_length.value_or(INT64_MAX);
  require(max_length >= special_count, "max_length is {}, but must be at least {}, the number of special tokens",
          max_length, special_count);

  const std::vector<std::size_t> lengths = kept_lengths(texts, static_cast<std::size_t>(max_length - special_count));
  Encoding encoding;
  for (const TemplatePiece& piece : pieces) {
    if (piece.text) {
      const std::size_t left_out = texts[*piece.text].ids.size() - lengths[*piece.text];
      append_tokens(encoding, texts[*piece.text], cuts_start ? left_out : 0, lengths[*piece.text]);
      encoding.is_cut = encoding.is_cut || left_out > 0;
    }
    encoding.ids.insert(encoding.ids.end(), piece.special_ids.begin(), piece.special_ids.end());
    encoding.types.resize(encoding.ids.size(), has_types ? piece.type : 0);
    if (options.with_offsets) encoding.offsets.resize(encoding.ids.size());
  }
  return encoding;
}

std::vector<Encoding> PostProcessor::windows(const std::vector<Encoding>& texts, std::int64_t max_length,
                                             std::int64_t overlap) const {
  const bool is_pair = texts.size() == 2;
  const std::int64_t in_each = count_special_tokens(is_pair ? pair : single) + (is_pair ? std::ssize(texts[0].ids) : 0);
  require(max_length > in_each, "{} tokens must be in each window of {}, which leaves no room for the {}text", in_each,
          max_length, is_pair ? "second " : "");
  const std::int64_t room = max_length - in_each;
  const std::int64_t total = std::ssize(texts.back().ids);
  std::vector<Encoding> all;
  std::vector<Encoding> parts(texts.begin(), texts.end() - 1);
  for (std::int64_t first = 0;; first += room - all.back().overlap) {
    append_tokens(parts.emplace_back(), texts.back(), first, std::min(room, total - first));
    all.push_back(assemble(parts, {.with_offsets = true}));
    parts.pop_back();
    if (total - first <= room) return all;
    all.back().overlap = std::min(overlap, room / 2);
  }
}

PostProcessor read_post_processor(const Json& file, std::int64_t vocabulary_size) {
  PostProcessor result;
  bool trims_offsets = false;
  for_each_component(file, "post_processor", "processors", [&](const std::string& type, const Json& component) {
    if (type == "ByteLevel" || type == "RobertaProcessing") trims_offsets = setting_or(component, "trim_offsets", true);
    if (type == "ByteLevel") return component.allow_keys({"type", "add_prefix_space", "trim_offsets", "use_regex"});
    if (type != "TemplateProcessing" && type != "BertProcessing" && type != "RobertaProcessing")
      refuse_type("TemplateProcessing, BertProcessing, RobertaProcessing, ByteLevel and Sequence");
    require(result.single.size() == 1, "a second processor that adds tokens is not implemented");
    result = type == "TemplateProcessing" ? read_templates(component, vocabulary_size)
                                          : read_cls_and_sep(component, type == "RobertaProcessing", vocabulary_size);
  });
  result.trims_offsets = trims_offsets;
  return result;
}

}  // namespace kiln::detail::tokenizer
