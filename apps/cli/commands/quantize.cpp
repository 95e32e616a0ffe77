#include <filesystem>

#include "cli/commands/commands.hpp"
#include "kiln/pretrained/export.hpp"

namespace kiln::cli {
namespace {

struct Quantize {
  std::string weights;
  std::string out;
  nn::Quantization::Kind precision = nn::Quantization::int8;

  void add_to(CLI::App& app) {
    app.add_option("--weights", weights, "A transformer's folder, or hf:OWNER/NAME")->required();
    app.add_option("--out", out, "The folder to write")->required();
    add_choice(
        app, "--precision", {"int8", "int4"},
        [this](const std::string& word) { precision = parse_enum<nn::Quantization::Kind>(word); }, "By default int8");
  }

  void run() const {
    const std::string path =
        pretrained::export_quantized(ComputeFlags().start(), pretrained::StoredModel(weights), out, precision);
    say(detail::text("wrote {}, of {:.1f} MB", path, static_cast<double>(std::filesystem::file_size(path)) / 1e6));
  }
};

}  // namespace

void define_quantize(CLI::App& app) { define<Quantize>(app); }

}  // namespace kiln::cli
