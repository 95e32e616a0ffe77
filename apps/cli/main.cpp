#include <fmt/ranges.h>

#include <csignal>
#include <cstring>
#include <sstream>

#include "cli/commands/commands.hpp"

namespace kiln::cli {
namespace {

void define_commands(CLI::App& app) {
  define_train(*app.add_subcommand("train", "Train a model for classes, values, labels, masks or text"));
  define_eval(*app.add_subcommand("eval", "Score trained weights on labelled data"));
  define_predict(*app.add_subcommand("predict", "Apply trained weights to pictures, rows, texts or arrays"));
  define_generate(*app.add_subcommand("generate", "Continue, answer, translate or summarise a text"));
  define_chat(*app.add_subcommand("chat", "Talk to a language model"));
  define_transcribe(*app.add_subcommand("transcribe", "Turn speech into text"));
  define_embed(*app.add_subcommand("embed", "Turn texts or pictures into vectors"));
  define_tokenize(*app.add_subcommand("tokenize", "Turn texts into token ids"));
  define_bench(*app.add_subcommand("bench", "Time one step of training or inference"));
  define_run(*app.add_subcommand("run", "Run a graph file, an ONNX model or a program from torch.export"));
  define_export(
      *app.add_subcommand("export", "Write a trained model as ONNX, as a torch.export program, or its graph"));
  define_quantize(*app.add_subcommand("quantize", "Write a model with its weights as int8 or int4"));
  define_inspect(*app.add_subcommand("inspect", "Show a model or its weights as a table"));
  define_models(*app.add_subcommand("models", "List the architectures that Kiln has"));
}

/// What the library's messages should call its option `field`: the flag that sets it, if there is one.
std::string flag_for(const CLI::App& app, std::string_view field) {
  static const std::map<std::string_view, std::string_view> with_other_names{
      {"ignored_columns", "--ignore-column"},
      {"kept_columns", "--keep-column"},
      {"open_text_splits", "--init ENCODER"},
      {"warmup_steps", "--warmup"},
      {"max_grad_norm", "--clip"},
      {"data_checksum", "the checksum of --data"},
      {"frozen_weights_checksum", "the checksum of the weights of --init"},
      {"has_validation_split", "whether --restore-best or --patience holds validation data out"}};
  if (with_other_names.contains(field)) return std::string(with_other_names.at(field));
  std::string flag = "--" + std::string(field);
  std::ranges::replace(flag, '_', '-');
  const auto has_it = [&](const CLI::App* command) { return command->get_option_no_throw(flag) != nullptr; };
  return app.get_subcommands(has_it).empty() ? "" : flag;
}

int refuse(std::string_view message, int exit_code) {
  std::string shown;
  for (const std::string& line : CLI::detail::split(std::string(message), '\n'))
    shown += (shown.empty() ? "kiln: " : "      ") + detail::printable(line) + '\n';
  std::fputs(shown.c_str(), stderr);
  return exit_code;
}

/// `word` as a shell needs it.
std::string shell_word(const std::string& word) {
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || std::strchr("_-./:=,", c) != nullptr; };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? R"('\'')" : std::string(1, c);
  return quoted + "'";
}

/// The command as it was typed, with a target added.
std::string command_with_target(std::span<char*> words, const data::UnknownTarget& error) {
  std::string command;
  for (const char* word : words) command += shell_word(word) + ' ';
  return command + "--label-column " + shell_word(error.example) + (error.is_amount ? " --task regression" : "");
}

void run_program(int argc, char** argv) {
  CLI::App app("Trains and runs neural networks.", "kiln");
  app.option_defaults()->always_capture_default();
  app.set_version_flag("--version", KILN_VERSION);
  app.require_subcommand(0, 1);
  define_commands(app);
  set_option_names([&app](std::string_view field) { return flag_for(app, field); });
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& done) {
    std::ostringstream help;
    app.exit(done, help);
    return print(help.str());
  } catch (const CLI::ParseError& error) {
    throw UsageError(error.what());
  }
  if (app.get_subcommands().empty()) {
    std::vector<std::string> names;
    for (const CLI::App* command : app.get_subcommands({})) names.push_back(command->get_name());
    throw UsageError(fmt::format("expected one of {}", fmt::join(names, ", ")));
  }
  // The trainer prints its progress by itself, and goes on if that fails.
  detail::require(std::ferror(stdout) == 0, "some of the output could not be written to standard output");
}

}  // namespace
}  // namespace kiln::cli

int main(int argc, char** argv) {
  using namespace kiln::cli;
  // A file size limit then fails a write, like a full disk, instead of ending the process.
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    run_program(argc, argv);
    return 0;
  } catch (const Exit& exit) {
    return exit.code;
  } catch (const kiln::UsageError& error) {
    return refuse(std::string(error.what()) + "\n--help lists the flags.", 2);
  } catch (const kiln::data::UnknownTarget& error) {
    return refuse(std::string(error.what()) + "\nFor example:\n" + command_with_target({argv, argv + argc}, error), 1);
  } catch (const std::bad_alloc&) {
    return refuse("there is not enough memory; try a smaller batch or less data", 1);
  } catch (const std::exception& error) {
    return refuse(error.what(), 1);
  }
}
