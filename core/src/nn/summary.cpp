#include "kiln/nn/summary.hpp"

#include "kiln/base/table.hpp"

namespace kiln::detail {

void ModelTable::add_layer(const std::string& name, std::string description) {
  rows_.push_back({name, std::move(description)});
}

void ModelTable::add_parameter(const std::string& name, const Shape& shape, bool is_frozen) {
  const bool in_layer = !rows_.empty() && rows_.back().is_layer &&
                        (rows_.back().name.empty() || name.starts_with(rows_.back().name + "."));
  if (!in_layer) rows_.push_back({name, "Parameter" + to_string(shape), 0, false});
  rows_.back().count += shape.numel();
  total_ += shape.numel();
  if (is_frozen) frozen_ += shape.numel();
}

std::string ModelTable::text() const {
  Table table({"name", "parameters>", "layer"});
  for (const Row& row : rows_) table.add({row.name, grouped_digits(row.count), row.description});
  table.add({"total", grouped_digits(total_), frozen_ > 0 ? grouped_digits(frozen_) + " frozen" : ""});
  return table.text();
}

}  // namespace kiln::detail
