#include "kiln/base/progress_bar.hpp"

#include <algorithm>
#include <cstdio>
#include <utility>

#include "kiln/base/error.hpp"
#include "kiln/base/system.hpp"
#include "kiln/base/text.hpp"

namespace kiln::detail {

ProgressBar::ProgressBar() : has_terminal_(system::terminal_width() > 0) {}

void ProgressBar::show(std::string_view label, double share, std::string_view details) {
  constexpr std::chrono::milliseconds redraw_interval{100};
  constexpr std::int64_t most_cells = 24;
  const auto now = std::chrono::steady_clock::now();
  if (!has_terminal_ || now - last_drawn_ < redraw_interval) return;
  last_drawn_ = now;
  const std::string before = text("{:.34} ", printable(label));
  const std::string after = text(" {:3}%  {}", static_cast<int>(100 * share), printable(details));
  // A line that wrapped could not be drawn over.
  const std::int64_t room = std::max(system::terminal_width() - 1, 0);
  const std::int64_t cells = std::clamp<std::int64_t>(room - std::ssize(before) - std::ssize(after), 0, most_cells);
  const auto filled = static_cast<std::int64_t>(share * static_cast<double>(cells));
  std::string bar;
  for (std::int64_t i = 0; i < cells; ++i) bar += i < filled ? "█" : "░";
  std::fputs(text("\r{:.{}}\x1b[K", before + bar + after, room).c_str(), stderr);
  is_visible_ = true;
}

void ProgressBar::clear() {
  if (std::exchange(is_visible_, false)) std::fputs("\r\x1b[K", stderr);
}

}  // namespace kiln::detail
