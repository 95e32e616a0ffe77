#include "kiln/pretrained/text_model.hpp"

#include <cmath>
#include <numeric>

#include "generation_settings.hpp"
#include "kiln/base/settings.hpp"
#include "sentence_settings.hpp"

namespace kiln::pretrained {
namespace {

/// What was read when the model was opened, or why it could not be. A setting that Kiln refuses must stop only the job
/// that it belongs to.
template <class T>
class OrError {
 public:
  OrError() = default;
  OrError(const std::string& context, const std::function<T()>& read) {
    try {
      value_.emplace(detail::in_context(context, read));
    } catch (const Error& error) {
      error_ = error.what();
    }
  }

  const T& get() const {
    if (!value_) throw Error(error_);
    return *value_;
  }

 private:
  std::optional<T> value_;
  std::string error_;
};

const Files& files_of_text(const AnyModel& model) {
  detail::require(model.card().architecture().input == models::Input::text, "{}: it is a {}, which takes no text",
                  model.name(), model.card().model);
  detail::require(model.files() != nullptr, "TextModel needs a model that was loaded from files, for their tokenizer");
  return *model.files();
}

bool is_decoder(const AnyModel& model) { return model.module().start_reading() != nullptr; }

void require_generates(const AnyModel& model) {
  const ModelCard& card = model.card();
  detail::require(is_decoder(model), "{}: a {} is an encoder, and generates no text", model.name(), card.model);
  detail::require(card.head() != models::Head::classifier, "{}: it is a classifier, and generates no text",
                  model.name());
  detail::require_token_logits(model.name(), card.config);
}

/// The template called `name`. Most models have only the "default" one.
std::optional<std::string> find_chat_template(const Files& files, const std::string& name) {
  const bool is_default = name == "default";
  if (const auto path = files.find(is_default ? "chat_template.jinja" : "additional_chat_templates/" + name + ".jinja"))
    return io::read_file(*path, 1 << 24);
  const Json config = files.find_json("tokenizer_config.json").value_or(Json::object());
  const Json* given = detail::find_setting(config, "chat_template");
  if (given == nullptr) return std::nullopt;
  if (given->type() != Json::Type::array) return is_default ? std::optional(given->string()) : std::nullopt;
  for (const Json& named : given->items()) {
    if (named.at("name") == Json(name)) return named.at("template").string();
  }
  return std::nullopt;
}

text::ChatTemplate read_chat_template(const Files& files) {
  const std::optional<std::string> source = find_chat_template(files, "default");
  detail::require(source.has_value(), "it has no chat template, in chat_template.jinja or tokenizer_config.json");
  return text::ChatTemplate(*source);
}

std::optional<text::ChatTemplate> read_template_for_tools(const Files& files) {
  const std::optional<std::string> source = find_chat_template(files, "tool_use");
  return source ? std::optional(text::ChatTemplate(*source)) : std::nullopt;
}

/// Runs `function` on batches of texts of like length, and stacks what `row_of(output, length)` makes of each text's.
TensorData map_texts(const std::vector<text::Encoding>& texts, std::int64_t batch_size,
                     const std::function<TensorData(const TensorData&)>& function,
                     const std::function<TensorData(const TensorData&, std::int64_t)>& row_of) {
  detail::require(!texts.empty(), "there is no text");
  detail::require(batch_size > 0, "batch_size is {}, but must be positive", batch_size);
  std::vector<std::size_t> order(texts.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t i) { return texts[i].ids.size(); });
  std::vector<TensorData> rows(texts.size());
  for (std::size_t first = 0; first < order.size();) {
    // A batch ends early where the texts get much shorter, since padding costs as much as tokens do.
    std::vector<text::Encoding> batch;
    for (std::size_t i = first; i < order.size() && std::ssize(batch) < batch_size; ++i) {
      if (2 * texts[order[i]].ids.size() + 8 < texts[order[first]].ids.size()) break;
      batch.push_back(texts[order[i]]);
    }
    const TensorData output = function(text::pad_pairs(batch)).cast(DType::f32);
    detail::require(std::ranges::none_of(output.values<float>(), [](float value) { return std::isnan(value); }),
                    "the model's output is NaN");
    for (std::int64_t i = 0; i < std::ssize(batch); ++i)
      rows[order[first++]] = row_of(output.row(i), std::ssize(batch[i].ids));
  }
  return TensorData::stack(rows);
}

std::vector<text::Encoding> encode_all(const text::Tokenizer& tokenizer, const std::vector<text::TextPair>& texts,
                                       std::int64_t max_length) {
  std::vector<text::Encoding> all;
  for (const text::TextPair& each : texts) {
    detail::in_context(detail::text("text {}", all.size() + 1),
                       [&] { all.push_back(detail::at_least_one_token(tokenizer, each, max_length)); });
  }
  return all;
}

std::vector<text::TextPair> singles(const std::vector<std::string>& texts, const std::string& prefix = "") {
  std::vector<text::TextPair> all;
  all.reserve(texts.size());
  for (const std::string& each : texts) all.push_back({prefix + each});
  return all;
}

}  // namespace

