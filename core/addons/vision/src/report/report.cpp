#include "kiln/train/report.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "page.hpp"

namespace kiln::train {
namespace {

using detail::text;
using detail::html::escaped;

constexpr std::size_t most_classes_in_matrix = 30;

std::string percent(std::int64_t part, std::int64_t whole) {
  return whole == 0 ? "–" : text("{:.1f}%", 100 * static_cast<double>(part) / static_cast<double>(whole));
}

std::string class_name(const Report& report, std::int64_t number) {
  return escaped(report.classes.at(static_cast<std::size_t>(number)));
}

std::string confusion_matrix(const Report& report) {
  const auto& counts = report.confusion.classes();
  std::vector<std::int64_t> shown(counts.size());
  std::iota(shown.begin(), shown.end(), 0);
  std::ranges::stable_sort(shown, std::greater(), [&](std::int64_t c) { return counts[c].samples - counts[c].right; });
  shown.resize(std::min(shown.size(), most_classes_in_matrix));
  std::ranges::sort(shown);

  std::string page = text(
      R"(<section><h2>Confusion matrix</h2><small>True classes down, predicted ones across{}</small><table class="matrix"><thead><tr><td></td>)",
      shown.size() < counts.size() ? text("; the {} classes with the most mistakes", shown.size()) : "");
  for (const std::int64_t predicted : shown) page += "<th>" + class_name(report, predicted) + "</th>";
  page += "</tr></thead>";
  for (const std::int64_t truth : shown) {
    page += "<tr><th>" + class_name(report, truth) + "</th>";
    for (const std::int64_t predicted : shown) {
      const std::int64_t count = report.confusion.count(truth, predicted);
      const double depth =
          count == 0 ? 0 : std::sqrt(static_cast<double>(count) / static_cast<double>(counts[truth].samples));
      page +=
          text(R"(<td style="background:rgba({},{:.2f}){}">{}</td>)", truth == predicted ? "37,99,235" : "194,65,12",
               depth, depth > 0.7 ? ";color:#fff" : "", count == 0 ? "·" : std::to_string(count));
    }
    page += "</tr>\n";
  }
  return page + "</table></section>";
}

std::string class_table(const Report& report) {
  std::string page =
      R"(<section><h2>Classes</h2><table class="list"><tr><th>Class</th><th>Precision</th><th>Recall</th><th>Samples</th></tr>)";
  std::int64_t number = 0;
  for (const Confusion::ClassCounts& counts : report.confusion.classes()) {
    page += text("<tr><td>{}</td><td>{}</td><td>{}</td><td>{}</td></tr>\n", class_name(report, number++),
                 percent(counts.right, counts.predicted), percent(counts.right, counts.samples), counts.samples);
  }
  return page + "</table></section>";
}

std::string worst_mistakes(const Report& report) {
  if (report.confusion.mistakes().empty()) return "<h2>Worst mistakes</h2><p>There are none.</p>";
  if (!report.shows_pictures || !report.texts.empty()) {
    std::string rows;
    for (const Confusion::Mistake& mistake : report.confusion.mistakes()) {
      const std::string sample =
          report.texts.empty()
              ? "<td>" + escaped(report.test.name(mistake.sample))
              : R"(<td class="text">)" +
                    escaped(text("{:.1000}", report.texts.at(static_cast<std::size_t>(mistake.sample))), true);
      rows += text("<tr>{}</td><td>{}</td><td>{}</td><td>{:.0f}%</td></tr>\n", sample,
                   class_name(report, mistake.truth), class_name(report, mistake.predicted), 100 * mistake.confidence);
    }
    return R"(<h2>Worst mistakes</h2><table class="list"><tr><th>Sample</th><th>Class</th><th>Taken for</th><th>Confidence</th></tr>)" +
           rows + "</table>";
  }
  std::string page = R"(<h2>Worst mistakes</h2><div class="mistakes">)";
  for (const Confusion::Mistake& mistake : report.confusion.mistakes()) {
    page += text(
        R"(<figure><img src="{0}" alt="{1}" title="{1}"><figcaption><b>{2}</b><br>taken for {3} <small>{4:.0f}%</small></figcaption></figure>)"
        "\n",
        detail::html::thumbnail_url(report.test.get(mistake.sample).input), escaped(report.test.name(mistake.sample)),
        class_name(report, mistake.truth), class_name(report, mistake.predicted), 100 * mistake.confidence);
  }
  return page + "</div>";
}

}  // namespace

std::string report_html(const Report& report) {
  detail::require(report.classes.size() == report.confusion.classes().size(),
                  "the report has {} class names for {} classes", report.classes.size(),
                  report.confusion.classes().size());
  namespace html = detail::html;
  return html::page_start(report.title, report.notes) +
         html::headline({{text("{:.2f}%", 100 * report.confusion.accuracy()), "test accuracy"},
                         {text("{:.4f}", report.confusion.loss()), "test loss"}},
                        report.result) +
         html::curves(report.result, report.validation_name, "accuracy", "Accuracy") + R"(<div class="row">)" +
         confusion_matrix(report) + class_table(report) + "</div>" + worst_mistakes(report) + "</html>\n";
}

}  // namespace kiln::train
