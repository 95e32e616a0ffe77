#include "progress.hpp"

#include <unistd.h>

#include <cstdio>

#include "kiln/base/error.hpp"
#include "kiln/base/text.hpp"

namespace kiln::detail {

DownloadProgress::DownloadProgress(const std::string& file, std::uint64_t total)
    : file_(printable(file)), total_(total), is_terminal_(isatty(STDERR_FILENO) == 1) {}

DownloadProgress::~DownloadProgress() {
  if (is_terminal_ && shown_permille_ >= 0) std::fputc('\n', stderr);
}

void DownloadProgress::show(std::uint64_t done) {
  constexpr std::uint64_t smallest_shown = 10'000'000;
  constexpr int bar_width = 20;
  if (total_ < smallest_shown) return;
  const double megabytes = static_cast<double>(total_) / 1e6;
  const auto permille = static_cast<int>(1000 * static_cast<double>(done) / static_cast<double>(total_));
  if (is_terminal_ && permille != shown_permille_) {
    const std::string bar(static_cast<std::size_t>(permille * bar_width / 1000), '#');
    std::fputs(text("\r{:.34} [{:<{}}] {:3}% of {:.0f} MB", file_, bar, bar_width, permille / 10, megabytes).c_str(),
               stderr);
  } else if (shown_permille_ < 0) {
    std::fputs(text("Downloading {} ({:.0f} MB)\n", file_, megabytes).c_str(), stderr);
  }
  shown_permille_ = permille;
}

}  // namespace kiln::detail
