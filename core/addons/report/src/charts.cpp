#include <algorithm>
#include <cmath>

#include "html.hpp"

namespace kiln::report {
namespace {

using detail::text;
using detail::html::escaped;

/// 1, 2 or 5 times a power of ten, giving about five marks over `range`.
double tick_step(double range) {
  const double power = std::pow(10, std::floor(std::log10(range / 5)));
  const double ratio = range / 5 / power;
  return power * (ratio > 5 ? 10 : ratio > 2 ? 5 : ratio > 1 ? 2 : 1);
}

}  // namespace

void Page::add_curves(const std::string& title, const std::vector<Curve>& curves, const std::string& x_axis) {
  constexpr double left = 52;
  constexpr double right = 460;
  constexpr double top = 12;
  constexpr double bottom = 208;
  std::vector<double> all;
  for (const Curve& curve : curves)
    std::ranges::copy_if(curve.values, std::back_inserter(all), [](double v) { return std::isfinite(v); });
  if (all.empty()) return;
  const auto [least, most] = std::ranges::minmax(all);
  const double step = tick_step(std::max({most - least, std::abs(most) / 100, 1e-3}));
  const double low = std::floor(least / step) * step;
  const int ticks = std::max(1, static_cast<int>(std::ceil((most - low) / step)));
  const std::size_t epochs = curves[0].values.size();
  const auto x_of = [&](std::size_t i) {
    return std::lerp(left + 8, right - 8, epochs > 1 ? static_cast<double>(i) / static_cast<double>(epochs - 1) : 0.5);
  };
  const auto y_of = [&](double value) { return std::lerp(bottom, top, std::min((value - low) / (ticks * step), 1.0)); };

  std::string svg;
  for (int tick = 0; tick <= ticks; ++tick) {
    const double y = y_of(low + tick * step);
    svg += text(
        R"(<line x1="{}" x2="{}" y1="{:.1f}" y2="{:.1f}"/><text x="{}" y="{:.1f}" text-anchor="end">{:.4g}</text>)",
        left, right, y, y, left - 6, y + 4, low + tick * step);
  }
  const auto every = static_cast<std::size_t>(std::max(1.0, tick_step(static_cast<double>(epochs) / 2)));
  for (std::size_t i = every - 1; i < epochs; i += every)
    svg += text(R"(<text x="{:.1f}" y="226" text-anchor="middle">{}</text>)", x_of(i), i + 1);
  std::string legend;
  for (const Curve& curve : curves) {
    const std::string_view colour = &curve == &curves.front() ? "#2563eb" : "#c2410c";
    std::string points;
    for (std::size_t i = 0; i < epochs; ++i) {
      points += text("{:.1f},{:.1f} ", x_of(i), y_of(curve.values.at(i)));
      if (epochs <= 50)
        svg += text(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3" fill="{}"><title>{:.4f}</title></circle>)", x_of(i),
                    y_of(curve.values.at(i)), colour, curve.values.at(i));
    }
    svg += text(R"(<polyline points="{}" stroke="{}"/>)", points, colour);
    legend += text(R"( <span style="color:{}">● {}</span>)", colour, escaped(curve.name));
  }
  parts_ += text(
      R"(<figure class="chart"><figcaption><b>{0}</b> by {3}{1}</figcaption><svg viewBox="0 0 470 234" role="img" aria-label="{0} by {3}">{2}</svg></figure>)",
      escaped(title), legend, svg, escaped(x_axis));
}

void Page::add_scatter(const std::string& title, const std::vector<double>& targets,
                       const std::vector<double>& predictions) {
  constexpr double left = 72;
  constexpr double side = 330;
  constexpr double bottom = 12 + side;
  constexpr std::size_t most_dots = 2000;
  std::vector<double> all;
  for (const auto* values : {&targets, &predictions})
    std::ranges::copy_if(*values, std::back_inserter(all), [](double v) { return std::isfinite(v); });
  if (all.empty()) return;
  const auto [least, most] = std::ranges::minmax(all);
  const double step = tick_step(std::max({most - least, std::abs(most) * 1e-5, 1e-30}));
  const double low = std::floor(least / step) * step;
  const int ticks = std::max(1, static_cast<int>(std::ceil((most - low) / step)));
  const auto along = [&](double value) { return side * (value - low) / (ticks * step); };

  std::string svg = text(R"(<line x1="{}" y1="{}" x2="{}" y2="{}" style="stroke:#c2410c"/>)", left, bottom, left + side,
                         bottom - side);
  for (int tick = 0; tick <= ticks; ++tick) {
    const double value = low + tick * step;
    svg += text(
        R"(<line x1="{0}" x2="{1}" y1="{2:.1f}" y2="{2:.1f}"/><text x="{0}" dx="-6" y="{2:.1f}" dy="4" text-anchor="end">{3:.7g}</text>)",
        left, left + side, bottom - along(value), value);
    svg +=
        text(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{:.7g}</text>)", left + along(value), bottom + 18, value);
  }
  for (std::size_t i = 0; i < targets.size(); i += (targets.size() + most_dots - 1) / most_dots) {
    svg += text(R"(<circle cx="{:.1f}" cy="{:.1f}" r="2.5" fill="#2563eb" opacity=".5"/>)", left + along(targets[i]),
                bottom - along(predictions[i]));
  }
  parts_ += text(
      R"(<figure class="chart" style="max-width:520px"><figcaption><b>{0}</b> up, against targets across</figcaption><svg viewBox="0 0 430 368" role="img" aria-label="{0} against targets">{1}</svg></figure>)",
      escaped(title), svg);
}

}  // namespace kiln::report
