#include "kiln/train/run_folder.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <filesystem>

#include "kiln/io/lock.hpp"

namespace kiln::train {
namespace {

constexpr std::array stop_signals{SIGINT, SIGTERM};
std::array<struct sigaction, stop_signals.size()> earlier_actions;
std::atomic<int> received_signal = 0;
std::atomic<std::chrono::steady_clock::time_point> first_signal_time;

/// `timeout` and launchers send one request twice, to the process and to its group, so a quick repeat does not count.
void note_signal(int signal) {
  const auto now = std::chrono::steady_clock::now();
  if (received_signal == 0) {
    first_signal_time = now;
    received_signal = signal;
  } else if (now - first_signal_time.load() > std::chrono::milliseconds(200)) {
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  }
}

void make_folder(const std::string& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  detail::require(!error, "{}: cannot make the folder: {}", path, error.message());
}

bool file_exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

}  // namespace

RunFolder::RunFolder(std::string path, bool resume) : path_(std::move(path)) {
  make_folder(path_);
  // The system drops the lock when the process ends, however that happens.
  lock_ = open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  try {
    detail::require(lock_ >= 0 && access(path_.c_str(), W_OK) == 0, "{}: cannot write to the folder", path_);
    detail::require(detail::lock_file(lock_, /*waits=*/false) != EWOULDBLOCK,
                    "{}: another process is training in this folder", path_);
    const bool has_results = file_exists(weights_file()) || file_exists(metrics_file());
    detail::require(resume || !(has_checkpoint() || has_results),
                    "{}: the folder holds a run; continue it with `resume`, or choose another", path_);
    detail::require(has_checkpoint() || !has_results,
                    "{}: the folder holds results but no checkpoint to resume from; choose another", path_);
    detail::remove_unfinished_files(path_);
  } catch (...) {
    close(lock_);
    throw;
  }
}

RunFolder::~RunFolder() { close(lock_); }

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
  struct sigaction action{};
  action.sa_handler = note_signal;
  action.sa_flags = SA_RESTART;
  for (std::size_t i = 0; i < stop_signals.size(); ++i) sigaction(stop_signals[i], &action, &earlier_actions[i]);
}

StopSignals::~StopSignals() {
  for (std::size_t i = 0; i < stop_signals.size(); ++i) sigaction(stop_signals[i], &earlier_actions[i], nullptr);
  received_signal = 0;
}

int StopSignals::received() { return received_signal; }

}  // namespace kiln::train
