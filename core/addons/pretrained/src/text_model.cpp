#include "kiln/pretrained/text_model.hpp"

#include <chrono>

#include "generation_settings.hpp"
#include "kiln/base/settings.hpp"
#include "sentence_settings.hpp"
#include "text_batches.hpp"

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
  const ModelCard& card = model.card();
  detail::require_not_for_speech(card);
  detail::require(
      model.exported() == nullptr || card.exported_text_head,
      "{}: an exported model reads text only if it has its tokenizer beside it, and no inputs but input_ids, "
      "attention_mask and token_type_ids",
      model.name());
  detail::require(card.exported_text_head || card.architecture().input == models::Input::text,
                  "{}: it is a {}, which takes no text", model.name(), card.model);
  detail::require(model.files() != nullptr, "TextModel needs a model that was loaded from files, for their tokenizer");
  return *model.files();
}

void require_generates(const AnyModel& model) {
  const ModelCard& card = model.card();
  detail::require(model.exported() == nullptr, "{}: Kiln generates no text with an exported model", model.name());
  detail::require(model.module().has_decoder(), "{}: a {} is an encoder, and generates no text", model.name(),
                  card.model);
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
  if (model.module().has_decoder()) {
    settings.generation = {files.name(), [&] { return detail::GenerationSettings(files, model.card().config); }};
    settings.chat = {files.name(), [&] { return read_chat_template(files); }};
    settings.chat_with_tools = {files.name(), [&] { return read_template_for_tools(files); }};
  }
  settings_ = std::make_shared<const Settings>(std::move(settings));
}

std::vector<std::string> TextModel::classes() const {
  if (model_->card().head() != models::Head::token_classifier) return model_->card().classes;
  return class_names(detail::config_of_text_model(*model_));
}

text::Generation TextModel::continued(text::Tokens prompt, text::GenerateOptions options) const {
  if (model_->card().architecture().is_encoder_decoder()) return rewritten(std::move(prompt), std::move(options));
  const detail::GenerationSettings& settings = settings_->generation.get();
  options =
      detail::in_context(model_->name(), [&] { return settings.completed(std::move(options), std::ssize(prompt)); });
  const BackendScope scope = model_->scope();
  const detail::Module& module = model_->module();
  return detail::generate(*module.start_decoding({}), module.context_length(), tokenizer_, std::move(prompt), options);
}

text::Generation TextModel::rewritten(text::Tokens source, text::GenerateOptions options) const {
  const detail::GenerationSettings& settings = settings_->generation.get();
  detail::require(settings.decoder_start().size() == 1, "{}: its files must name one decoder_start_token_id",
                  model_->name());
  options = detail::in_context(model_->name(), [&] { return settings.completed(std::move(options), 1); });
  if (!options.max_tokens) options.max_tokens = detail::max_tokens_for(source);
  const BackendScope scope = model_->scope();
  const detail::Module& module = model_->module();
  const auto start = std::chrono::steady_clock::now();
  const std::unique_ptr<detail::Decoding> decoding = module.start_decoding(model_->inputs_for(text::pad({source})));
  const std::chrono::duration<double, std::milli> encoding_time = std::chrono::steady_clock::now() - start;
  text::Generation result =
      detail::generate(*decoding, module.context_length(), tokenizer_, settings.decoder_start(), options);
  result.prompt_ids = std::move(source);
  result.prompt_ms += encoding_time.count();
  return result;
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

std::int64_t TextModel::longest_input() const {
  return std::min(max_length_of(detail::config_of_text_model(*model_), tokenizer_), detail::context_of(*model_));
}

std::vector<text::Encoding> TextModel::encode_all(const std::vector<text::TextPair>& texts,
                                                  std::int64_t max_length) const {
  detail::require(!texts.empty(), "there is no text");
  std::vector<text::Encoding> all;
  for (const text::TextPair& each : texts) {
    detail::in_context(detail::text("text {}", all.size() + 1),
                       [&] { all.push_back(detail::at_least_one_token(tokenizer_, each, max_length)); });
  }
  detail::warn_of_cut_texts(on_warning, std::ranges::count(all, true, &text::Encoding::is_cut), std::ssize(all),
                            max_length);
  return all;
}

TensorData TextModel::embed(const std::vector<std::string>& texts, std::int64_t batch_size) const {
  // Only an architecture of Kiln's can be run without its head.
  if (model_->exported() != nullptr) detail::require_head(*model_, models::Head::none, "gives hidden states");
  const detail::SentenceSettings& settings = settings_->sentences.get();
  const auto hidden_states = [&](const TensorData& batch) {
    if (model_->exported() != nullptr) return model_->predict(batch);
    const BackendScope scope = model_->scope();
    return Dynamic::read(model_->module().hidden_states(model_->inputs_for(batch)));
  };
  const std::vector<text::Encoding> all =
      encode_all(singles(texts, settings.prompt), std::min(settings.max_length, detail::context_of(*model_)));
  std::vector<TensorData> vectors(all.size());
  detail::for_each_output(*model_, all, batch_size, hidden_states, [&](std::size_t i, const TensorData& hidden) {
    vectors[i] = settings.pooled(hidden.rows(0, std::ssize(all[i].ids)));
  });
  return TensorData::stack(vectors);
}

TensorData TextModel::classify(const std::vector<std::string>& texts, std::int64_t batch_size) const {
  return classify_pairs(singles(texts), batch_size);
}

TensorData TextModel::classify_pairs(const std::vector<text::TextPair>& pairs, std::int64_t batch_size) const {
  detail::require_head(*model_, models::Head::classifier, "classifies texts");
  return TensorData::stack(detail::outputs_for(*model_, encode_all(pairs, longest_input()), batch_size));
}

std::vector<Ranked> TextModel::rerank(const std::string& query, const std::vector<std::string>& passages,
                                      std::int64_t batch_size) const {
  if (passages.empty()) return {};
  std::vector<text::TextPair> pairs;
  pairs.reserve(passages.size());
  // An empty second text would make the query stand alone.
  for (const std::string& passage : passages) pairs.push_back({query, passage.empty() ? " " : passage});
  const TensorData logits = classify_pairs(pairs, batch_size);
  detail::require(logits.shape()[1] == 1, "{}: it has {} classes, but a reranker has one score", model_->name(),
                  logits.shape()[1]);
  std::vector<Ranked> ranked;
  for (const float logit : logits.values<float>()) ranked.push_back({ranked.size(), logit});
  std::ranges::stable_sort(ranked, std::greater(), &Ranked::score);
  return ranked;
}

}  // namespace kiln::pretrained
