#include <fmt/ranges.h>

#include "cli/commands/commands.hpp"
#include "kiln/text/texts.hpp"

namespace kiln::cli {
namespace {

/// A JSON array with a pair of numbers for each token.
std::string offsets_in_characters(const text::TextPair& texts, const text::Encoding& encoding) {
  const std::array characters{text::character_offsets(texts.text), text::character_offsets(texts.text_pair)};
  std::vector<std::string> pairs;
  for (const text::Offsets& token : encoding.offsets) {
    const std::vector<std::int64_t>& own = characters[token.text == 1 ? 1 : 0];
    pairs.push_back(fmt::format("[{},{}]", own.at(token.begin), own.at(token.end)));
  }
  return fmt::format("[{}]", fmt::join(pairs, ","));
}

struct Tokenize {
  /// Only `json` matters. The others are taken since every command takes them.
  ComputeFlags compute;
  std::string texts;
  std::string weights;
  std::string text_column = "text";
  std::optional<bool> header;
  bool with_offsets = false;

  void add_to(CLI::App& app) {
    app.add_option("texts", texts, "A .txt file with a text on each line, a .jsonl file or a CSV file")->required();
    add_weights(app, weights)->required();
    add_text_column(app, text_column);
    add_header(app, header);
    compute.add_to(app);
    app.add_flag("--offsets", with_offsets, "Also give where each token starts and ends in its text, in characters")
        ->needs("--json");
  }

  void run() const {
    const bool is_tokenizer_file = weights.ends_with(".json") && !weights.ends_with(".index.json");
    const text::Tokenizer tokenizer =
        is_tokenizer_file ? text::Tokenizer::from_file(weights) : pretrained::Files(weights).tokenizer();
    // Written as text, since a `Json` value for each token would take far more memory.
    std::vector<std::string> lists;
    std::vector<std::string> offsets;
    Json decoded = Json::array();
    for (const text::TextPair& each : text::read_text_pairs(texts, text_column, header)) {
      const text::Encoding encoding = tokenizer.encode_pair(each, {.with_offsets = with_offsets});
      if (compute.json) {
        lists.push_back(fmt::format("[{}]", fmt::join(encoding.ids, ",")));
        decoded.push_back(tokenizer.decode(encoding.ids));
        if (with_offsets) offsets.push_back(offsets_in_characters(each, encoding));
      } else {
        say(fmt::format("{}", fmt::join(encoding.ids, " ")));
      }
    }
    const std::string more = with_offsets ? fmt::format(R"(,"offsets":[{}])", fmt::join(offsets, ",")) : "";
    if (compute.json) say(fmt::format(R"({{"ids":[{}],"texts":{}{}}})", fmt::join(lists, ","), decoded.dump(), more));
  }
};

}  // namespace

void define_tokenize(CLI::App& app) { define<Tokenize>(app); }

}  // namespace kiln::cli
