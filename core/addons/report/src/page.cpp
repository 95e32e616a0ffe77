#include <cmath>

#include "html.hpp"
#include "kiln/base/text.hpp"

namespace kiln {

std::string detail::html::escaped(std::string_view text, bool keeps_lines) {
  std::string safe;
  for (const char c : keeps_lines ? printable_lines(text) : printable(text)) {
    if (std::string_view("<>&\"'").find(c) == std::string_view::npos)
      safe += c;
    else
      safe += detail::text("&#{};", static_cast<int>(c));
  }
  return safe;
}

namespace report {
namespace {

using detail::text;
using detail::html::escaped;

constexpr std::string_view style = R"(
body{font:15px/1.45 system-ui,sans-serif;color:#1f2430;background:#fff;max-width:1080px;margin:2em auto;padding:0 1em}
h1{margin-bottom:.2em} h2{margin:.6em 0 .4em;font-size:1.15em} figure{margin:0}
.notes,small{color:#5b6472} .notes{margin:0;overflow-wrap:anywhere}
.row{display:flex;flex-wrap:wrap;gap:1em 3em;margin-top:1.2em} .row>section{max-width:100%;overflow-x:auto} .wide{width:100%}
.figure b{display:block;font-size:1.7em} .chart{flex:1 1 380px;max-width:640px} .chart span{margin-left:.8em}
svg text{font-size:11px;fill:#5b6472} svg line{stroke:#e3e6eb} polyline{fill:none;stroke-width:2}
table{border-collapse:collapse;font-variant-numeric:tabular-nums} td,th{padding:.2em .55em;text-align:right}
th{font-weight:500;max-width:12em;overflow:hidden;text-overflow:ellipsis;white-space:nowrap} .list th{border-bottom:1px solid #e3e6eb}
.matrix td{text-align:center;min-width:1.8em} .matrix thead th{writing-mode:vertical-rl;text-align:right;max-height:8em;padding:.4em 0}
.text,.list th:first-child{white-space:pre-wrap;overflow-wrap:anywhere;text-align:left} p.text{padding:.7em 1em;background:#f4f5f7;border-radius:4px}
.tiles{display:flex;flex-wrap:wrap;gap:1em;margin-top:.4em;font-size:13px;overflow-wrap:anywhere} .tiles figcaption{width:0;min-width:100%}
.tiles img{width:114px;aspect-ratio:1;object-fit:contain;image-rendering:pixelated;background:#000;border-radius:4px;margin-right:2px}
)";

std::string wide_section(const std::string& title, const std::string& remark, const std::string& content) {
  return text(R"(<section class="wide"><h2>{}</h2><small>{}</small>{}</section>)", escaped(title), escaped(remark),
              content);
}

}  // namespace

Page::Page(const std::string& title, const std::vector<std::string>& notes)
    : start_(text(
          R"(<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">)"
          "\n<title>{0}</title><style>{1}</style>\n<h1>{0}</h1>\n",
          escaped(title), style)) {
  for (const std::string& note : notes) start_ += R"(<p class="notes">)" + escaped(note) + "</p>\n";
}

void Page::add_figures(const std::vector<Figure>& figures) {
  parts_ += R"(<div class="row wide">)";
  for (const Figure& figure : figures)
    parts_ += text(R"(<div class="figure"><b>{}</b>{}</div>)", escaped(figure.value), escaped(figure.label));
  parts_ += "</div>";
}

void Page::add_matrix(const std::string& remark, const std::vector<std::string>& classes,
                      const std::vector<std::vector<std::int64_t>>& counts, const std::vector<std::int64_t>& samples) {
  parts_ += text(R"(<section><h2>Confusion matrix</h2><small>{}</small><table class="matrix"><thead><tr><td></td>)",
                 escaped(remark));
  for (const std::string& name : classes) parts_ += "<th>" + escaped(name) + "</th>";
  parts_ += "</tr></thead>";
  for (std::size_t truth = 0; truth < classes.size(); ++truth) {
    parts_ += "<tr><th>" + escaped(classes[truth]) + "</th>";
    for (std::size_t predicted = 0; predicted < classes.size(); ++predicted) {
      const std::int64_t count = counts.at(truth).at(predicted);
      const double depth =
          count == 0 ? 0 : std::sqrt(static_cast<double>(count) / static_cast<double>(samples.at(truth)));
      parts_ +=
          text(R"(<td style="background:rgba({},{:.2f}){}">{}</td>)", truth == predicted ? "37,99,235" : "194,65,12",
               depth, depth > 0.7 ? ";color:#fff" : "", count == 0 ? "·" : std::to_string(count));
    }
    parts_ += "</tr>\n";
  }
  parts_ += "</table></section>";
}

void Page::add_table(const std::string& title, const std::vector<std::string>& headings,
                     const std::vector<std::vector<std::string>>& rows) {
  parts_ += text(R"(<section><h2>{}</h2><table class="list"><tr>)", escaped(title));
  for (const std::string& heading : headings) parts_ += "<th>" + escaped(heading) + "</th>";
  for (const std::vector<std::string>& row : rows) {
    parts_ += text("</tr>\n<tr><td class=\"text\">{}</td>", escaped(text("{:.1000}", row.at(0)), /*keeps_lines=*/true));
    for (const std::string& cell : std::span(row).subspan(1)) parts_ += "<td>" + escaped(cell) + "</td>";
  }
  parts_ += "</tr></table></section>";
}

void Page::add_tiles(const std::string& title, const std::string& remark, const std::vector<Tile>& tiles) {
  std::string grid;
  for (const Tile& tile : tiles) {
    grid += "<figure>";
    for (const TensorData& picture : tile.pictures)
      grid +=
          text(R"(<img src="{0}" alt="{1}" title="{1}">)", detail::html::thumbnail_url(picture), escaped(tile.name));
    grid += text("<figcaption><b>{}</b><br>{}</figcaption></figure>\n", escaped(tile.heading), escaped(tile.remark));
  }
  parts_ += wide_section(title, remark, R"(<div class="tiles">)" + grid + "</div>");
}

void Page::add_texts(const std::string& title, const std::string& remark,
                     const std::vector<std::pair<std::string, std::string>>& texts) {
  std::string paragraphs;
  for (const auto& [start, rest] : texts)
    paragraphs += R"(<p class="text"><b>)" + escaped(start, true) + "</b>" + escaped(rest, true) + "</p>\n";
  parts_ += wide_section(title, remark, paragraphs);
}

std::string Page::html() const { return start_ + R"(<div class="row">)" + parts_ + "</div></html>\n"; }

}  // namespace report
}  // namespace kiln
