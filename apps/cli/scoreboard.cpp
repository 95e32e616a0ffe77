#include "cli/scoreboard.hpp"

namespace kiln::cli {

Scoreboard::Scoreboard(const ModelCard& card) {
  if (const data::ColumnEncoding* target = card.regression_target()) results = train::Predictions(*target);
}

void Scoreboard::add(const TensorData& output, const TensorData& target) {
  std::visit([&](auto& kept) { kept.add(output, target); }, results);
}

void Scoreboard::add_all(const std::function<TensorData(const TensorData&)>& predictor, const Batches& batches) {
  for (const data::Example& batch : batches.epoch(0)) add(predictor(batch.input), batch.target);
}

std::string Scoreboard::summary() const {
  if (const auto* confusion = std::get_if<train::Confusion>(&results))
    return detail::text("test accuracy {:.4f}, test loss {:.4f}", confusion->accuracy(), confusion->loss());
  const train::Scores scores = std::get<train::Predictions>(results).scores();
  return detail::text("test rmse {:.5g}, mae {:.5g}, r2 {:.4f}", scores.at("rmse"), scores.at("mae"), scores.at("r2"));
}

Json Scoreboard::json(const Json& more) const {
  const auto* confusion = std::get_if<train::Confusion>(&results);
  const train::Scores scores = confusion != nullptr
                                   ? train::Scores{{"accuracy", confusion->accuracy()}, {"loss", confusion->loss()}}
                                   : std::get<train::Predictions>(results).scores();
  Json all = Json::object();
  for (const auto& [name, score] : scores) all.add("test_" + name, score);
  for (const std::string& key : more.keys()) all.add(key, more.at(key));
  return all;
}

}  // namespace kiln::cli
