#pragma once

#include "kiln/train/communicator.hpp"

namespace kiln {

namespace detail {
struct MpiWorld;
}

namespace train {

/// The processes that `mpirun` or `srun` started, or just this one. MPI is loaded only under such a launcher, or if
/// the program has started it itself. Link `kiln::mpi`, and keep one of these for as long as the program trains.
class MpiJob final : public Communicator {
 public:
  /// Joins the job. Throws if the launcher has started several processes that MPI cannot connect.
  MpiJob();
  /// If an exception ends it, the other processes are aborted when this one exits, and so has printed its message.
  ~MpiJob() override;

  /// This process, counted from 0.
  int rank() const override;
  /// The number of processes.
  int size() const override;
  void sum(TensorData& values) override;
  void broadcast(std::span<std::byte> bytes) override;
  double seconds() const override;
  void start_sum(TensorData& values) override;
  void advance_sums() override;
  void finish_sums() override;

  /// The rank among the processes on this machine.
  int local_rank() const;
  /// This process's part of the cores that it may run on, where others on the machine may run on them too.
  int fair_threads() const;
  /// Says so if `threads` for each process would crowd this machine's cores or leave some idle.
  std::optional<std::string> core_warning(int threads) const;

 private:
  std::unique_ptr<detail::MpiWorld> world_;
};

}  // namespace train
}  // namespace kiln
