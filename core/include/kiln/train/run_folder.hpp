#pragma once

#include "kiln/base/json.hpp"
#include "kiln/io/weights.hpp"

namespace kiln::train {

/// The files of one run. While it lives, no other process can open the same folder.
class RunFolder {
 public:
  /// Makes the folder if need be. One that holds a run is refused unless `resume` is set, and so is one in which a
  /// new run would replace any file.
  RunFolder(std::string path, bool resume);
  ~RunFolder();
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;

  /// Makes `parent/STEM-N` with the first number that is free.
  static std::string make_new(const std::string& parent, const std::string& stem);

  /// The path of `name` in the folder.
  std::string file(std::string_view name) const { return path_ + "/" + std::string(name); }
  /// All that resuming needs.
  std::string checkpoint_file() const { return file("checkpoint.safetensors"); }
  /// The weights after the last whole epoch. With LoRA they are merged, and are written only at the end.
  std::string weights_file() const { return file("model.safetensors"); }
  /// The weights of the best epoch. With LoRA, these are only those that train.
  std::string best_weights_file() const { return file("best.safetensors"); }
  /// A line of JSON for each epoch.
  std::string metrics_file() const { return file("metrics.jsonl"); }
  /// The same figures for TensorBoard.
  std::string events_file() const { return file("events.out.tfevents.kiln"); }
  /// Whether there is a run to resume.
  bool has_checkpoint() const;
  /// Throws if one of these paths exists. For what a new run writes beside the trainer's own files.
  static void require_none_of(const std::vector<std::string>& files);

 private:
  std::string path_;
  int lock_ = -1;
};

/// While it lives, SIGINT and SIGTERM ask a trainer to save and stop. A second one ends the process at once.
/// SIGUSR1 asks too, unless the program has a use for it. Launchers pass that one on without killing anything.
class StopSignals {
 public:
  StopSignals();
  ~StopSignals();
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;

  /// The signal that came, or 0.
  static int received();
};

}  // namespace kiln::train

namespace kiln::detail {
/// The settings that the run of the checkpoint at `path` was started with.
Json checkpoint_settings(const std::string& path);
}  // namespace kiln::detail
