#include "cli/commands/commands.hpp"
#include "kiln/io/npy.hpp"
#include "kiln/pretrained/text_model.hpp"
#include "kiln/text/texts.hpp"

namespace kiln::cli {
namespace {

struct Embed {
  ComputeFlags compute;
  TextsFlags source;
  std::string out;
  std::int64_t batch_size = 32;

  void add_to(CLI::App& app) {
    source.add_to(app);
    app.add_option("--out", out, "The .npy file to write, with a row for each text")->required();
    app.add_option("--batch-size", batch_size)->check(count_up_to());
    compute.add_to(app);
  }

  void run() const {
    detail::require_not_an_input(out, {source.texts});
    const BackendChoice backend = compute.start();
    const std::vector<std::string> texts = text::read_texts(source.texts, source.text_column, source.header);
    detail::require(!texts.empty(), "{}: it has no texts", source.texts);
    const pretrained::StoredModel stored(source.weights);
    stored.require_not_its_file(out);
    const pretrained::TextModel model(pretrained::AnyModel::load(backend, stored, {.quantize = compute.quantize()}));
    const TensorData vectors = model.embed(texts, batch_size);
    io::write_npy(out, vectors);
    say_written(out, vectors.shape(), compute.json);
  }
};

}  // namespace

void define_embed(CLI::App& app) { define<Embed>(app); }

}  // namespace kiln::cli
