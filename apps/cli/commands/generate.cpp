#include <unistd.h>

#include "cli/commands/commands.hpp"
#include "cli/writer_flags.hpp"
#include "kiln/base/text.hpp"
#include "kiln/text/texts.hpp"

namespace kiln::cli {
namespace {

struct Generate {
  WriterFlags writer;
  std::string prompt;
  bool chat = false;
  std::optional<std::string> system;
  std::optional<std::string> messages;
  std::optional<std::string> prompts;
  std::string text_column = "text";
  std::int64_t batch_size = 8;

  void add_to(CLI::App& app) {
    CLI::Option* prompt_flag =
        app.add_option("--prompt", prompt, "The text to continue or to rewrite, or with --chat the user's message");
    CLI::Option* chat_flag =
        app.add_flag("--chat", chat, "Answer the prompt, as the model's chat template lays it out");
    CLI::Option* system_flag = app.add_option("--system", system, "The chat's system message")->needs(chat_flag);
    CLI::Option* messages_flag =
        app.add_option("--messages", messages, "A JSON file with a whole chat: an array of {role, content}")
            ->excludes(prompt_flag, system_flag);
    CLI::Option* prompts_flag = app.add_option("--prompts", prompts, "A file of several prompts: .txt, .jsonl or CSV")
                                    ->excludes(prompt_flag, messages_flag);
    app.add_option("--text-column", text_column, "The column or field of --prompts")->needs(prompts_flag);
    app.add_option("--batch-size", batch_size, "How many of those are written at once")
        ->check(count_up_to(4096))
        ->needs(prompts_flag);
    writer.add_to(app);
  }

  std::vector<text::Message> chat_of(const std::string& question) const {
    if (!system) return {{"user", question}};
    return {{"system", *system}, {"user", question}};
  }

  void run() {
    if (prompts) return write_each(text::read_texts(*prompts, text_column));
    std::vector<text::Message> turns;
    if (messages || chat) turns = messages ? text::read_messages(*messages) : chat_of(prompt);
    const pretrained::AnyModel opened = writer.open();
    // A reader wants to see what is continued, and a program wants only the new text.
    const bool continues = turns.empty() && !opened.card().architecture().is_encoder_decoder();
    std::string unshown = continues && isatty(STDOUT_FILENO) != 0 ? prompt : "";
    text::GenerateOptions options = writer.options;
    if (!writer.compute.json)
      options.on_text = [&](std::string_view piece) { stream(std::exchange(unshown, "").append(piece)); };
    const pretrained::TextModel model(opened);
    writer.say_result(turns.empty() ? model.generate(prompt, options) : model.chat(turns, options));
  }

  void write_each(const std::vector<std::string>& texts) const {
    detail::require(!texts.empty(), "{}: there is no prompt", *prompts);
    const pretrained::TextModel model(writer.open());
    const auto chats = [&] {
      return detail::map_operand([&](const std::string& each) { return chat_of(each); }, texts);
    };
    for (const text::Generation& result : chat ? model.chat_each(chats(), writer.options, Json::object(), batch_size)
                                               : model.generate_each(texts, writer.options, batch_size)) {
      // Line breaks are spelled out, so that each prompt has one line.
      if (!writer.compute.json) print(detail::printable(result.text));
      writer.say_result(result);
    }
  }
};

}  // namespace

void define_generate(CLI::App& app) { define<Generate>(app); }

}  // namespace kiln::cli