struct TextModel::Settings {
  OrError<detail::SentenceSettings> sentences;
  /// An encoder has none of these.
  OrError<detail::GenerationSettings> generation;
  OrError<text::ChatTemplate> chat;
  OrError<std::optional<text::ChatTemplate>> chat_with_tools;
};

TextModel::TextModel(const AnyModel& model)
    : model_(std::make_shared<const AnyModel>(inner(model))), tokenizer_(files_of_text(model).tokenizer()) {
  const Files& files = *model.files();
  Settings settings;
  settings.sentences = {files.name(), [&] { return detail::SentenceSettings::read(files, tokenizer_); }};
  if (is_decoder(model)) {
    settings.generation = {files.name(), [&] { return detail::GenerationSettings(files, model.card().config); }};
    settings.chat = {files.name(), [&] { return read_chat_template(files); }};
    settings.chat_with_tools = {files.name(), [&] { return read_template_for_tools(files); }};
  }
  settings_ = std::make_shared<const Settings>(std::move(settings));
}

text::Generation TextModel::continued(text::Tokens prompt, text::GenerateOptions options) const {
  const detail::GenerationSettings& settings = settings_->generation.get();
  options =
      detail::in_context(model_->name(), [&] { return settings.completed(std::move(options), std::ssize(prompt)); });
  const BackendScope scope = model_->scope();
  const detail::Module& module = model_->module();
  return detail::generate(module.start_reading(), module.context_length(), tokenizer_, std::move(prompt), options);
}

text::Generation TextModel::generate(std::string_view prompt, text::GenerateOptions options) const {
  require_generates(*model_);
  text::Tokens ids = detail::in_context("the prompt", [&] { return tokenizer_.encode(prompt); });
  if (ids.empty()) ids = settings_->generation.get().first_tokens();
  if (ids.empty()) ids = tokenizer_.encode("\n");
  return continued(std::move(ids), std::move(options));
}

text::Generation TextModel::chat(const std::vector<Message>& messages, text::GenerateOptions options,
                                 const Json& variables) const {
  require_generates(*model_);
  const bool is_for_tools = detail::find_setting(variables, "tools") != nullptr && settings_->chat_with_tools.get();
  const text::ChatTemplate& layout = is_for_tools ? *settings_->chat_with_tools.get() : settings_->chat.get();
  const Json& special = tokenizer_.special_tokens();
  Json known = variables;
  for (const std::string& key : special.keys()) {
    if (known.find(key) == nullptr) known.add(key, special.at(key));
  }
  const std::string prompt = detail::in_context(model_->name(), [&] { return layout.render(messages, known); });
  // Some models end a turn with a token that only their tokenizer names.
  if (const Json* name = special.find("eos_token")) options.end_tokens.push_back(*tokenizer_.id_of(name->string()));
  // The template has put the special tokens in.
  return continued(
      detail::in_context("the chat", [&] { return tokenizer_.encode(prompt, {.add_special_tokens = false}); }),
      std::move(options));
}

TensorData TextModel::embed(const std::vector<std::string>& texts, std::int64_t batch_size) const {
  const detail::SentenceSettings& settings = settings_->sentences.get();
  const std::int64_t limit = std::min(settings.max_length, model_->module().context_length());
  const auto hidden_states = [&](const TensorData& batch) {
    const BackendScope scope = model_->scope();
    return Dynamic::read(model_->module().hidden_states(model_->inputs_for(batch)));
  };
  return map_texts(
      encode_all(tokenizer_, singles(texts, settings.prompt), limit), batch_size, hidden_states,
      [&](const TensorData& hidden, std::int64_t length) { return settings.pooled(hidden.rows(0, length)); });
}

TensorData TextModel::classify(const std::vector<std::string>& texts, std::int64_t batch_size) const {
  return classify_pairs(singles(texts), batch_size);
}

TensorData TextModel::classify_pairs(const std::vector<text::TextPair>& pairs, std::int64_t batch_size) const {
  detail::require(model_->card().head() == models::Head::classifier,
                  "{}: it has no head that classifies texts; its head is '{}'", model_->name(), model_->card().head());
  const std::int64_t limit =
      std::min(max_length_of(model_->card().config, tokenizer_), model_->module().context_length());
  return map_texts(
      encode_all(tokenizer_, pairs, limit), batch_size, [&](const TensorData& batch) { return model_->predict(batch); },
      [](const TensorData& logits, std::int64_t) { return logits; });
}

}  // namespace kiln::pretrained
