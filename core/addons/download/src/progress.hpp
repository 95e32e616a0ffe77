#pragma once

#include <cstdint>
#include <string>

namespace kiln::detail {

/// Shows a large download on standard error: as a bar on a terminal, and as one line elsewhere.
class DownloadProgress {
 public:
  DownloadProgress(const std::string& file, std::uint64_t total);
  ~DownloadProgress();
  DownloadProgress(const DownloadProgress&) = delete;
  DownloadProgress& operator=(const DownloadProgress&) = delete;

  void show(std::uint64_t done);

 private:
  std::string file_;
  std::uint64_t total_;
  bool is_terminal_;
  int shown_permille_ = -1;
};

}  // namespace kiln::detail
