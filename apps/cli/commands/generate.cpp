#include <unistd.h>

#include "cli/commands/commands.hpp"
#include "kiln/pretrained/text_model.hpp"

namespace kiln::cli {
namespace {

struct Generate {
  ComputeFlags compute;
  std::string weights;
  std::optional<std::string> model;
  std::string prompt;
  bool chat = false;
  std::optional<std::string> system;
  std::optional<std::string> messages;
  /// Those that are not given follow the model's files.
  text::GenerateOptions options{.sampling = {.seed = 0}};

  void add_to(CLI::App& app) {
    add_weights(app, weights)->required();
    add_model(app, model, "Needed for a lone weights file that kiln train did not write");
    CLI::Option* prompt_flag =
        app.add_option("--prompt", prompt, "The text to continue or to rewrite, or with --chat the user's message");
    CLI::Option* chat_flag =
        app.add_flag("--chat", chat, "Answer the prompt, as the model's chat template lays it out");
    CLI::Option* system_flag = app.add_option("--system", system, "The chat's system message")->needs(chat_flag);
    app.add_option("--messages", messages, "A JSON file with a whole chat: an array of {role, content}")
        ->excludes(prompt_flag, system_flag);
    app.add_option("--max-tokens", options.max_tokens, "The most new tokens; by default as the model says, or 200")
        ->check(CLI::Range(0, INT32_MAX).description(""));
    app.add_option("--temperature", options.sampling.temperature,
                   "0 always takes the likeliest token; by default as the model says")
        ->check(not_negative());
    app.add_option("--top-k", options.sampling.top_k, "Draw from this many of the likeliest tokens; 0 for all")
        ->check(not_negative());
    app.add_option("--top-p", options.sampling.top_p, "Draw from the fewest tokens that have this much probability")
        ->check(not_negative());
    app.add_option("--min-p", options.sampling.min_p,
                   "Draw from the tokens with this share of the likeliest one's chance")
        ->check(not_negative());
    app.add_option("--repetition-penalty", options.repetition_penalty,
                   "Above 1, tokens that came before are less likely")
        ->check(not_negative());
    app.add_option("--no-repeat-ngram-size", options.no_repeat_ngram_size, "No run of this many tokens comes twice")
        ->check(not_negative());
    app.add_option("--beams", options.beams, "Search with this many beams; by default as the model says, or 1")
        ->check(count_up_to(1024));
    app.add_option("--length-penalty", options.length_penalty, "Above 0, beams prefer longer texts");
    app.add_option("--seed", options.sampling.seed, "By default 0")->check(not_negative());
    compute.add_to(app);
  }

  /// Empty unless the flags ask for a chat.
  std::vector<text::Message> conversation() const {
    if (messages) return text::read_messages(*messages);
    if (!chat) return {};
    if (!system) return {{"user", prompt}};
    return {{"system", *system}, {"user", prompt}};
  }

  void run() {
    if (options.sampling.top_p == 0 || options.sampling.top_p > 1)
      throw UsageError("--top-p must be above 0 and at most 1");
    if (options.sampling.min_p > 1) throw UsageError("--min-p must be at most 1");
    if (options.repetition_penalty == 0) throw UsageError("--repetition-penalty must be above 0");
    const std::vector<text::Message> turns = conversation();
    const BackendChoice backend = compute.start();
    const pretrained::StoredModel stored(weights, model);
    const pretrained::TextModel writer(pretrained::AnyModel::load(backend, stored, {.quantize = compute.quantize()}));
    // A model of bytes has a short context, and is trained on any stretch of its text.
    options.slides = stored.card.config.find("kiln_tokens") != nullptr;
    // A reader wants to see what is continued, and a program wants only the new text.
    const bool continues = turns.empty() && !stored.architecture().is_encoder_decoder();
    std::string unshown = continues && isatty(STDOUT_FILENO) != 0 ? prompt : "";
    if (!compute.json)
      options.on_text = [&](std::string_view piece) { stream(std::exchange(unshown, "").append(piece)); };

    const text::Generation result = turns.empty() ? writer.generate(prompt, options) : writer.chat(turns, options);
    say(compute.json ? as_json(result).dump() : "");
    if (result.is_context_full)
      warn(detail::text("stopped after {} tokens, since the model's context is full", result.ids.size()));
  }

  static Json as_json(const text::Generation& result) {
    return Json::object({{"prompt_ids", to_json(result.prompt_ids)},
                         {"ids", to_json(result.ids)},
                         {"text", result.text},
                         {"prompt_ms", result.prompt_ms},
                         {"token_ms", result.token_ms}});
  }
};

}  // namespace

void define_generate(CLI::App& app) { define<Generate>(app); }

}  // namespace kiln::cli
