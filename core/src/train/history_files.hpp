#pragma once

#include "kiln/train/loop.hpp"

namespace kiln::detail {

/// A run's metrics, and the same as TensorBoard's events. Each epoch is appended, so it costs the same however many
/// came before, and a reader may keep the files open.
class HistoryFiles {
 public:
  /// Brings the files in `folder` up to `lines`, which has the JSON of each epoch.
  void update(const train::RunFolder& folder, const std::vector<std::string>& lines, const std::string& split,
              double start_time);

 private:
  std::size_t epochs_written_ = 0;
  /// When the last of those ended.
  double time_ = 0;
};

}  // namespace kiln::detail
