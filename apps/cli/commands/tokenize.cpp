#include <fmt/ranges.h>

#include "cli/commands.hpp"
#include "kiln/pretrained/files.hpp"
#include "kiln/text/texts.hpp"

namespace kiln::cli {

int run_command(const TokenizeFlags& flags) {
  const bool is_tokenizer_file = flags.weights.ends_with(".json") && !flags.weights.ends_with(".index.json");
  const text::Tokenizer tokenizer =
      is_tokenizer_file ? text::Tokenizer::from_file(flags.weights) : pretrained::Files(flags.weights).tokenizer();
  // Written as text, since a `Json` value for each token would take far more memory.
  std::vector<std::string> lists;
  Json decoded = Json::array();
  for (const text::TextPair& each : text::read_text_pairs(flags.texts, flags.text_column, flags.header)) {
    const text::Tokens ids = tokenizer.encode_pair(each).ids;
    if (flags.compute.json) {
      lists.push_back(fmt::format("[{}]", fmt::join(ids, ",")));
      decoded.push_back(tokenizer.decode(ids));
    } else {
      say(fmt::format("{}", fmt::join(ids, " ")));
    }
  }
  if (flags.compute.json) say(fmt::format(R"({{"ids":[{}],"texts":{}}})", fmt::join(lists, ","), decoded.dump()));
  return 0;
}

}  // namespace kiln::cli
