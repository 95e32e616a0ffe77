#include <filesystem>

#include "cli/commands/commands.hpp"
#include "kiln/pretrained/export.hpp"

namespace kiln::cli {
namespace {

struct Quantize {
  std::string weights;
  std::string out;

  void add_to(CLI::App& app) {
    app.add_option("--weights", weights, "A transformer's folder, or hf:OWNER/NAME")->required();
    app.add_option("--out", out, "The folder to write")->required();
  }

  void run() const {
    const std::string path = pretrained::export_int8(ComputeFlags().start(), pretrained::StoredModel(weights), out);
    say(detail::text("wrote {}, of {:.1f} MB", path, static_cast<double>(std::filesystem::file_size(path)) / 1e6));
  }
};

}  // namespace

void define_quantize(CLI::App& app) { define<Quantize>(app); }

}  // namespace kiln::cli
