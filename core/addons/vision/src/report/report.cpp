#include "kiln/train/report.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "html.hpp"
#include "kiln/base/table.hpp"

namespace kiln::train {
namespace {

using detail::text;
using detail::html::escaped;

constexpr std::size_t most_classes_in_matrix = 30;

constexpr std::string_view style = R"(
body{font:15px/1.45 system-ui,sans-serif;color:#1f2430;background:#fff;max-width:1080px;margin:2em auto;padding:0 1em}
h1{margin-bottom:.2em} h2{margin:1.4em 0 .4em;font-size:1.15em} figure{margin:0}
.notes,small{color:#5b6472} .notes{margin:0;overflow-wrap:anywhere}
.row{display:flex;flex-wrap:wrap;gap:1em 3em;margin-top:1.2em} .row>section{max-width:100%;overflow-x:auto}
.figure b{display:block;font-size:1.7em} .chart{flex:1 1 380px} .chart span{margin-left:.8em}
svg text{font-size:11px;fill:#5b6472} svg line{stroke:#e3e6eb} polyline{fill:none;stroke-width:2}
table{border-collapse:collapse;font-variant-numeric:tabular-nums} td,th{padding:.2em .55em;text-align:right}
th{font-weight:500;max-width:12em;overflow:hidden;text-overflow:ellipsis;white-space:nowrap} .list th{border-bottom:1px solid #e3e6eb}
.matrix td{text-align:center;min-width:1.8em} .matrix thead th{writing-mode:vertical-rl;text-align:right;max-height:8em;padding:.4em 0}
.mistakes{display:grid;grid-template-columns:repeat(auto-fill,minmax(116px,1fr));gap:1em;font-size:13px;overflow-wrap:anywhere}
.mistakes img{width:100%;aspect-ratio:1;object-fit:contain;image-rendering:pixelated;background:#000;border-radius:4px}
)";

std::string percent(std::int64_t part, std::int64_t whole) {
  return whole == 0 ? "–" : text("{:.1f}%", 100 * static_cast<double>(part) / static_cast<double>(whole));
}

std::string class_name(const Report& report, std::int64_t number) {
  return escaped(report.classes.at(static_cast<std::size_t>(number)));
}

std::string headline(const Report& report) {
  const auto figure = [](const std::string& value, std::string_view label) {
    return text(R"(<div class="figure"><b>{}</b>{}</div>)", value, label);
  };
  return R"(<div class="row">)" + figure(text("{:.2f}%", 100 * report.confusion.accuracy()), "test accuracy") +
         figure(text("{:.4f}", report.confusion.loss()), "test loss") +
         figure(detail::grouped_digits(report.result.steps), "steps") +
         figure(text("{:.1f} s", report.result.seconds), "of training") +
         figure(std::to_string(report.result.best_epoch), "best epoch") + "</div>";
}

std::string curves(const Report& report) {
  detail::html::Curve train_loss{"train", "#2563eb", {}};
  detail::html::Curve loss{report.validation_name, "#c2410c", {}};
  detail::html::Curve accuracy = loss;
  for (const EpochReport& epoch : report.result.epochs) {
    train_loss.values.push_back(epoch.train_loss);
    if (epoch.validation.contains("loss")) loss.values.push_back(epoch.validation.at("loss"));
    if (epoch.validation.contains("accuracy")) accuracy.values.push_back(epoch.validation.at("accuracy"));
  }
  const auto losses =
      loss.values.size() == train_loss.values.size() ? std::vector{train_loss, loss} : std::vector{train_loss};
  return R"(<div class="row">)" + detail::html::line_chart("Loss", losses) +
         detail::html::line_chart("Accuracy", {accuracy}) + "</div>";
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
  std::string page =
      text(R"(<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">)"
           "\n<title>{0}</title><style>{1}</style>\n<h1>{0}</h1>\n",
           escaped(report.title), style);
  for (const std::string& note : report.notes) page += R"(<p class="notes">)" + escaped(note) + "</p>\n";
  return page + headline(report) + curves(report) + R"(<div class="row">)" + confusion_matrix(report) +
         class_table(report) + "</div>" + worst_mistakes(report) + "</html>\n";
}

}  // namespace kiln::train
