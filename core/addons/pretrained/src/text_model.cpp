#include "kiln/pretrained/text_model.hpp"

#include <cmath>
#include <numeric>

#include "sentence_settings.hpp"
#include "settings.hpp"

namespace kiln::pretrained {
namespace {

constexpr std::string_view turn_start = "<|im_start|>";
constexpr std::string_view turn_end = "<|im_end|>";

/// A member that holds one token id or several.
text::Tokens token_ids(const Json& json, std::string_view key) {
  const Json* given = detail::find_setting(json, key);
  if (given == nullptr) return {};
  return given->type() == Json::Type::array ? from_json<text::Tokens>(*given) : text::Tokens{given->integer()};
}

/// The Jinja template that lays a chat out, or "".
std::string chat_template(const Files& files) {
  if (const std::optional<std::string> path = files.find("chat_template.jinja")) return io::read_file(*path, 1 << 20);
  const Json settings = files.find_json("tokenizer_config.json").value_or(Json::object());
  const Json* found = settings.find("chat_template");
  return found != nullptr && found->type() == Json::Type::string ? found->string() : "";
}

/// A whole system turn that the template spells out, which it uses where a chat has none.
std::optional<std::string> default_system_message(std::string jinja) {
  for (std::size_t at = 0; (at = jinja.find("\\n", at)) != std::string::npos;) jinja.replace(at, 2, "\n");
  const std::string opening = std::string(turn_start) + "system\n";
  for (std::size_t at = 0; (at = jinja.find(opening, at)) != std::string::npos;) {
    at += opening.size();
    std::string message = jinja.substr(at, jinja.find(turn_end, at) - at);
    if (message.find_first_of("{}+~") == std::string::npos) return message;
  }
  return std::nullopt;
}

/// Runs `function` on batches of texts of like length, and stacks what `row_of(output, length)` makes of each text's.
TensorData map_texts(const std::vector<text::Tokens>& texts, std::int64_t batch_size,
                     const detail::TextFunctions::OfBatch& function,
                     const std::function<TensorData(const TensorData&, std::int64_t)>& row_of) {
  detail::require(!texts.empty(), "there is no text");
  detail::require(batch_size > 0, "batch_size is {}, but must be positive", batch_size);
  std::vector<std::size_t> order(texts.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t i) { return texts[i].size(); });
  std::vector<TensorData> rows(texts.size());
  for (std::size_t first = 0; first < order.size();) {
    // A batch ends early where the texts get much shorter, since padding costs as much as tokens do.
    std::vector<text::Tokens> batch;
    for (std::size_t i = first; i < order.size() && std::ssize(batch) < batch_size; ++i) {
      if (2 * texts[order[i]].size() + 8 < texts[order[first]].size()) break;
      batch.push_back(texts[order[i]]);
    }
    const TensorData output = function(text::pad(batch)).cast(DType::f32);
    detail::require(std::ranges::none_of(output.values<float>(), [](float value) { return std::isnan(value); }),
                    "the model's output is NaN");
    for (std::int64_t i = 0; i < std::ssize(batch); ++i)
      rows[order[first++]] = row_of(output.row(i), std::ssize(batch[i]));
  }
  return TensorData::stack(rows);
}

std::vector<text::Tokens> encode_all(const text::Tokenizer& tokenizer, const std::vector<std::string>& texts,
                                     std::int64_t max_length, const std::string& prefix = "") {
  std::vector<text::Tokens> all;
  for (const std::string& each : texts) {
    detail::in_context(detail::text("text {}", all.size() + 1),
                       [&] { all.push_back(detail::at_least_one_token(tokenizer, prefix + each, max_length)); });
  }
  return all;
}

}  // namespace

text::Generation TextModel::continued(text::Tokens prompt, text::GenerateOptions options) const {
  detail::require(functions_.start_reading != nullptr, "{}: a {} is an encoder, and generates no text", files_.name(),
                  model_type(config_));
  detail::require(head_of(config_) != models::Head::classifier, "{}: it is a classifier, and generates no text",
                  files_.name());
  detail::require_token_logits(files_.name(), config_);
  for (const Json& settings : {config_, files_.find_json("generation_config.json").value_or(Json::object())})
    std::ranges::copy(token_ids(settings, "eos_token_id"), std::back_inserter(options.end_tokens));
  return detail::generate(functions_.start_reading(), tokenizer_, std::move(prompt), options);
}

text::Generation TextModel::generate(std::string_view prompt, text::GenerateOptions options) const {
  text::Tokens ids = detail::in_context("the prompt", [&] { return tokenizer_.encode(prompt); });
  if (ids.empty()) ids = token_ids(config_, "bos_token_id");
  if (ids.empty()) ids = tokenizer_.encode("\n");
  return continued(std::move(ids), std::move(options));
}

text::Generation TextModel::chat(const std::vector<Message>& messages, text::GenerateOptions options) const {
  const std::string jinja = chat_template(files_);
  const std::optional<std::int64_t> end = tokenizer_.id_of(turn_end);
  detail::require(end && tokenizer_.id_of(turn_start) && (jinja.empty() || jinja.find(turn_start) != std::string::npos),
                  "{}: it does not chat in ChatML, with {} and {}", files_.name(), turn_start, turn_end);
  std::string prompt;
  const auto add_turn = [&](const Message& turn) {
    prompt += detail::text("{}{}\n{}{}\n", turn_start, turn.role, turn.content, turn_end);
  };
  if (messages.empty() || messages[0].role != "system") {
    if (const std::optional<std::string> usual = default_system_message(jinja)) add_turn({"system", *usual});
  }
  std::ranges::for_each(messages, add_turn);
  prompt += detail::text("{}assistant\n", turn_start);
  options.end_tokens.push_back(*end);
  const bool has_first_token = jinja.find("bos_token") != std::string::npos;
  return continued(detail::in_context(
                       "the chat", [&] { return tokenizer_.encode(prompt, {.add_special_tokens = has_first_token}); }),
                   std::move(options));
}

TensorData TextModel::embed(const std::vector<std::string>& texts, std::int64_t batch_size) const {
  const auto settings =
      detail::in_context(files_.name(), [&] { return detail::SentenceSettings::read(files_, tokenizer_); });
  const std::int64_t limit = std::min(settings.max_length, functions_.context_length);
  return map_texts(
      encode_all(tokenizer_, texts, limit, settings.prompt), batch_size, functions_.hidden_states,
      [&](const TensorData& hidden, std::int64_t length) { return settings.pooled(hidden.rows(0, length)); });
}

TensorData TextModel::classify(const std::vector<std::string>& texts, std::int64_t batch_size) const {
  detail::require(head_of(config_) == models::Head::classifier,
                  "{}: it has no head that classifies texts; its head is '{}'", files_.name(), head_of(config_));
  return map_texts(encode_all(tokenizer_, texts, std::min(max_length_of(config_), functions_.context_length)),
                   batch_size, functions_.predict, [](const TensorData& logits, std::int64_t) { return logits; });
}

}  // namespace kiln::pretrained
