#include <unistd.h>

#include <csignal>
#include <iostream>

#include "cli/commands/commands.hpp"
#include "cli/writer_flags.hpp"
#include "kiln/pretrained/conversation.hpp"

namespace kiln::cli {
namespace {

struct Chat {
  static constexpr std::string_view help =
      "Ctrl-C stops an answer, or at the prompt ends the chat, as Ctrl-D does. /reset forgets all turns, and so makes\n"
      "room in the model's context. End a line with \\ to add another.\n";

  WriterFlags writer;
  std::optional<std::string> system;
  bool is_typed = isatty(STDIN_FILENO) != 0;

  void add_to(CLI::App& app) {
    app.add_option("--system", system, "The system message");
    writer.add_to(app);
  }

  void run() const {
    std::vector<text::Message> first;
    if (system) first.push_back({"system", *system});
    pretrained::Conversation conversation(pretrained::TextModel(writer.open()), first);
    if (is_typed) std::cerr << help;
    while (const std::optional<std::string> message = read_message()) {
      const std::string trimmed = message->substr(0, message->find_last_not_of(" \t\n") + 1);
      if (trimmed == "/reset")
        conversation.messages = first;
      else if (trimmed == "/help")
        std::cerr << help;
      else if (!trimmed.empty())
        answer(conversation, *message);
    }
  }

  std::optional<std::string> read_message() const {
    std::optional<std::string> message;
    for (std::string line;;) {
      if (is_typed) std::cerr << (message ? "  " : "> ");
      if (!std::getline(std::cin, line)) return message;
      if (line.ends_with('\r')) line.pop_back();
      message = message.value_or("") + line;
      if (!line.ends_with('\\')) return message;
      message->back() = '\n';
    }
  }

  void answer(pretrained::Conversation& conversation, const std::string& message) const {
    text::GenerateOptions options = writer.options;
    if (!writer.compute.json) options.on_text = stream;
    // Someone who types loses only this turn, by Ctrl-C or by an error. A script ends.
    if (!is_typed) return writer.say_result(conversation.say(message, options));
    const train::StopSignals signals;
    options.should_stop = [] { return train::StopSignals::received() != 0; };
    try {
      writer.say_result(conversation.say(message, options));
    } catch (const Error& error) {
      warn(error.what());
    }
    if (train::StopSignals::received() == SIGTERM) throw Exit{128 + SIGTERM};
  }
};

}  // namespace

void define_chat(CLI::App& app) { define<Chat>(app); }

}  // namespace kiln::cli
