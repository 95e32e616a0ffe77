#pragma once

#include <chrono>

#include "kiln/train/loop.hpp"

namespace kiln::detail {

/// A line for each epoch on standard output. On a terminal, a bar on standard error shows the steps between.
class ProgressDisplay {
 public:
  ProgressDisplay(bool is_on, std::string_view unit);
  ~ProgressDisplay() { clear(); }
  ProgressDisplay(const ProgressDisplay&) = delete;
  ProgressDisplay& operator=(const ProgressDisplay&) = delete;

  void show(const train::StepReport& report);
  void show(const train::EpochReport& report, std::int64_t epochs, std::string_view split);
  /// A line on standard output.
  void say(const std::string& line);
  /// A line on standard error.
  void note(std::string_view line);

 private:
  void clear();

  bool is_on_;
  bool has_terminal_;
  std::string unit_;
  bool is_bar_visible_ = false;
  std::chrono::steady_clock::time_point last_drawn_;
};

}  // namespace kiln::detail
