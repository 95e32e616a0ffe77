#include <unistd.h>

#include "cli/stored_model.hpp"

namespace kiln::cli {
namespace {

/// Empty unless the flags ask for a chat.
std::vector<text::Message> messages_of(const GenerateFlags& flags) {
  if (flags.messages) return text::read_messages(*flags.messages);
  if (!flags.chat) return {};
  if (!flags.system) return {{"user", flags.prompt}};
  return {{"system", *flags.system}, {"user", flags.prompt}};
}

}  // namespace

int run_command(const GenerateFlags& flags) {
  if (flags.sampling.top_p == 0 || flags.sampling.top_p > 1) throw UsageError("--top-p must be above 0 and at most 1");
  if (flags.sampling.min_p > 1) throw UsageError("--min-p must be at most 1");
  if (flags.repetition_penalty == 0) throw UsageError("--repetition-penalty must be above 0");
  const std::vector<text::Message> messages = messages_of(flags);
  const Engine engine = flags.compute.start();
  const StoredModel stored(flags.weights, flags.model);
  const pretrained::TextModel model = stored.text_model(engine);
  // A model of bytes has a short context, and is trained on any stretch of its text.
  text::GenerateOptions options{.max_tokens = flags.max_tokens,
                                .sampling = flags.sampling,
                                .slides = stored.weights.config.find("kiln_tokens") != nullptr,
                                .repetition_penalty = flags.repetition_penalty,
                                .no_repeat_ngram_size = flags.no_repeat_ngram_size};
  // A reader wants to see what is continued, and a program wants only the new text.
  std::string unshown = !flags.chat && isatty(STDOUT_FILENO) != 0 ? flags.prompt : "";
  if (!flags.compute.json)
    options.on_text = [&](std::string_view piece) { stream(std::exchange(unshown, "").append(piece)); };

  const text::Generation result =
      messages.empty() ? model.generate(flags.prompt, options) : model.chat(messages, options);
  say(!flags.compute.json ? ""
                          : Json::object({{"prompt_ids", to_json(result.prompt_ids)},
                                          {"ids", to_json(result.ids)},
                                          {"text", result.text},
                                          {"prompt_ms", result.prompt_ms},
                                          {"token_ms", result.token_ms}})
                                .dump());
  if (result.is_context_full)
    warn(detail::text("stopped after {} tokens, since the model's context is full", result.ids.size()));
  return 0;
}

}  // namespace kiln::cli
