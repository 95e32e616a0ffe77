#include "progress.hpp"

#include <cmath>
#include <cstdio>

#include "kiln/base/text.hpp"

namespace kiln::detail {
namespace {

std::string clock_text(double seconds) {
  const std::int64_t whole = std::llround(seconds);
  return whole < 3600 ? text("{}:{:02}", whole / 60, whole % 60)
                      : text("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

}  // namespace

void ProgressDisplay::show(const train::StepReport& report) {
  if (!is_on_) return;
  bar_.show(text("epoch {}/{}", report.epoch, report.epochs),
            static_cast<double>(report.step) / static_cast<double>(report.steps),
            text("loss {:.4f}  {:.0f} {}/s  {} left", report.loss, report.samples_per_second, unit_,
                 clock_text(report.seconds_left)));
}

void ProgressDisplay::show(const train::EpochReport& report, std::int64_t epochs, std::string_view split) {
  std::string line = text("epoch {}/{}  train loss {:.4f}", report.epoch, epochs, report.train_loss);
  for (const auto& [name, score] : report.validation) line += text("  {} {} {:.4f}", split, name, score);
  say(line + text("  {:.0f} {}/s", report.samples_per_second, unit_));
}

void ProgressDisplay::say(const std::string& line) {
  if (!is_on_) return;
  bar_.clear();
  std::puts(printable(line).c_str());
  std::fflush(stdout);
}

void ProgressDisplay::note(std::string_view line) {
  if (!is_on_) return;
  bar_.clear();
  std::fputs(text("{}\n", line).c_str(), stderr);
}

}  // namespace kiln::detail
