#include "kiln/text/labelled_texts.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <future>
#include <set>

#include "kiln/base/machine.hpp"
#include "kiln/text/texts.hpp"
#include "unicode.hpp"

namespace kiln::text {
namespace {

std::optional<std::int64_t> whole_number(std::string_view text) {
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

std::size_t chosen_column(const TextTable& table, const std::string& name) {
  const std::optional<std::int64_t> number = whole_number(name);
  const bool is_number =
      number >= 1 && number <= std::ssize(table.headings) && std::ranges::count(table.headings, name) == 0;
  return is_number ? static_cast<std::size_t>(*number - 1) : table.column_index(name);
}

std::size_t class_column(const TextTable& table, std::size_t texts, const TextSplitOptions& options) {
  if (options.label_column) return chosen_column(table, *options.label_column);
  if (const std::optional<std::size_t> label = table.find_column("label")) return *label;
  // pandas writes its row numbers under an empty heading.
  std::vector<std::size_t> others;
  for (std::size_t i = 0; i < table.headings.size(); ++i) {
    if (i != texts && i != table.find_pair_column(texts) && !table.headings[i].empty()) others.push_back(i);
  }
  detail::require(others.size() == 1,
                  "no column is headed 'label', so `label_column` must choose the classes among '{:.300}'",
                  fmt::format("{}", fmt::join(table.headings, "', '")));
  return others[0];
}

/// Texts with their classes as they are written.
struct NamedTexts {
  std::vector<std::string> texts;
  std::vector<std::string> names;
  std::vector<std::string> pairs;

  static NamedTexts from(TextTable table, std::size_t text_column, std::size_t label_column) {
    NamedTexts found;
    const std::optional<std::size_t> pair_column = table.find_pair_column(text_column);
    for (std::vector<std::string>& row : table.rows) {
      namespace unicode = detail::tokenizer;
      const std::string_view name =
          unicode::without_trailing_whitespace(unicode::without_leading_whitespace(row[label_column]));
      if (name.empty()) continue;
      found.names.emplace_back(name);
      found.texts.push_back(std::move(row[text_column]));
      if (pair_column && pair_column != label_column) found.pairs.push_back(std::move(row[*pair_column]));
    }
    return found;
  }
};

std::vector<std::string> sorted_classes(const NamedTexts& train, const NamedTexts& test) {
  std::set<std::string> names(train.names.begin(), train.names.end());
  names.insert(test.names.begin(), test.names.end());
  std::vector<std::string> classes(names.begin(), names.end());
  if (std::ranges::all_of(classes, [](const std::string& name) { return whole_number(name).has_value(); }))
    std::ranges::stable_sort(classes, {}, whole_number);
  return classes;
}

std::vector<std::string> class_warnings(const std::string& source, const NamedTexts& train, const NamedTexts& test) {
  namespace unicode = detail::tokenizer;
  std::map<std::string, std::int64_t> counts;
  for (const NamedTexts* split : {&train, &test}) {
    for (const std::string& name : split->names) ++counts[name];
  }
  std::vector<std::string> rare;
  std::vector<std::string> alike;
  std::map<std::string, std::string> spellings;
  for (const auto& [name, count] : counts) {
    if (count <= 2) rare.push_back(name);
    const auto [first, is_new] =
        spellings.try_emplace(unicode::lowercase(unicode::normal_form(name, unicode::NormalForm::nfkc)), name);
    if (!is_new) alike.insert(alike.end(), {first->second, name});
  }
  std::vector<std::string> warnings;
  for (const auto& [names, trouble] :
       {std::pair(&rare, "have only a row or two"), {&alike, "differ only in case or Unicode form"}}) {
    if (!names->empty())
      warnings.push_back(detail::text("{}: {} of the {} classes {}: '{:.200}'", source, names->size(), counts.size(),
                                      trouble, fmt::format("{}", fmt::join(*names, "', '"))));
  }
  return warnings;
}

/// Each thread takes a stretch of the texts.
std::vector<Encoding> encoded_on_all_threads(const LabelledTexts& set, const Tokenizer& tokenizer,
                                             std::int64_t max_length) {
  const std::vector<std::string>& texts = set.texts;
  std::vector<Encoding> ids(texts.size());
  const auto encode = [&](std::size_t first, std::size_t end) {
    for (std::size_t i = first; i < end; ++i) {
      ids[i] = detail::at_least_one_token(tokenizer, {texts[i], set.pairs.empty() ? "" : set.pairs.at(i)}, max_length);
    }
  };
  const auto threads = static_cast<std::size_t>(default_thread_count());
  std::vector<std::future<void>> started;
  while (started.size() < threads)
    started.push_back(std::async(std::launch::async, encode, started.size() * texts.size() / threads,
                                 (started.size() + 1) * texts.size() / threads));
  for (std::future<void>& each : started) each.get();
  return ids;
}

LabelledTexts numbered(NamedTexts named, const std::vector<std::string>& classes) {
  std::map<std::string_view, std::int64_t> numbers;
  for (const std::string& name : classes) numbers.emplace(name, std::ssize(numbers));
  LabelledTexts set{std::move(named.texts), {}, std::move(named.pairs)};
  for (const std::string& name : named.names) set.labels.push_back(numbers.at(name));
  return set;
}

/// Moves a random tenth of `texts` into the result.
LabelledTexts take_tenth(LabelledTexts& texts, std::uint64_t seed) {
  const auto [kept, held_out] = data::split_indices(texts.size(), 0.1, seed);
  return std::exchange(texts, texts.subset(kept)).subset(held_out);
}

void hold_out_missing_splits(TextSplits& splits, const TextSplitOptions& options) {
  if (!splits.has_test_file && !options.holds_out) return std::swap(splits.train, splits.test);
  if (!splits.has_test_file) {
    splits.test = take_tenth(splits.train, options.seed);
    splits.notes.emplace_back("there is no test split with classes, so a random tenth is held out");
  }
  if (!options.needs_validation) return;
  splits.validation = take_tenth(splits.train, options.seed + 1);
  splits.notes.emplace_back("a tenth of the training data is held out for validation");
}

std::optional<std::string> split_file(const std::filesystem::path& folder, const std::string& stem) {
  for (const char* suffix : {".csv", ".tsv"}) {
    if (std::filesystem::exists(folder / (stem + suffix))) return folder / (stem + suffix);
  }
  return std::nullopt;
}

struct EncodedTexts {
  std::vector<Encoding> ids;
  std::vector<std::int64_t> labels;

  std::int64_t size() const { return std::ssize(ids); }
  std::pair<Encoding, std::int64_t> get(std::int64_t index) const { return {ids[index], labels[index]}; }
};

}  // namespace

TensorData pad(const std::vector<Tokens>& texts) {
  std::int64_t length = 0;
  for (const Tokens& ids : texts) length = std::max(length, std::ssize(ids));
  TensorData batch = TensorData::full({std::ssize(texts), length}, padding_id, DType::i64);
  std::int64_t* row = batch.mutable_values<std::int64_t>().data();
  for (const Tokens& ids : texts) std::ranges::copy(ids, std::exchange(row, row + length));
  return batch;
}

TensorData pad_pairs(const std::vector<Encoding>& pairs) {
  const auto has_types = [](const Encoding& pair) {
    return std::ranges::count(pair.types, 0) < std::ssize(pair.types);
  };
  const bool keeps_types = std::ranges::any_of(pairs, has_types);
  std::vector<Tokens> rows;
  for (const Encoding& pair : pairs) {
    rows.push_back(pair.ids);
    if (keeps_types) rows.push_back(pair.types);
  }
  const TensorData batch = pad(rows);
  return keeps_types ? batch.reshape({std::ssize(pairs), 2, batch.shape()[1]}) : batch;
}

LabelledTexts LabelledTexts::subset(const std::vector<std::int64_t>& indices) const {
  LabelledTexts part;
  for (const std::int64_t index : indices) {
    part.texts.push_back(texts.at(index));
    part.labels.push_back(labels.at(index));
    if (!pairs.empty()) part.pairs.push_back(pairs.at(index));
  }
  return part;
}

std::uint64_t LabelledTexts::fingerprint() const {
  std::uint64_t sum = 0;
  for (std::size_t i = 0; i < texts.size(); ++i) {
    for (const char byte : pairs.empty() ? texts[i] : texts[i] + '\n' + pairs.at(i))
      sum = (sum + static_cast<unsigned char>(byte)) * 0x100000001B3U;
    sum = Generator::stream(sum, static_cast<std::uint64_t>(labels.at(i))).state();
  }
  return sum;
}

data::Loader<data::Example> LabelledTexts::loader(const Tokenizer& tokenizer, std::int64_t max_length,
                                                  const data::LoaderOptions& options) const {
  detail::require(texts.size() == labels.size(), "there are {} texts, but {} labels", texts.size(), labels.size());
  EncodedTexts encoded{encoded_on_all_threads(*this, tokenizer, max_length), labels};
  return data::Loader<data::Example>(std::move(encoded), options,
                                     [](std::vector<std::pair<Encoding, std::int64_t>> samples) {
                                       std::vector<Encoding> ids;
                                       std::vector<std::int64_t> classes;
                                       for (auto& [tokens, label] : samples) {
                                         ids.push_back(std::move(tokens));
                                         classes.push_back(label);
                                       }
                                       return data::Example{pad_pairs(ids), data::Stack()(classes)};
                                     });
}

bool TextSplits::adopt_classes(const std::vector<std::string>& names) {
  const auto numbers_by = [&](const auto& number_of) -> std::optional<std::vector<std::int64_t>> {
    std::vector<std::int64_t> numbers;
    for (const std::string& name : classes) {
      const std::int64_t number = numbers.emplace_back(number_of(name));
      if (number < 0 || number >= std::ssize(names)) return std::nullopt;
    }
    return numbers;
  };
  auto numbers = numbers_by([&](const std::string& name) { return std::ranges::find(names, name) - names.begin(); });
  // Labels 1 and 2 may be stars and not positions, so numbers count as those only if they are all of them.
  const bool has_only_placeholders =
      std::ranges::all_of(names, [](const std::string& name) { return name.starts_with("LABEL_"); });
  const bool has_numbers =
      std::ranges::any_of(names, [](const std::string& name) { return whole_number(name).has_value(); });
  if (!numbers && !has_numbers && (has_only_placeholders || classes.size() == names.size())) {
    numbers = numbers_by([](const std::string& name) { return whole_number(name).value_or(-1); });
    if (numbers && !numbers->empty())
      notes.push_back(detail::text("the labels are the numbers of the model's classes: {} is '{:.80}'", classes[0],
                                   names[numbers->front()]));
  }
  if (!numbers) return false;
  for (LabelledTexts* split : {&train, &test, &validation}) {
    for (std::int64_t& label : split->labels) label = (*numbers)[label];
  }
  classes = names;
  return true;
}

TextSplits open_text_splits(const std::string& source, const TextSplitOptions& options) {
  const bool is_folder = std::filesystem::is_directory(source);
  const std::optional<std::string> train_path = is_folder ? split_file(source, "train") : source;
  const std::optional<std::string> test_path = is_folder ? split_file(source, "test") : std::nullopt;
  detail::require(train_path.has_value(), "{}: the folder has no train.csv", source);

  TextSplits splits;
  std::string text_heading;
  std::string label_heading;
  const auto keep_labelled = [&](const std::string& path, TextTable table, std::size_t texts, std::size_t labels) {
    const std::size_t rows = table.rows.size();
    NamedTexts named = NamedTexts::from(std::move(table), texts, labels);
    if (named.texts.size() < rows)
      splits.notes.push_back(
          detail::text("{}: {} rows have no class, and are left out", path, rows - named.texts.size()));
    return named;
  };
  TextTable table = read_text_table(*train_path);
  NamedTexts train = detail::in_context(*train_path, [&] {
    if (options.text_column == TextSplitOptions().text_column && !table.find_column(options.text_column))
      detail::fail("no column is headed 'text', so `text_column` must choose among '{:.300}'",
                   fmt::format("{}", fmt::join(table.headings, "', '")));
    const std::size_t texts = chosen_column(table, options.text_column);
    const std::size_t labels = class_column(table, texts, options);
    detail::require(texts != labels, "the column '{:.80}' cannot be both the texts and the classes",
                    table.headings[texts]);
    text_heading = table.headings[texts];
    label_heading = table.headings[labels];
    splits.notes.push_back(detail::text("{}: the texts are in '{:.80}', and their classes in '{:.80}'", *train_path,
                                        text_heading, label_heading));
    return keep_labelled(*train_path, std::move(table), texts, labels);
  });
  detail::require(!train.texts.empty(), "{}: no row has a class", *train_path);

  NamedTexts test;
  if (test_path) {
    TextTable other = read_text_table(*test_path);
    detail::in_context(*test_path, [&] {
      const std::size_t texts = other.column_index(text_heading);
      if (const std::optional<std::size_t> labels = other.find_column(label_heading))
        test = keep_labelled(*test_path, std::move(other), texts, *labels);
      else
        splits.notes.push_back(detail::text("{} has no column '{:.80}', so it is not used", *test_path, label_heading));
    });
  }
  detail::require(test.texts.empty() || test.pairs.empty() == train.pairs.empty(),
                  "{}: only one of its two files has a column 'text_pair'", source);
  if (!train.pairs.empty()) splits.notes.emplace_back("each text is read together with that in 'text_pair'");
  splits.classes = sorted_classes(train, test);
  splits.warnings = class_warnings(source, train, test);
  splits.has_test_file = !test.texts.empty();
  splits.train = numbered(std::move(train), splits.classes);
  splits.test = numbered(std::move(test), splits.classes);
  detail::in_context(source, [&] { hold_out_missing_splits(splits, options); });
  return splits;
}

}  // namespace kiln::text

kiln::text::Encoding kiln::detail::at_least_one_token(const kiln::text::Tokenizer& tokenizer,
                                                      const kiln::text::TextPair& texts, std::int64_t max_length) {
  kiln::text::Encoding tokens = tokenizer.encode_pair(texts, {.max_length = max_length});
  if (tokens.ids.empty()) tokens = tokenizer.encode_pair({"\n"}, {.max_length = max_length});
  require(!tokens.ids.empty(), "the text '{:.40}' has no tokens", texts.text);
  return tokens;
}
