#pragma once

#include "html.hpp"
#include "kiln/train/loop.hpp"

/// The parts that every report has.
namespace kiln::detail::html {

std::string page_start(const std::string& title, const std::vector<std::string>& notes);

struct Figure {
  std::string value;
  std::string_view label;
};

/// The test figures, and then those of the run.
std::string headline(std::vector<Figure> figures, const train::TrainResult& result);

inline constexpr std::string_view train_colour = "#2563eb";
Curve validation_curve(const train::TrainResult& result, const std::string& validation_name, const std::string& score);
std::string loss_chart(const train::TrainResult& result, const std::string& validation_name);
/// Charts of the loss and of one metric.
std::string curves(const train::TrainResult& result, const std::string& validation_name, const std::string& metric,
                   std::string_view metric_title);

}  // namespace kiln::detail::html
