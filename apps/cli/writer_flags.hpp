#pragma once

#include "cli/flags.hpp"
#include "kiln/pretrained/text_model.hpp"

namespace kiln::cli {

/// What `generate` and `chat` share: a language model, and how it chooses its tokens.
struct WriterFlags {
  ComputeFlags compute;
  std::string weights;
  std::optional<std::string> model;
  AdapterFlag adapter;
  /// Those that are not given follow the model's files.
  text::GenerateOptions options;

  void add_to(CLI::App& app);
  pretrained::AnyModel open() const;
  /// Ends a text that was streamed, or with --json prints all of it.
  void say_result(const text::Generation& result) const;
};

}  // namespace kiln::cli
