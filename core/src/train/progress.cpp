#include "progress.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "kiln/base/text.hpp"

namespace kiln::detail {
namespace {

constexpr std::chrono::milliseconds redraw_interval{100};

int terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

std::string clock_text(double seconds) {
  const std::int64_t whole = std::llround(seconds);
  return whole < 3600 ? text("{}:{:02}", whole / 60, whole % 60)
                      : text("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

}  // namespace

ProgressDisplay::ProgressDisplay(bool is_on, std::string_view unit)
    : is_on_(is_on), has_terminal_(is_on && isatty(STDERR_FILENO) != 0), unit_(printable(unit)) {}

void ProgressDisplay::show(const train::StepReport& report) {
  if (!has_terminal_) return;
  const auto now = std::chrono::steady_clock::now();
  if (now - last_drawn_ < redraw_interval) return;
  last_drawn_ = now;
  const std::string before = text("epoch {}/{} ", report.epoch, report.epochs);
  const std::string after = text(" {:3}%  loss {:.4f}  {:.0f} {}/s  {} left", 100 * report.step / report.steps,
                                 report.loss, report.samples_per_second, unit_, clock_text(report.seconds_left));
  // A line that wrapped could not be drawn over.
  const std::int64_t room = terminal_width() - 1;
  const std::int64_t cells = std::clamp<std::int64_t>(room - std::ssize(before) - std::ssize(after), 0, 24);
  std::string bar;
  for (std::int64_t i = 0; i < cells; ++i) bar += i < cells * report.step / report.steps ? "█" : "░";
  const std::string line =
      cells > 0 ? before + bar + after : (before + after).substr(0, static_cast<std::size_t>(room));
  std::fputs(("\r" + line + "\x1b[K").c_str(), stderr);
  is_bar_visible_ = true;
}

void ProgressDisplay::show(const train::EpochReport& report, std::int64_t epochs, std::string_view split) {
  std::string line = text("epoch {}/{}  train loss {:.4f}", report.epoch, epochs, report.train_loss);
  for (const auto& [name, score] : report.validation) line += text("  {} {} {:.4f}", split, name, score);
  say(line + text("  {:.0f} {}/s", report.samples_per_second, unit_));
}

void ProgressDisplay::say(const std::string& line) {
  if (!is_on_) return;
  clear();
  std::puts(printable(line).c_str());
  std::fflush(stdout);
}

void ProgressDisplay::note(std::string_view line) {
  if (!is_on_) return;
  clear();
  std::fputs(text("{}\n", line).c_str(), stderr);
}

void ProgressDisplay::clear() {
  if (std::exchange(is_bar_visible_, false)) std::fputs("\r\x1b[K", stderr);
}

}  // namespace kiln::detail
