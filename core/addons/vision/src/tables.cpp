// Tables as data sets. The reading is in kiln::tables.

#include <algorithm>

#include "kiln/data/csv.hpp"
#include "sources.hpp"

namespace kiln::detail::vision {
namespace {

using data::Scaling;
using data::TableEncoding;

bool holds_bytes(const TensorData& features) {
  return std::ranges::all_of(features.values<float>(),
                             [](float x) { return x >= 0 && x <= 255 && std::trunc(x) == x; });
}

/// The encoding of a trained model, also where an earlier release has stored it in another form.
std::optional<TableEncoding> stored_encoding(const OpenOptions& options) {
  const data::Preprocessing& stored = options.preprocessing;
  std::optional<TableEncoding> encoding = stored.table;
  if (encoding && stored.csv_bytes) encoding->takes_words_for_missing = true;
  if (!encoding && stored.csv_bytes && !stored.csv_headings.empty())
    encoding = TableEncoding::of_plain_numbers(std::ssize(stored.csv_headings), stored.csv_headings);
  if (!encoding && stored.csv_bytes && options.shape)
    encoding = TableEncoding::of_plain_numbers(options.shape->numel());
  if (encoding && stored.csv_bytes == true) encoding->scaling = Scaling::pixels;
  return encoding;
}

/// For a model that has no encoding, since it was trained on pictures, on arrays or elsewhere.
TableEncoding plain_encoding(const std::string& source, const OpenOptions& options, data::TableOptions table) {
  table.on_warning = [](const std::string&) {};  // the file is read again
  const std::optional<std::int64_t> width = options.shape ? std::optional(options.shape->numel()) : std::nullopt;
  TableEncoding encoding =
      plain_encoding_of(data::read_table(training_table(source), table), width, options.takes_raw_features || width);
  if (const std::optional<bool> are_pixels = options.preprocessing.csv_bytes)
    encoding.scaling = *are_pixels ? Scaling::pixels : Scaling::none;
  // Training would have standardised anything but pixels.
  require(options.takes_raw_features || options.preprocessing.csv_bytes || encoding.scaling == Scaling::pixels,
          "{}: a table must be read as the training data was, so `preprocessing` must be that of its `Splits`; or set "
          "`takes_raw_features`",
          source);
  return encoding;
}

data::TableOptions table_options(const std::string& source, const OpenOptions& options, bool needs_encoding) {
  data::TableOptions table{.header = options.header,
                           .decimal_mark = options.decimal_mark,
                           .date_order = options.date_order,
                           .encoding = stored_encoding(options),
                           .on_warning = options.on_warning};
  if (!table.encoding && (needs_encoding || options.preprocessing.csv_bytes))
    table.encoding = plain_encoding(source, options, table);
  return table;
}

std::shared_ptr<const data::Samples> row_samples(const data::TableRows& rows, const data::TableOptions& table,
                                                 const OpenOptions& options) {
  TensorData features = rows.encode(table);
  if (table.encoding->scaling == Scaling::pixels) {
    if (holds_bytes(features))
      features = features.cast(DType::u8);
    else
      std::ranges::for_each(features.mutable_values<float>(), [](float& x) { x /= 255; });
  }
  std::vector<std::int64_t> lines;
  lines.reserve(rows.rows.size());
  for (const std::int64_t row : rows.rows) lines.push_back(rows.table->lines[row]);
  return array_samples({features, rows.table->file}, options, std::move(lines));
}

}  // namespace

Splits open_tables(const std::string& source, const ReadOptions& options) {
  data::TableOptions table = table_options(source, options, options.is_for_testing);
  const data::TableSplits found =
      data::open_table_splits(source, {.table = table,
                                       .label_column = options.label_column,
                                       .ignored_columns = options.ignored_columns,
                                       .kept_columns = options.kept_columns,
                                       .task = options.task,
                                       .classes = options.classes,
                                       .is_shaped = options.shape || options.preprocessing.size > 0,
                                       .seed = options.seed,
                                       .needs_validation = options.needs_validation,
                                       .is_for_testing = options.is_for_testing});
  table.encoding = found.encoding;
  require(found.encoding.task == kind_of_targets(options),
          "{}: a model of {} that was not trained on a table cannot be tested on one", source,
          kind_of_targets(options));
  const auto examples_of = [&](const data::TableRows& rows) {
    const auto samples = row_samples(rows, table, options);
    if (found.encoding.task == data::Task::classification) return data::LabelledSet(samples, rows.labels);
    Shape shape{samples->size()};
    if (found.encoding.task == data::Task::multilabel)
      shape = shape + Shape{std::ssize(found.encoding.target->categories)};
    return data::LabelledSet::with_values(samples, TensorData::from(rows.values, shape));
  };
  Splits splits{.train = {},
                .classes = found.encoding.target.value().categories,
                .preprocessing = options.preprocessing,
                .notes = found.notes,
                .is_table = true};
  splits.preprocessing.table = found.encoding;
  if (found.train) splits.train = examples_of(*found.train);
  if (found.validation) splits.validation = examples_of(*found.validation);
  if (found.test) splits.test = examples_of(*found.test);
  return splits;
}

std::shared_ptr<const data::Samples> table_inputs(const fs::path& file, const OpenOptions& options) {
  const data::TableOptions table = table_options(file, options, /*needs_encoding=*/true);
  return row_samples(data::TableRows::of(data::read_table(file, table), *table.encoding), table, options);
}

}  // namespace kiln::detail::vision
