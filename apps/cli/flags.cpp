#include <algorithm>
#include <filesystem>

#include "cli/commands.hpp"
#include "kiln/base/machine.hpp"
#include "kiln/pretrained/config.hpp"

namespace kiln::cli {

Engine ComputeFlags::start(bool needs_gradients) const {
  const bool is_int8 = precision == "int8";
  if (is_int8 && needs_gradients)
    throw UsageError("--precision int8 is for inference, and has no gradients; train in f32 or bf16");
  Device chosen = Device::parse(device);
  const EngineChoice& fallback = chosen == Device::cpu() ? engines().back() : engines().front();
  Engine engine =
      *std::ranges::find(engines(), backend.value_or(std::string(fallback.name)), &EngineChoice::name)->load();
  // A scheduler may show each rank only its own GPU, as number 0.
  if (device == "cuda") chosen.index = local_rank % std::max(1, engine.gpu_count());
  engine.set_up(chosen, threads.value_or(default_thread_count()),
                precision && !is_int8 ? parse_enum<DType>(*precision) : DType::f32, gpu);
  if (precision || needs_gradients) engine.quantizes = is_int8;
  if (is_int8 && engine.name != "cpu")
    warn("only --backend cpu has int8 kernels; here the weights are rounded, but save no time or memory");
  return engine;
}

data::OpenOptions InputFlags::options(ModelKind model, data::OpenOptions saved) const {
  saved.spatial_axes = facts_of(model).spatial_axes;
  if (preprocess)
    saved.preprocessing = *preprocess == "imagenet" ? data::Preprocessing::imagenet() : data::Preprocessing{};
  if (size) saved.preprocessing.size = *size;
  if (channel_axis) saved.preprocessing.channel_axis = parse_enum<data::ChannelAxis>(*channel_axis);
  if (!shape.empty()) saved.shape = Dims(shape);
  saved.header = header;
  if (decimal_mark) saved.decimal_mark = parse_enum<data::DecimalMark>(*decimal_mark);
  if (date_order) saved.date_order = parse_enum<data::DateOrder>(*date_order);
  saved.on_warning = [](const std::string& message) { warn(with_flag_names(message)); };
  return saved;
}

std::optional<Json> GptFlags::config_for(ModelKind model, std::int64_t context) const {
  if (model == ModelKind::lstm) return pretrained::byte_lstm_config();
  if (model != ModelKind::gpt) return std::nullopt;
  if (width.value_or(128) % heads.value_or(4) != 0)
    throw UsageError(detail::text("--heads {} does not divide --width {}", heads.value_or(4), width.value_or(128)));
  return pretrained::byte_gpt_config(layers.value_or(4), width.value_or(128), heads.value_or(4), context);
}

void GptFlags::require_unused() const {
  if (layers || width || heads)
    throw UsageError("--layers, --width and --heads are only for a --model gpt that has no config.json");
}

void require_not_an_input(const std::string& output, const std::vector<std::string>& inputs) {
  for (const std::string& input : inputs) {
    std::error_code missing;
    if (std::filesystem::equivalent(output, input, missing))
      throw UsageError(output + " is also an input, and would be lost");
  }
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
