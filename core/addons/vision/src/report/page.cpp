#include "page.hpp"

#include "kiln/base/table.hpp"

namespace kiln::detail::html {
namespace {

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
.text{white-space:pre-wrap;overflow-wrap:anywhere;text-align:left} p.text{padding:.7em 1em;background:#f4f5f7;border-radius:4px}
.mistakes{display:grid;grid-template-columns:repeat(auto-fill,minmax(116px,1fr));gap:1em;font-size:13px;overflow-wrap:anywhere}
.mistakes img{width:100%;aspect-ratio:1;object-fit:contain;image-rendering:pixelated;background:#000;border-radius:4px}
)";

}  // namespace

std::string page_start(const std::string& title, const std::vector<std::string>& notes) {
  std::string page =
      text(R"(<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">)"
           "\n<title>{0}</title><style>{1}</style>\n<h1>{0}</h1>\n",
           escaped(title), style);
  for (const std::string& note : notes) page += R"(<p class="notes">)" + escaped(note) + "</p>\n";
  return page;
}

std::string headline(std::vector<Figure> figures, const train::TrainResult& result) {
  figures.insert(figures.end(), {{grouped_digits(result.steps), "steps"},
                                 {text("{:.1f} s", result.seconds), "of training"},
                                 {std::to_string(result.best_epoch), "best epoch"}});
  std::string row = R"(<div class="row">)";
  for (const Figure& figure : figures)
    row += text(R"(<div class="figure"><b>{}</b>{}</div>)", figure.value, figure.label);
  return row + "</div>";
}

Curve validation_curve(const train::TrainResult& result, const std::string& validation_name, const std::string& score) {
  Curve curve{validation_name, "#c2410c", {}};
  for (const train::EpochReport& epoch : result.epochs) {
    if (epoch.validation.contains(score)) curve.values.push_back(epoch.validation.at(score));
  }
  return curve;
}

std::string loss_chart(const train::TrainResult& result, const std::string& validation_name) {
  std::vector<Curve> losses{{"train", train_colour, {}}, validation_curve(result, validation_name, "loss")};
  for (const train::EpochReport& epoch : result.epochs) losses[0].values.push_back(epoch.train_loss);
  if (losses[1].values.size() != losses[0].values.size()) losses.pop_back();
  return line_chart("Loss", losses);
}

std::string curves(const train::TrainResult& result, const std::string& validation_name, const std::string& metric,
                   std::string_view metric_title) {
  return R"(<div class="row">)" + loss_chart(result, validation_name) +
         line_chart(metric_title, {validation_curve(result, validation_name, metric)}) + "</div>";
}

}  // namespace kiln::detail::html
