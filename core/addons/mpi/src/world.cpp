#include "world.hpp"

#include <mpi.h>

#include <algorithm>
#include <cstdlib>
#include <exception>

namespace kiln::detail {
namespace {

/// MPI counts in `int`.
constexpr std::size_t most_per_call = 1 << 30;
constexpr int most_processors = 1024;

MPI_Datatype type_of(const TensorData& values) { return values.dtype() == DType::f32 ? MPI_FLOAT : MPI_DOUBLE; }

int count_of(std::span<const std::byte> piece, const TensorData& values) {
  return static_cast<int>(piece.size() / size_of(values.dtype()));
}

class JoinedWorld final : public MpiWorld {
 public:
  JoinedWorld() {
    MPI_Initialized(&was_running_);
    int provided = 0;
    if (was_running_ == 0) MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);
    survey_cores();
  }

  ~JoinedWorld() override {
    if (was_running_ != 0) return;
    if (std::uncaught_exceptions() == 0) {
      MPI_Finalize();
    } else if (size_ > 1) {
      // srun would let the other ranks wait for this one until the job's time is up.
      std::atexit([] { MPI_Abort(MPI_COMM_WORLD, 1); });
    }
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  double seconds() const override { return seconds_; }

  void sum(TensorData& values) override {
    in_pieces(values.mutable_bytes(), [&](std::span<std::byte> piece) {
      MPI_Allreduce(MPI_IN_PLACE, piece.data(), count_of(piece, values), type_of(values), MPI_SUM, MPI_COMM_WORLD);
    });
  }

  void start_sum(TensorData& values) override {
    in_pieces(values.mutable_bytes(), [&](std::span<std::byte> piece) {
      MPI_Iallreduce(MPI_IN_PLACE, piece.data(), count_of(piece, values), type_of(values), MPI_SUM, MPI_COMM_WORLD,
                     &requests_.emplace_back());
    });
  }

  // MPI has no thread of its own, and works on a request only within its calls.
  void advance_sums() override {
    const double start = MPI_Wtime();
    int are_done = 0;
    if (!requests_.empty())
      MPI_Testall(static_cast<int>(requests_.size()), requests_.data(), &are_done, MPI_STATUSES_IGNORE);
    if (are_done != 0) requests_.clear();
    seconds_ += MPI_Wtime() - start;
  }

  void finish_sums() override {
    const double start = MPI_Wtime();
    MPI_Waitall(static_cast<int>(requests_.size()), requests_.data(), MPI_STATUSES_IGNORE);
    requests_.clear();
    seconds_ += MPI_Wtime() - start;
  }

  void broadcast(std::span<std::byte> bytes) override {
    in_pieces(bytes, [](std::span<std::byte> piece) {
      MPI_Bcast(piece.data(), static_cast<int>(piece.size()), MPI_BYTE, 0, MPI_COMM_WORLD);
    });
  }

 private:
  template <class Send>
  void in_pieces(std::span<std::byte> bytes, const Send& send) {
    const double start = MPI_Wtime();
    for (std::size_t done = 0; done < bytes.size(); done += most_per_call)
      send(bytes.subspan(done, std::min(bytes.size() - done, most_per_call)));
    seconds_ += MPI_Wtime() - start;
  }

  void survey_cores() {
    MPI_Comm machine = MPI_COMM_NULL;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    MPI_Comm_size(machine, &local_size);
    MPI_Comm_rank(machine, &local_rank);
    const std::vector<int> own = allowed_processors();
    std::vector<int> users(most_processors);
    for (const int core : own) users[static_cast<std::size_t>(core) % users.size()] = 1;
    MPI_Allreduce(MPI_IN_PLACE, users.data(), most_processors, MPI_INT, MPI_SUM, machine);
    MPI_Comm_free(&machine);
    double share = 0;
    for (const int core : own) share += 1.0 / users[static_cast<std::size_t>(core) % users.size()];
    fair_threads = std::clamp(static_cast<int>(share + 1e-6), 1, available_cores());
  }

  int was_running_ = 0;
  int rank_ = 0;
  int size_ = 1;
  double seconds_ = 0;
  std::vector<MPI_Request> requests_;
};

}  // namespace
}  // namespace kiln::detail

kiln::detail::MpiWorld* kiln_join_mpi() { return new kiln::detail::JoinedWorld; }
