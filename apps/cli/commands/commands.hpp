#pragma once

#include "cli/flags.hpp"

/// Each command is in the file of its name, with its flags.
namespace kiln::cli {

/// Thrown to end the program with `code`, when all has been said.
struct Exit {
  int code;
};

/// Gives `app` the flags of a `Command`, and has it `run` once they are parsed.
template <class Command>
void define(CLI::App& app) {
  const auto command = std::make_shared<Command>();
  command->add_to(app);
  app.callback([command] { command->run(); });
}

void define_train(CLI::App& app);
void define_eval(CLI::App& app);
void define_predict(CLI::App& app);
void define_generate(CLI::App& app);
void define_chat(CLI::App& app);
void define_transcribe(CLI::App& app);
void define_embed(CLI::App& app);
void define_tokenize(CLI::App& app);
void define_bench(CLI::App& app);
void define_run(CLI::App& app);
void define_export(CLI::App& app);
void define_quantize(CLI::App& app);
void define_inspect(CLI::App& app);
void define_models(CLI::App& app);

}  // namespace kiln::cli
