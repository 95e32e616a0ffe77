#include "cli/flags.hpp"

#include "kiln/io/text_file.hpp"

namespace kiln::cli {

CLI::Validator count_up_to(int most) { return CLI::Range(1, most).description(""); }

CLI::Validator not_negative() {
  const auto check = [](const std::string& text) {
    const double value = std::strtod(text.c_str(), nullptr);
    return value >= 0 && std::isfinite(value) ? "" : text + " is not a finite number of at least 0";
  };
  return {check, ""};
}

CLI::Option* add_choice(CLI::App& app, const std::string& flag, const std::vector<std::string>& choices,
                        const std::function<void(const std::string&)>& take, const std::string& help) {
  return app.add_option_function<std::string>(flag, take, help)->check(CLI::IsMember(choices));
}

CLI::Option* add_shape(CLI::App& app, std::optional<Shape>& shape, const std::string& help) {
  const auto take = [&shape](const std::vector<std::int64_t>& sizes) { shape = Dims(sizes); };
  return app.add_option_function<std::vector<std::int64_t>>("--shape", take, help)
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(count_up_to());
}

void add_model(CLI::App& app, std::optional<std::string>& model, const std::string& help) {
  app.add_option("--model", model, help)->check(CLI::IsMember(pretrained::architecture_names()));
}

void add_header(CLI::App& app, std::optional<bool>& header) {
  add_choice(
      app, "--header", {"yes", "no"}, [&header](const std::string& word) { header = word == "yes"; },
      "Whether a table's first row is a header, if the file does not show it");
}

void add_context(CLI::App& app, std::optional<std::int64_t>& context) {
  app.add_option("--context", context,
                 "The tokens in a sample of text; by default 128, 2048 for a chat, or all that a classifier takes")
      ->check(count_up_to(1 << 24));
}

void add_sizes(CLI::App& app, models::ModelSizes& sizes) {
  app.add_option("--layers", sizes.layers, "Of --model gpt; by default 4")->check(count_up_to(1024));
  app.add_option("--width", sizes.width, "Of --model gpt; by default 128")->check(count_up_to(1 << 16));
  app.add_option("--heads", sizes.heads, "Of --model gpt; by default 4")->check(count_up_to(1024));
}

void add_input(CLI::App& app, tasks::InputOptions& input) {
  input.on_warning = warn;
  const auto take_preprocessing = [&input](const std::string& word) {
    input.preprocess = word == "imagenet" ? data::Preprocessing::imagenet() : data::Preprocessing{};
  };
  add_choice(app, "--preprocess", {"imagenet", "none"}, take_preprocessing,
             "imagenet: resize, crop to 224 and normalise");
  app.add_option("--size", input.size, "Resize and crop pictures to a square of this side")
      ->check(count_up_to(1 << 14));
  add_shape(app, input.shape, "The shape of a sample that is stored flat, such as 3,32,32");
  add_enum(app, "--channel-axis", input.channel_axis, "Where arrays have their channels");
  add_header(app, input.header);
  add_enum(app, "--decimal-mark", input.decimal_mark, "For a table in which only numbers such as 2,805 have one");
  add_enum(app, "--date-order", input.date_order, "For a table in which no day is above 12");
}

void AdapterFlag::add_to(CLI::App& app) {
  app.add_option("--adapter", source, "A LoRA adapter of Kiln or peft for those weights: its folder, or hf:OWNER/NAME");
}

void AdapterFlag::require_not_its_file(const std::optional<std::string>& out) const {
  if (!source || !out) return;
  for (const std::string_view name : pretrained::Adapter::file_names)
    detail::require_not_an_input(*out,
                                 {detail::text("{}/{}", *source, name), detail::text("{}/adapter/{}", *source, name)});
}

pretrained::AnyModel AdapterFlag::applied_to(pretrained::AnyModel model) const {
  if (source) return model.with_adapter(pretrained::Adapter::open(*source));
  return model;
}

void WeightsFlags::add_to(CLI::App& app) {
  add_weights(app, weights)->required();
  add_model(app, model, "Needed for a lone weights file that kiln train did not write");
  app.add_option("--classes", classes, "A text file with the name of one class on each line");
}

pretrained::StoredModel WeightsFlags::open(const std::optional<std::string>& out) const {
  if (out && classes) detail::require_not_an_input(*out, {*classes});
  pretrained::StoredModel stored(weights, model);
  if (out) stored.require_not_its_file(*out);
  detail::require(!model || model == stored.card.model, "{}: these are weights of {}, not of {}", weights,
                  stored.card.model, model.value_or(""));
  if (classes) {
    const std::vector<std::string> names = io::read_lines(*classes);
    detail::in_context(*classes, [&] { stored.name_classes(names); });
  }
  return stored;
}

StateDict read_all(const std::vector<std::string>& files) {
  StateDict all;
  for (const std::string& file : files) {
    StateDict tensors = io::read_safetensors(file).tensors;
    all.merge(tensors);
    if (!tensors.empty())
      detail::fail("{}: an earlier file has the tensor '{:.200}' too", file, tensors.begin()->first);
  }
  return all;
}

graph::Metas metas_of(const StateDict& tensors) {
  graph::Metas metas;
  for (const auto& [name, data] : tensors) metas.emplace(name, data.meta());
  return metas;
}

}  // namespace kiln::cli
