// MinGW's OpenMP runtime writes to freed memory when a thread that has used it ends, so there Kiln has its own threads.

#include <exception>
#include <mutex>
#include <thread>

#include "parallel.hpp"

namespace kiln::detail::cpu {
namespace {

/// The parts of one call, which threads take by their numbers.
struct Job {
  Job(Index count, Callback<Index> work) : parts(count), part(work) {}

  void help() {
    for (Index i = next++; i < parts; i = next++) {
      try {
        part(i);
      } catch (...) {
        if (!has_failed.exchange(true)) failure = std::current_exception();
      }
      ++done;
    }
  }

  Index parts;
  Callback<Index> part;
  std::atomic<Index> next = 0;
  std::atomic<Index> done = 0;
  std::atomic<bool> has_failed = false;
  std::exception_ptr failure;
};

/// All callers share it. Each works on its own job too, so none waits for another's.
class Team {
 public:
  static Team& instance() {
    static auto* const team = new Team;  // never destroyed, since its threads run until the process ends
    return *team;
  }

  void offer(std::shared_ptr<Job> job) {
    const std::scoped_lock lock(mutex_);
    for (; helpers_ + 1 < Cpu::threads(); ++helpers_) std::thread(&Team::serve, this, helpers_ + 1).detach();
    newest_ = std::move(job);
    ++offers_;
    offers_.notify_all();
  }

 private:
  /// The caller is thread 0.
  [[noreturn]] void serve(int number) {
    // The next op of a model comes sooner than a sleeping thread would wake.
    constexpr int turns_before_sleep = 2000;
    for (unsigned seen = 0;;) {
      while (number >= Cpu::threads()) std::this_thread::sleep_for(std::chrono::milliseconds(100));
      for (int turn = 0; turn < turns_before_sleep && offers_ == seen; ++turn) std::this_thread::yield();
      offers_.wait(seen);
      std::unique_lock lock(mutex_);
      seen = offers_;
      const std::shared_ptr<Job> job = newest_;
      lock.unlock();
      job->help();
    }
  }

  std::mutex mutex_;
  std::shared_ptr<Job> newest_;
  std::atomic<unsigned> offers_ = 0;
  int helpers_ = 0;
};

}  // namespace

void run_parts(Index parts, Callback<Index> part) {
  const auto job = std::make_shared<Job>(parts, part);
  if (parts > 1) Team::instance().offer(job);
  job->help();
  while (job->done < parts) std::this_thread::yield();
  if (job->failure) std::rethrow_exception(job->failure);
}

void run_in_lockstep(Index steps, Index parts, Callback<Index, Index> work) {
  for (Index step = 0; step < steps; ++step) run_parts(parts, [&](Index part) { work(step, part); });
}

}  // namespace kiln::detail::cpu
