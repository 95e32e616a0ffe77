#include "kiln/train/run_folder.hpp"

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <filesystem>

#include "kiln/base/option.hpp"
#include "kiln/io/lock.hpp"

namespace kiln::train {
namespace {

constexpr std::string_view lock_name = ".kiln-lock";

constexpr std::array stop_signals{SIGINT, SIGTERM, SIGUSR1};
std::array<struct sigaction, stop_signals.size()> earlier_actions;
std::atomic<int> received_signal = 0;
std::atomic<std::chrono::steady_clock::time_point> first_signal_time;

/// `timeout` and launchers send one request twice, to the process and to its group, so a quick repeat does not count.
void note_signal(int signal) {
  const auto now = std::chrono::steady_clock::now();
  if (received_signal == 0) {
    first_signal_time = now;
    received_signal = signal;
  } else if (signal != SIGUSR1 && now - first_signal_time.load() > std::chrono::milliseconds(200)) {
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  }
}

void make_folder(const std::string& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  detail::require(!error, "{}: cannot make the folder: {}", path, error.message());
}

void release(int lock, const std::string& path) {
  unlink(path.c_str());
  close(lock);
}

bool file_exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

}  // namespace

RunFolder::RunFolder(std::string path, bool resume) : path_(std::move(path)) {
  make_folder(path_);
  // A file system without locks, as some clusters have, gives another error. The run then goes unguarded.
  const auto [descriptor, error] = detail::LockedFile::open(file(lock_name), /*waits=*/false);
  detail::require(descriptor >= 0, "{}: cannot write to the folder", path_);
  if (error == EWOULDBLOCK) close(descriptor);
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
    release(lock_, file(lock_name));
    throw;
  }
}

void RunFolder::require_none_of(const std::vector<std::string>& files) {
  for (const std::string& path : files)
    detail::require(!file_exists(path), "{} is not of this run, which would replace it; choose another folder", path);
}

RunFolder::~RunFolder() { release(lock_, file(lock_name)); }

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
  for (std::size_t i = 0; i < stop_signals.size(); ++i) {
    sigaction(stop_signals[i], nullptr, &earlier_actions[i]);
    if (stop_signals[i] != SIGUSR1 || earlier_actions[i].sa_handler == SIG_DFL)
      sigaction(stop_signals[i], &action, nullptr);
  }
}

StopSignals::~StopSignals() {
  for (std::size_t i = 0; i < stop_signals.size(); ++i) sigaction(stop_signals[i], &earlier_actions[i], nullptr);
  received_signal = 0;
}

int StopSignals::received() { return received_signal; }

}  // namespace kiln::train
