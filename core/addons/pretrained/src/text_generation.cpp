// The jobs of a `TextModel` that write text, and `Conversation`.

#include <chrono>

#include "kiln/base/settings.hpp"
#include "kiln/pretrained/conversation.hpp"
#include "text_model_settings.hpp"

namespace kiln::pretrained {
namespace {

void require_generates(const AnyModel& model) {
  const ModelCard& card = model.card();
  detail::require(model.exported() == nullptr, "{}: Kiln generates no text with an exported model", model.name());
  detail::require(model.module().has_decoder(), "{}: a {} is an encoder, and generates no text", model.name(),
                  card.model);
  detail::require(card.head() != models::Head::classifier, "{}: it is a classifier, and generates no text",
                  model.name());
  detail::require_token_logits(model.name(), card.config);
}

}  // namespace

detail::Prompt TextModel::prompt_for(std::string_view prompt, text::GenerateOptions options) const {
  require_generates(*model_);
  text::Tokens ids = detail::in_context("the prompt", [&] { return tokenizer_.encode(prompt); });
  if (ids.empty()) ids = settings_->generation.get().first_tokens();
  if (ids.empty()) ids = tokenizer_.encode("\n");
  return completed({std::move(ids), std::move(options)});
}

detail::Prompt TextModel::prompt_for(const std::vector<Message>& messages, text::GenerateOptions options,
                                     const Json& variables) const {
  require_generates(*model_);
  const detail::ChatLayout& layout = settings_->chat.get();
  const std::string prompt = detail::in_context(model_->name(), [&] { return layout.render(messages, variables); });
  // Some models end a turn with a token that only their tokenizer names.
  if (const Json* name = tokenizer_.special_tokens().find("eos_token"))
    options.end_tokens.push_back(*tokenizer_.id_of(name->string()));
  text::Tokens ids =
      detail::in_context("the chat", [&] { return tokenizer_.encode(prompt, {.add_special_tokens = false}); });
  return completed({std::move(ids), std::move(options)});
}

detail::Prompt TextModel::completed(detail::Prompt prompt) const {
  const detail::GenerationSettings& settings = settings_->generation.get();
  const bool is_source = model_->card().architecture().is_encoder_decoder();
  prompt.options = detail::in_context(model_->name(), [&] {
    return settings.completed(std::move(prompt.options), is_source ? 1 : std::ssize(prompt.ids));
  });
  if (is_source && !prompt.options.max_tokens) prompt.options.max_tokens = detail::max_tokens_for(prompt.ids);
  return prompt;
}

text::Generation TextModel::rewritten(detail::Prompt source) const {
  const text::Tokens& first = settings_->generation.get().decoder_start();
  detail::require(first.size() == 1, "{}: its files must name one decoder_start_token_id", model_->name());
  const detail::Module& module = model_->module();
  const auto start = std::chrono::steady_clock::now();
  const std::unique_ptr<detail::Decoding> decoding = module.start_decoding(model_->inputs_for(text::pad({source.ids})));
  const std::chrono::duration<double, std::milli> encoding_time = std::chrono::steady_clock::now() - start;
  text::Generation result =
      detail::generate(*decoding, module.context_length(), tokenizer_, first, std::move(source.options));
  result.prompt_ids = std::move(source.ids);
  result.prompt_ms += encoding_time.count();
  return result;
}

std::vector<text::Generation> TextModel::written(std::vector<detail::Prompt> prompts,
                                                 std::unique_ptr<detail::Decoding>& decoding) const {
  const BackendScope scope = model_->scope();
  if (model_->card().architecture().is_encoder_decoder())
    return detail::map_operand([&](const detail::Prompt& each) { return rewritten(each); }, prompts);
  if (!decoding) decoding = model_->module().start_decoding({});
  return detail::generate_each(*decoding, model_->module().context_length(), tokenizer_, std::move(prompts));
}

std::vector<text::Generation> TextModel::written_in_batches(
    std::size_t count, const text::GenerateOptions& options, std::int64_t batch_size,
    const std::function<detail::Prompt(std::size_t)>& prompt_at) const {
  detail::require(batch_size > 0, "the batch size is {}, but must be positive", batch_size);
  detail::require(!options.on_text || count == 1, "on_text gets one text, but there are {} prompts", count);
  // All are read first, so that a bad one costs no work.
  std::vector<std::vector<detail::Prompt>> batches;
  for (std::size_t i = 0; i < count; ++i) {
    if (i % batch_size == 0) batches.emplace_back();
    detail::in_context(detail::text("prompt {}", i + 1), [&] {
      detail::Prompt& prompt = batches.back().emplace_back(prompt_at(i));
      detail::require_prompt_fits(prompt.ids, model_->module().context_length());
      if (prompt.options.sampling.seed) *prompt.options.sampling.seed += i;
    });
  }
  std::vector<text::Generation> all;
  std::unique_ptr<detail::Decoding> decoding;
  for (std::vector<detail::Prompt>& batch : batches) {
    if (!all.empty() && options.should_stop && options.should_stop()) {
      for (detail::Prompt& each : batch) all.push_back({.prompt_ids = std::move(each.ids), .is_cancelled = true});
    } else {
      std::ranges::move(written(std::move(batch), decoding), std::back_inserter(all));
    }
  }
  return all;
}

text::Generation TextModel::generate(std::string_view prompt, text::GenerateOptions options) const {
  std::unique_ptr<detail::Decoding> decoding;
  return written({prompt_for(prompt, std::move(options))}, decoding).front();
}

text::Generation TextModel::chat(const std::vector<Message>& messages, text::GenerateOptions options,
                                 const Json& variables) const {
  std::unique_ptr<detail::Decoding> decoding;
  return written({prompt_for(messages, std::move(options), variables)}, decoding).front();
}

std::vector<text::Generation> TextModel::generate_each(const std::vector<std::string>& prompts,
                                                       const text::GenerateOptions& options,
                                                       std::int64_t batch_size) const {
  return written_in_batches(prompts.size(), options, batch_size,
                            [&](std::size_t i) { return prompt_for(prompts[i], options); });
}

std::vector<text::Generation> TextModel::chat_each(const std::vector<std::vector<Message>>& chats,
                                                   const text::GenerateOptions& options, const Json& variables,
                                                   std::int64_t batch_size) const {
  return written_in_batches(chats.size(), options, batch_size,
                            [&](std::size_t i) { return prompt_for(chats[i], options, variables); });
}

Conversation::Conversation(TextModel model, std::vector<Message> first)
    : messages(std::move(first)), model_(std::move(model)) {
  require_generates(*model_.model_);
  model_.settings_->chat.get();  // a model without a template is refused before anyone types
}

text::Generation Conversation::say(std::string content, text::GenerateOptions options) {
  std::vector<Message> longer = messages;
  longer.push_back({"user", std::move(content)});
  return answer(std::move(longer), std::move(options));
}

text::Generation Conversation::reply(text::GenerateOptions options) { return answer(messages, std::move(options)); }

text::Generation Conversation::answer(std::vector<Message> chat, text::GenerateOptions options) {
  // An answer that is cut short would stay so in the chat.
  constexpr std::int64_t longest_answer = 2048;
  detail::Prompt prompt = model_.prompt_for(chat, std::move(options), variables);
  if (!prompt.options.max_tokens) prompt.options.max_tokens = longest_answer;
  text::Generation result = model_.written({std::move(prompt)}, decoding_).front();
  chat.push_back({"assistant", result.text});
  messages = std::move(chat);
  return result;
}

}  // namespace kiln::pretrained
