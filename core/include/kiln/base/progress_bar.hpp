#pragma once

#include <chrono>
#include <string_view>

namespace kiln::detail {

/// A line on standard error that is drawn over, and cleared at the end. It shows only on a terminal.
class ProgressBar {
 public:
  ProgressBar();
  ~ProgressBar() { clear(); }
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  /// `share` is from 0 to 1. Calls that follow each other quickly are passed over.
  void show(std::string_view label, double share, std::string_view details = "");
  /// Call it before anything else is printed.
  void clear();

 private:
  bool has_terminal_;
  bool is_visible_ = false;
  std::chrono::steady_clock::time_point last_drawn_;
};

}  // namespace kiln::detail
