#include <algorithm>
#include <numeric>

#include "kiln/train/report.hpp"
#include "page.hpp"

namespace kiln::train {
namespace {

std::string greatest_errors(const RegressionReport& report) {
  constexpr std::size_t most_shown = 12;
  const std::vector<double>& targets = report.predictions.targets();
  const std::vector<double>& outputs = report.predictions.outputs();
  std::vector<std::int64_t> order(targets.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](std::int64_t i) { return std::abs(outputs[i] - targets[i]); });
  order.resize(std::min(order.size(), most_shown));
  std::string page =
      R"(<section><h2>Greatest errors</h2><table class="list"><tr><th>Sample</th><th>Target</th><th>Prediction</th></tr>)";
  for (const std::int64_t i : order) {
    page += detail::text("<tr><td>{}</td><td>{:.6g}</td><td>{:.6g}</td></tr>\n",
                         detail::html::escaped(report.test.name(i)), targets[i], outputs[i]);
  }
  return page + "</table></section>";
}

}  // namespace

std::string regression_report_html(const RegressionReport& report) {
  namespace html = detail::html;
  const Scores scores = report.predictions.scores();
  const auto shown = [&](const std::string& name) { return detail::text("{:.5g}", scores.at(name)); };
  return html::page_start(report.title, report.notes) +
         html::headline({{shown("rmse"), "test RMSE"}, {shown("mae"), "test MAE"}, {shown("r2"), "test R²"}},
                        report.result) +
         html::curves(report.result, report.validation_name, "rmse", "RMSE") + R"(<div class="row">)" +
         html::scatter_chart(report.predictions.targets(), report.predictions.outputs()) + greatest_errors(report) +
         "</div></html>\n";
}

}  // namespace kiln::train
