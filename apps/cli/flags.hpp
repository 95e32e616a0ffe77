#pragma once

#include "cli/compute.hpp"
#include "cli/console.hpp"
#include "kiln/graph/file.hpp"
#include "kiln/pretrained/any_model.hpp"
#include "kiln/tasks/input_options.hpp"

/// The flags that several commands have, and the checks of their values.
namespace kiln::cli {

CLI::Validator count_up_to(int most = INT32_MAX);
/// CLI11's own ranges let NaN through, and spell their upper bound out in 300 digits.
CLI::Validator not_negative();

CLI::Option* add_choice(CLI::App& app, const std::string& flag, const std::vector<std::string>& choices,
                        const std::function<void(const std::string&)>& take, const std::string& help);

template <NamedEnum E>
CLI::Option* add_enum(CLI::App& app, const std::string& flag, std::optional<E>& value, const std::string& help) {
  const auto all = names_of(E{});
  return add_choice(
      app, flag, {all.begin(), all.end()}, [&value](const std::string& word) { value = parse_enum<E>(word); }, help);
}

template <NamedEnum E>
CLI::Option* add_enum(CLI::App& app, const std::string& flag, E& value, const std::string& help) {
  const auto all = names_of(E{});
  return add_choice(
             app, flag, {all.begin(), all.end()}, [&value](const std::string& word) { value = parse_enum<E>(word); },
             help)
      ->default_str(std::string(to_string(value)));
}

CLI::Option* add_shape(CLI::App& app, std::optional<Shape>& shape, const std::string& help);
CLI::Option* add_weights(CLI::App& app, auto& weights) {
  return app.add_option("--weights", weights,
                        "A safetensors, torch.save or ONNX file, a model's folder, or hf:OWNER/NAME");
}
void add_model(CLI::App& app, std::optional<std::string>& model, const std::string& help);
void add_header(CLI::App& app, std::optional<bool>& header);
void add_text_column(CLI::App& app, auto& column) {
  app.add_option("--text-column", column, "The column or field that has the texts; by default text");
}
void add_context(CLI::App& app, std::optional<std::int64_t>& context);
void add_sizes(CLI::App& app, models::ModelSizes& sizes);
/// Those for pictures, arrays and tables. Warnings then go to standard error.
void add_input(CLI::App& app, tasks::InputOptions& input);

/// `--adapter`.
struct AdapterFlag {
  std::optional<std::string> source;

  void add_to(CLI::App& app);
  /// Refuses a path to write to that is one of its files.
  void require_not_its_file(const std::optional<std::string>& out) const;
  pretrained::AnyModel applied_to(pretrained::AnyModel model) const;
};

/// Which weights to use, and what they do not say themselves.
struct WeightsFlags {
  std::string weights;
  std::optional<std::string> model;
  std::optional<std::string> classes;

  void add_to(CLI::App& app);
  /// Refuses a path to write to, if one is given, that is one of the model's files.
  pretrained::StoredModel open(const std::optional<std::string>& out = {}) const;
};

/// The tensors of several safetensors files, of which no two may have one name.
StateDict read_all(const std::vector<std::string>& files);
graph::Metas metas_of(const StateDict& tensors);

}  // namespace kiln::cli
