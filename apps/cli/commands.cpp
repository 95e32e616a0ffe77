#include "cli/commands.hpp"

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <system_error>

#include "kiln/base/machine.hpp"
#include "kiln/base/table.hpp"

namespace kiln::cli {

const Engine& ComputeFlags::start() const {
  const Device chosen = Device::parse(device);
  const Engine& fallback = chosen == Device::cpu() ? engines().back() : engines().front();
  const Engine& engine = *std::ranges::find(engines(), backend.value_or(std::string(fallback.name)), &Engine::name);
  engine.set_up(chosen, threads.value_or(default_thread_count()));
  return engine;
}

data::OpenOptions InputFlags::options(ModelKind model, data::OpenOptions saved) const {
  saved.spatial_axes = spatial_axes_of(model);
  if (preprocess)
    saved.preprocessing = *preprocess == "imagenet" ? data::Preprocessing::imagenet() : data::Preprocessing{};
  if (size) saved.preprocessing.size = *size;
  if (channel_axis) saved.preprocessing.channel_axis = parse_enum<data::ChannelAxis>(*channel_axis);
  if (!shape.empty()) saved.shape = Dims(shape);
  return saved;
}

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0)
    detail::fail("cannot write to standard output: {}", std::generic_category().message(errno));
}

void say(std::string_view line) { print(detail::printable(line) + '\n'); }

void require_not_an_input(const std::string& output, const std::vector<std::string>& inputs) {
  for (const std::string& input : inputs) {
    std::error_code missing;
    if (std::filesystem::equivalent(output, input, missing))
      throw UsageError(output + " is also an input, and would be lost");
  }
}

}  // namespace kiln::cli
