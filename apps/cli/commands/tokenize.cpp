#include <fmt/ranges.h>

#include "cli/commands/commands.hpp"
#include "kiln/text/texts.hpp"

namespace kiln::cli {
namespace {

struct Tokenize {
  /// Only `json` matters. The others are taken since every command takes them.
  ComputeFlags compute;
  TextsFlags source;

  void add_to(CLI::App& app) {
    source.add_to(app);
    compute.add_to(app);
  }

  void run() const {
    const std::string& weights = source.weights;
    const bool is_tokenizer_file = weights.ends_with(".json") && !weights.ends_with(".index.json");
    const text::Tokenizer tokenizer =
        is_tokenizer_file ? text::Tokenizer::from_file(weights) : pretrained::Files(weights).tokenizer();
    // Written as text, since a `Json` value for each token would take far more memory.
    std::vector<std::string> lists;
    Json decoded = Json::array();
    for (const text::TextPair& each : text::read_text_pairs(source.texts, source.text_column, source.header)) {
      const text::Tokens ids = tokenizer.encode_pair(each).ids;
      if (compute.json) {
        lists.push_back(fmt::format("[{}]", fmt::join(ids, ",")));
        decoded.push_back(tokenizer.decode(ids));
      } else {
        say(fmt::format("{}", fmt::join(ids, " ")));
      }
    }
    if (compute.json) say(fmt::format(R"({{"ids":[{}],"texts":{}}})", fmt::join(lists, ","), decoded.dump()));
  }
};

}  // namespace

void define_tokenize(CLI::App& app) { define<Tokenize>(app); }

}  // namespace kiln::cli
