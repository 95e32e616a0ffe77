#pragma once

#include "kiln/train/communicator.hpp"

namespace kiln::train {

/// The processes that `mpirun` or `srun` started, or just this one. MPI starts only under such a launcher.
/// Link `kiln::mpi`, and keep one of these for as long as the program trains.
class MpiJob final : public Communicator {
 public:
  MpiJob();
  /// If an exception ends it, MPI is left unfinished, so that the launcher ends the other processes.
  ~MpiJob() override;

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  void sum(TensorData& values) override;
  void broadcast(std::span<std::byte> bytes) override;
  double seconds() const override { return seconds_; }

  /// The rank among the processes on this machine.
  int local_rank() const { return local_rank_; }
  /// This process's part of the cores that it may run on, where others on the machine may run on them too.
  int fair_threads() const { return fair_threads_; }
  /// Says so if `threads` for each process would crowd this machine's cores or leave some idle.
  std::optional<std::string> core_warning(int threads) const;

 private:
  void survey_cores();

  int rank_ = 0;
  int size_ = 1;
  int local_rank_ = 0;
  int local_size_ = 1;
  int fair_threads_;
  bool has_started_mpi_ = false;
  double seconds_ = 0;
};

}  // namespace kiln::train
