// A table of texts as the splits to train and test on.

#include <algorithm>
#include <charconv>

#include "kiln/data/table_splits.hpp"
#include "kiln/text/labelled_texts.hpp"

namespace kiln::text {
namespace {

std::optional<std::int64_t> whole_number(std::string_view text) {
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

LabelledTexts texts_of(const std::optional<data::TableRows>& split) {
  if (!split) return {};
  LabelledTexts set{.texts = {}, .labels = split->labels};
  const std::size_t width = split->values.size() / std::max<std::size_t>(1, split->rows.size());
  for (const std::int64_t row : split->rows) {
    const std::span<const float> own = std::span(split->values).subspan(set.texts.size() * width, width);
    if (width > 0) set.values.emplace_back(own.begin(), own.end());
    set.texts.emplace_back(split->features[0]->cell(row));
    if (split->features.size() > 1) set.pairs.emplace_back(split->features[1]->cell(row));
  }
  return set;
}

void hold_out_missing_splits(TextSplits& splits, const TextSplitOptions& options) {
  if (!splits.has_test_file && !options.holds_out) return std::swap(splits.train, splits.test);
  const bool needs_validation = options.needs_validation && splits.validation.size() == 0;
  detail::hold_out_tenths(splits, splits.has_test_file ? nullptr : &splits.test,
                          needs_validation ? &splits.validation : nullptr, options.seed);
}

}  // namespace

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
  TextSplits splits;
  const auto on_warning = [&](const std::string& message) { splits.warnings.push_back(message); };
  const data::TableSplits found =
      data::open_table_splits(source, {.table = {.header = options.header, .on_warning = on_warning},
                                       .label_column = options.label_column,
                                       .ignored_columns = options.ignored_columns,
                                       .task = options.task,
                                       .classes = options.classes,
                                       .text_column = options.text_column,
                                       .seed = options.seed,
                                       .needs_validation = options.needs_validation,
                                       .reads_validation_file = options.reads_validation_file,
                                       .trained_target = options.trained_target});
  splits.train = texts_of(found.train);
  splits.validation = texts_of(found.validation);
  splits.test = texts_of(found.test);
  splits.classes = found.encoding.target.value().categories;
  if (options.task == data::Task::regression) splits.target = found.encoding.target;
  splits.notes = found.notes;
  splits.has_test_file = found.test.has_value();
  splits.text_column = found.encoding.features[0].name;
  splits.label_column = found.encoding.target->name;
  detail::in_context(source, [&] { hold_out_missing_splits(splits, options); });
  return splits;
}

}  // namespace kiln::text
