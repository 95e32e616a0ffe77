#include "built_in.hpp"

#include <fmt/ranges.h>

#include <numeric>

#include "kiln/base/table.hpp"

namespace kiln::tasks {

report::Figure test_figure(const std::string& name, const train::Scores& scores) {
  return {"test " + name, detail::text("{:.4f}", scores.at(name))};
}

std::string percent(std::int64_t part, std::int64_t whole) {
  return whole == 0 ? "–" : detail::text("{:.1f}%", 100 * static_cast<double>(part) / static_cast<double>(whole));
}

Tensor<Dynamic, 2> output_rows(const AnyModel& model, const TensorData& batch) {
  Value<Dynamic> output = model.forward(batch);
  if (output.rank() == 1) output = output.reshape({output.size(0), 1});
  detail::require(output.rank() == 2, "the model's output is {}, but must be [N, classes] or [N, targets]",
                  output.shape());
  return Tensor<Dynamic, 2>(std::move(output));
}

void list_classes(const ModelCard& card, std::int64_t top, const std::vector<double>& ranks,
                  const std::vector<double>& shares, std::string_view key, Prediction& prediction) {
  detail::require(ranks.size() == card.classes.size(), "the model gives {} numbers for {} classes", ranks.size(),
                  card.classes.size());
  std::vector<std::size_t> order(ranks.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t c) { return ranks[c]; });
  order.resize(std::min(order.size(), static_cast<std::size_t>(top)));
  Json entries = Json::array();
  for (const std::size_t c : order) {
    std::string name = card.classes[c];
    if (std::ranges::count(card.classes, name) > 1) name += detail::text(" (class {})", c);
    prediction.text += detail::text("{}{} {:.1f}%", entries.items().empty() ? "" : ", ", name, 100 * shares[c]);
    entries.push_back(Json::object({{"class", name}, {"index", c}, {std::string(key), shares[c]}}));
  }
  prediction.fields.add("top", entries);
}

void list_scores(Prediction& prediction) {
  const std::vector<double> scores = prediction.output.to_vector<double>();
  prediction.text = fmt::format("{:.7g}", fmt::join(scores, ", "));
  prediction.fields.add("scores", to_json(scores));
}

void add_class_table(report::Page& page, const ModelCard& card, const std::vector<ClassCounts>& counts,
                     const std::string& unit) {
  std::vector<std::vector<std::string>> rows;
  rows.reserve(counts.size());
  for (const ClassCounts& own : counts) {
    rows.push_back({card.classes.at(rows.size()), percent(own.right, own.predicted), percent(own.right, own.targets),
                    detail::grouped_digits(own.targets)});
  }
  page.add_table("Classes", {"Class", "Precision", "Recall", unit}, rows);
}

void add_mistakes(report::Page& page, const std::string& title, const Worst<Mistake>& mistakes, const Split& test) {
  std::vector<report::Tile> tiles;
  std::vector<std::vector<std::string>> rows;
  for (const Mistake& mistake : mistakes.all()) {
    const std::string name = detail::text("{:.1000}", test.name(mistake.sample));
    if (test.picture)
      tiles.push_back({{test.picture(mistake.sample)}, name, mistake.target, "taken for " + mistake.prediction});
    else
      rows.push_back({name, mistake.target, mistake.prediction});
  }
  if (rows.empty())
    page.add_tiles(title, tiles.empty() ? "There are none." : "", tiles);
  else
    page.add_table(title, {"Sample", "Target", "Prediction"}, rows);
}

}  // namespace kiln::tasks
