// Tables for models that have no `TableEncoding`: those of Kiln 0.1, and those trained elsewhere.

#include <algorithm>
#include <cmath>
#include <set>

#include "../data/sources.hpp"
#include "csv_text.hpp"
#include "kiln/data/csv.hpp"

namespace kiln::detail::vision {
namespace {

struct TableFile {
  fs::path file;
  data::CsvTable table;
};

bool holds_bytes(const TensorData& features) {
  return std::ranges::all_of(features.values<float>(),
                             [](float x) { return x >= 0 && x <= 255 && std::trunc(x) == x; });
}

std::shared_ptr<const data::Samples> table_samples(const TableFile& csv, bool as_bytes, const OpenOptions& options) {
  return row_samples({csv.table.features, csv.file, csv.table.lines}, as_bytes, options);
}

std::optional<double> label_number(const std::string& label) {
  const std::optional<double> number = parse_number(label);
  return number ? number : parse_number(label, ',');
}

/// The sorted names if the classes are words; nothing if they are numbers.
std::vector<std::string> class_names(const TableFile& csv) {
  const std::vector<std::string>& labels = csv.table.labels;
  // One word among numbers is damage, not a class name.
  if (2 * std::ranges::count_if(labels, [](const std::string& label) { return label_number(label).has_value(); }) >
      std::ssize(labels))
    return {};
  const std::set<std::string> distinct(labels.begin(), labels.end());
  require(std::ssize(distinct) <= data::most_classes, "{}: it has {} classes, but the limit is {}", csv.file.string(),
          distinct.size(), data::most_classes);
  return {distinct.begin(), distinct.end()};
}

std::vector<std::int64_t> table_labels(const TableFile& csv, const std::vector<std::string>& names) {
  std::map<std::string, std::int64_t> seen;
  std::vector<std::int64_t> numbers;
  for (const std::string& label : csv.table.labels) {
    const auto [known, is_new] = seen.try_emplace(label);
    if (is_new) {
      known->second = in_context(text("{}: line {}", csv.file.string(), csv.table.lines[numbers.size()]), [&] {
        require(!label.empty(), "the label is empty");
        if (!names.empty()) return class_number(names, label);
        const double number = label_number(label).value_or(-1);
        require(number >= 0 && number < data::most_classes && std::trunc(number) == number,
                "the label is '{:.40}', but must be a whole number from 0 to {}; is this the class column?", label,
                data::most_classes - 1);
        return static_cast<std::int64_t>(number);
      });
    }
    numbers.push_back(known->second);
  }
  return numbers;
}

void require_headings(const TableFile& csv, const std::vector<std::string>& trained) {
  const auto [own, other] = std::ranges::mismatch(csv.table.headings, trained, {}, lower_case, lower_case);
  if (own == csv.table.headings.end() || other == trained.end()) return;
  fail("{}: it has the column '{:.40}' where the training data has '{:.40}'", csv.file.string(), *own, *other);
}

/// Reads another split, which must have the columns of the first. One without labels is of no use.
std::optional<TableFile> read_like(const TableFile& first, const std::optional<fs::path>& file, Splits& splits) {
  if (!file) return std::nullopt;
  const std::int64_t width = first.table.features.shape()[1];
  TableFile csv{*file, data::read_csv(*file, width)};
  // Kaggle's test files often have an id where the training file has the class.
  const std::string heading = lower_case(csv.table.class_heading);
  const bool holds_ids =
      (heading.ends_with("id") || heading == "index") && heading != lower_case(first.table.class_heading);
  if (csv.table.labels.empty() || holds_ids) {
    splits.notes.push_back(text("{} has no class column, so it is not used", file->string()));
    return std::nullopt;
  }
  require(csv.table.features.shape()[1] == width, "{} has {} features, but {} has {}", file->string(),
          csv.table.features.shape()[1], first.file.string(), width);
  require_headings(csv, first.table.headings);
  return csv;
}

}  // namespace

std::shared_ptr<const data::Samples> row_samples(FeatureRows rows, bool are_pixels, const OpenOptions& options) {
  if (are_pixels && holds_bytes(rows.features))
    rows.features = rows.features.cast(DType::u8);
  else if (are_pixels)
    std::ranges::for_each(rows.features.mutable_values<float>(), [](float& x) { x /= 255; });
  return array_samples({rows.features, rows.file}, options, std::move(rows.lines));
}

Splits open_plain_tables(const TableFiles& files, const OpenOptions& options) {
  const TableFile train{files.train, data::read_csv(files.train)};
  Splits splits{.train = {}, .classes = class_names(train), .preprocessing = options.preprocessing};
  if (!splits.classes.empty() && !options.classes.empty()) splits.classes = options.classes;
  splits.notes.push_back(text("CSV in {}: {}", files.train.string(), train.table.note));
  const std::optional<TableFile> validation = read_like(train, files.validation, splits);
  const std::optional<TableFile> test = read_like(train, files.test, splits);

  const bool as_bytes = options.preprocessing.csv_bytes.value_or(holds_bytes(train.table.features));
  require_headings(train, options.preprocessing.csv_headings);
  splits.preprocessing.csv_bytes = as_bytes;
  splits.preprocessing.csv_headings = train.table.headings;
  splits.notes.emplace_back(as_bytes ? "the features are taken as 8-bit pixels, and divided by 255"
                                     : "the features are used as they are");
  const auto labelled = [&](const TableFile& csv) {
    return data::LabelledSet(table_samples(csv, as_bytes, options), table_labels(csv, splits.classes));
  };
  splits.train = labelled(train);
  place_splits(splits, validation ? std::optional(labelled(*validation)) : std::nullopt,
               test ? std::optional(labelled(*test)) : std::nullopt);
  return splits;
}

std::shared_ptr<const data::Samples> plain_table_inputs(const fs::path& file, const OpenOptions& options) {
  const TableFile csv{file, data::read_csv(file, options.shape ? std::optional(options.shape->numel()) : std::nullopt)};
  require_headings(csv, options.preprocessing.csv_headings);
  return table_samples(csv, options.preprocessing.csv_bytes.value_or(holds_bytes(csv.table.features)), options);
}

}  // namespace kiln::detail::vision
