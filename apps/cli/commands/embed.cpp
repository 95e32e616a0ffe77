#include "cli/stored_model.hpp"
#include "kiln/io/npy.hpp"
#include "kiln/text/texts.hpp"

namespace kiln::cli {

int run_command(const EmbedFlags& flags) {
  require_not_an_input(flags.out, {flags.texts});
  const Engine engine = flags.compute.start();
  const std::vector<std::string> texts = text::read_texts(flags.texts, flags.text_column, flags.header);
  detail::require(!texts.empty(), "{}: it has no texts", flags.texts);
  const StoredModel stored(flags.weights, {});
  stored.require_not_its_file(flags.out);
  const TensorData vectors = stored.text_model(engine).embed(texts, flags.batch_size);
  io::write_npy(flags.out, vectors);
  say(flags.compute.json ? Json::object({{"out", flags.out}, {"shape", to_json(vectors.shape())}}).dump()
                         : detail::text("wrote {}, which is {}", flags.out, vectors.shape()));
  return 0;
}

}  // namespace kiln::cli
