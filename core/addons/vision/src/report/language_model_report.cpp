#include <cmath>
#include <numeric>

#include "kiln/train/report.hpp"
#include "page.hpp"

namespace kiln::train {
namespace {

/// The means of up to 60 stretches of steps.
std::string step_chart(const std::vector<double>& losses) {
  if (losses.size() < 2) return "";
  const std::size_t stretch = (losses.size() + 59) / 60;
  detail::html::Curve curve{"train", detail::html::train_colour, {}};
  for (std::size_t first = 0; first < losses.size(); first += stretch) {
    const auto part = std::span(losses).subspan(first, std::min(stretch, losses.size() - first));
    curve.values.push_back(std::reduce(part.begin(), part.end()) / static_cast<double>(part.size()));
  }
  return detail::html::line_chart(detail::text("Loss in the last {} steps", losses.size()), {curve},
                                  stretch == 1 ? "step" : detail::text("stretch of {} steps", stretch));
}

}  // namespace

std::string language_model_report_html(const LanguageModelReport& report) {
  namespace html = detail::html;
  std::string page = html::page_start(report.title, report.notes) +
                     html::headline({{detail::text("{:.4f}", report.test_loss), "test loss"},
                                     {detail::text("{:.4g}", std::exp(report.test_loss)), "perplexity"}},
                                    report.result) +
                     R"(<div class="row">)" + html::loss_chart(report.result, report.validation_name) +
                     step_chart(report.step_losses) +
                     "</div><h2>Samples</h2><small>The bold part is from the test text.</small>";
  for (const auto& [prompt, continuation] : report.samples)
    page +=
        R"(<p class="text"><b>)" + html::escaped(prompt, true) + "</b>" + html::escaped(continuation, true) + "</p>\n";
  return page + "</html>\n";
}

}  // namespace kiln::train
