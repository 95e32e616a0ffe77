#include "roles.hpp"

#include <algorithm>

#include "kinds.hpp"

namespace kiln::detail::tables {
namespace {

Columns where(Columns columns, const std::function<bool(const Column&)>& condition) {
  std::erase_if(columns, [&](const Column* column) { return !condition(*column); });
  return columns;
}

bool is_free_text(const Column& column) { return kind_of(column) == Kind::free_text; }

class RoleChooser {
 public:
  RoleChooser(const Table& table, const data::TableSplitOptions& options, Fields& notes)
      : table_(table), options_(options), notes_(notes) {
    for (const Column& column : table.columns) open_.push_back(&column);
    for (const std::string& name : options.kept_columns) kept_.push_back(&table.at(name));
    for (const std::string& name : options.ignored_columns) std::erase(open_, &table.at(name));
  }

  /// `rows` may have some of the roles already, from a trained model.
  void choose(data::TableRows& rows) {
    if (options_.label_column) rows.target = &table_.at(*options_.label_column);
    if (rows.target != nullptr) take(*rows.target, "the target");
    for (const Column* feature : rows.features) take(*feature, "a feature of the trained model");
    if (!rows.features.empty() && rows.target != nullptr) return;

    if (options_.text_column) rows.features = take_texts();
    if (rows.target == nullptr) rows.target = take_headed_target();
    if (rows.target == nullptr && options_.task == data::Task::multilabel) rows.target = take_tags();
    drop("is empty", [](const Column& column) { return kind_of(column) == Kind::empty; });
    if (rows.features.empty()) require_no_free_text();
    drop_ids();
    if (rows.target == nullptr) rows.target = &only_possible_target();
    std::erase(open_, rows.target);
    if (!rows.features.empty()) {
      if (!open_.empty()) notes_.push_back(text("the model does not read {}", listed(open_)));
      return;
    }
    drop_ids();  // those that stood behind the target
    require(!open_.empty(), "{}: it has no column of features; {} keeps one that looks like ids", table_.file,
            option("kept_columns"));
    rows.features = open_;
  }

 private:
  void take(const Column& column, std::string_view role) {
    require(std::erase(open_, &column) > 0, "{}: '{:.40}' is {}, so it cannot be ignored or have another role",
            table_.file, column.name, role);
  }

  bool is_kept(const Column& column) const { return std::ranges::count(kept_, &column) > 0; }

  void drop(std::string_view reason, const std::function<bool(const Column&)>& condition) {
    const Columns dropped = where(open_, condition);
    for (const Column* column : dropped) std::erase(open_, column);
    if (!dropped.empty()) notes_.push_back(text("not used, as each {}: {}", reason, listed(dropped)));
  }

  void drop_ids() {
    // Numbers that count up are a feature after all if there is no other, as the x of a curve.
    if (options_.task == data::Task::regression && open_.size() == 1 && kind_of(*open_[0]) == Kind::numbers) return;
    bool is_leading = true;
    drop(text("looks like ids, row numbers or names ({} keeps one)", option("kept_columns")),
         [&](const Column& column) {
           const bool is_id = !is_kept(column) && holds_ids(table_, column, is_leading);
           is_leading = is_leading && is_id;
           return is_id;
         });
  }

  void require_no_free_text() const {
    const Columns texts = where(open_, [&](const Column& column) { return !is_kept(column) && is_free_text(column); });
    require(texts.empty(), "{}: there is free text in {}; train on it with {}, or leave it out with {}", table_.file,
            listed(texts), option("open_text_splits"), option("ignored_columns"));
  }

  Columns take_texts() {
    const Column* pair = table_.find("text_pair");
    Columns texts;
    if (options_.text_column != "text" || table_.find("text") != nullptr) {
      texts = {&table_.at(*options_.text_column)};
    } else {
      const Columns others = where(open_, [&](const Column& column) { return &column != pair; });
      texts = where(others, is_free_text);
      if (texts.empty()) texts = where(others, [](const Column& column) { return kind_of(column) == Kind::names; });
      require(texts.size() == 1, "{}: no column is headed 'text', so {} must choose among {}", table_.file,
              option("text_column"), listed(texts.empty() ? open_ : texts));
    }
    take(*texts[0], "the texts");
    if (std::erase(open_, pair) > 0) texts.push_back(pair);
    return texts;
  }

  const Column* take_headed_target() {
    const Columns headed = where(open_, [](const Column& column) {
      return folded(column.heading) == "label" || folded(column.heading) == "target";
    });
    if (headed.size() > 1) refuse("have a target's heading", headed);
    if (headed.empty()) return nullptr;
    take(*headed[0], "the target");
    return headed[0];
  }

  const Column* take_tags() {
    const Columns tagged = where(open_, has_tags);
    if (tagged.size() != 1) refuse("have tags separated by '|'", tagged);
    take(*tagged[0], "the target");
    return tagged[0];
  }

  const Column& only_possible_target() const {
    require_open_column();
    if (options_.task == data::Task::regression)
      refuse("hold numbers", where(open_, [](const Column& column) { return kind_of(column) == Kind::numbers; }));
    const Columns headed = where(open_, [&](const Column& column) {
      return folded(column.heading) == "class" && (&column == open_.front() || &column == open_.back());
    });
    if (headed.size() == 1) return *headed[0];
    if (options_.text_column && open_.size() == 1) return *open_[0];
    if (hold_pixels({open_.begin() + 1, open_.end()}, options_.is_shaped)) return *open_[0];
    const Columns possible = where(open_, could_be_classes);
    if (possible.size() != 1) refuse("could be classes", possible);
    return *possible[0];
  }

  void require_open_column() const {
    require(!open_.empty(), "{}: it has no column that could be the target", table_.file);
  }

  [[noreturn]] void refuse(std::string_view quality, const Columns& candidates) const {
    require_open_column();
    const std::string found = candidates.empty()
                                  ? text("No columns {}; for an amount, set {} to regression. It has {}.", quality,
                                         option("task"), listed(open_))
                                  : text("These {}: {}.", quality, listed(candidates));
    data::UnknownTarget error(
        text("{}: name the column to predict with {}.\n{}", table_.file, option("label_column"), found));
    error.example = (candidates.empty() ? open_ : candidates).back()->name;
    error.is_amount =
        candidates.empty() && options_.task.value_or(data::Task::classification) == data::Task::classification;
    throw std::move(error);
  }

  const Table& table_;
  const data::TableSplitOptions& options_;
  Fields& notes_;
  /// The columns that have no role yet, in the file's order.
  Columns open_;
  Columns kept_;
};

}  // namespace

data::TableRows choose_columns(Table table, const data::TableSplitOptions& options, Fields& notes) {
  const std::optional<data::TableEncoding>& known = options.table.encoding;
  data::TableRows rows = data::TableRows::of(std::move(table), known.value_or(data::TableEncoding{}));
  if (known && known->target && !options.label_column) {
    require(rows.target != nullptr, "{}: it has no column '{:.40}', which the model predicts", rows.table->file,
            known->target->name);
  }
  RoleChooser(*rows.table, options, notes).choose(rows);
  return rows;
}

}  // namespace kiln::detail::tables
