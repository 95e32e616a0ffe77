#include "kiln/train/run_folder.hpp"

#include <atomic>
#include <chrono>
#include <csignal>
#include <filesystem>

#include "kiln/base/option.hpp"
#include "kiln/base/system.hpp"

namespace kiln::train {
namespace {

constexpr std::string_view lock_name = ".kiln-lock";

std::atomic<int> received_signal = 0;
std::atomic<std::chrono::steady_clock::time_point> first_signal_time;

/// `timeout` and launchers send one request twice, to the process and to its group, so a quick repeat does not count.
void note_signal(int signal) {
  const auto now = std::chrono::steady_clock::now();
  if (received_signal == 0) {
    first_signal_time = now;
    received_signal = signal;
  } else if ((signal == SIGINT || signal == SIGTERM) &&
             now - first_signal_time.load() > std::chrono::milliseconds(200)) {
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  }
}

void make_folder(const std::string& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  detail::require(!error, "{}: cannot make the folder: {}", path, error.message());
}

bool file_exists(const std::string& path) {
  std::error_code unknown;
  return std::filesystem::exists(path, unknown);
}

}  // namespace

RunFolder::RunFolder(std::string path, bool resume) : path_(std::move(path)) {
  make_folder(path_);
  // A file system without locks, as some clusters have, gives another error. The run then goes unguarded.
  const auto [descriptor, error] = detail::system::lock(file(lock_name), /*waits=*/false);
  detail::require(descriptor >= 0, "{}: cannot write to the folder", path_);
  if (error == EWOULDBLOCK) detail::system::close(descriptor);
  detail::require(error != EWOULDBLOCK, "{}: another process is training in this folder", path_);
  lock_ = descriptor;
  try {
    const bool has_results = file_exists(weights_file()) || file_exists(metrics_file());
    detail::require(resume || !(has_checkpoint() || has_results),
                    "{}: the folder holds a run; continue it with {}, or choose another", path_,
                    detail::option("resume"));
    detail::require(has_checkpoint() || !has_results,
                    "{}: the folder holds results but no checkpoint to resume from; choose another", path_);
    if (!has_checkpoint()) require_none_of({best_weights_file(), events_file()});
    detail::remove_unfinished_files(path_);
  } catch (...) {
    detail::system::unlock_and_remove(lock_, file(lock_name));
    throw;
  }
}

void RunFolder::require_none_of(const std::vector<std::string>& files) {
  for (const std::string& path : files)
    detail::require(!file_exists(path), "{} is not of this run, which would replace it; choose another folder", path);
}

RunFolder::~RunFolder() { detail::system::unlock_and_remove(lock_, file(lock_name)); }

std::string RunFolder::make_new(const std::string& parent, const std::string& stem) {
  make_folder(parent);
  for (std::int64_t number = 1;; ++number) {
    std::string path = detail::text("{}/{}-{}", parent, stem, number);
    std::error_code error;
    if (std::filesystem::create_directory(path, error)) return path;
    detail::require(file_exists(path), "{}: cannot make the folder: {}", path, error.message());
  }
}

bool RunFolder::has_checkpoint() const { return file_exists(checkpoint_file()); }

StopSignals::StopSignals() {
  received_signal = 0;
  detail::system::catch_stop_signals(note_signal);
}

StopSignals::~StopSignals() {
  detail::system::release_stop_signals();
  received_signal = 0;
}

int StopSignals::received() { return received_signal; }

}  // namespace kiln::train
