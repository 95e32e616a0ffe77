#pragma once

#include "kiln/base/progress_bar.hpp"
#include "kiln/train/loop.hpp"

namespace kiln::detail {

/// A line for each epoch on standard output. On a terminal, a bar on standard error shows the steps between.
class ProgressDisplay {
 public:
  ProgressDisplay(bool is_on, std::string unit) : is_on_(is_on), unit_(std::move(unit)) {}

  void show(const train::StepReport& report);
  void show(const train::EpochReport& report, std::int64_t epochs, std::string_view split);
  /// A line on standard output.
  void say(const std::string& line);
  /// A line on standard error.
  void note(std::string_view line);

 private:
  bool is_on_;
  std::string unit_;
  ProgressBar bar_;
};

}  // namespace kiln::detail
