#include <filesystem>

#include "cli/stored_model.hpp"

namespace kiln::cli {

int run_command(const QuantizeFlags& flags) {
  namespace fs = std::filesystem;
  const StoredModel stored(flags.weights, {});
  if (!stored.has_config() || !facts_of(stored.required_card().model).has_config)
    throw UsageError(flags.weights + ": quantize takes the folder of a transformer or an LSTM, with its config.json");
  detail::require(!fs::exists(flags.out) || (fs::is_directory(flags.out) && fs::is_empty(flags.out)),
                  "{} exists already; choose a new folder for --out", flags.out);
  Engine engine = ComputeFlags().start();
  engine.quantizes = true;
  const std::unique_ptr<Network> network = detail::in_context(flags.weights, [&] {
    return stored.load(engine, {.kind = stored.card->model, .config = stored.weights.config});
  });
  stored.files.copy_to(flags.out, stored.weights.config);
  const std::string path = fs::path(flags.out) / "model.safetensors";
  network->save(path, stored.weights.file.metadata);
  say(detail::text("wrote {}, of {:.1f} MB", path, static_cast<double>(fs::file_size(path)) / 1e6));
  return 0;
}

}  // namespace kiln::cli
