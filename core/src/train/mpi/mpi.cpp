#include "kiln/train/mpi.hpp"

#include <mpi.h>
#include <sched.h>

#include <algorithm>
#include <cstdlib>
#include <exception>
#include <thread>

#include "kiln/base/machine.hpp"

namespace kiln::train {
namespace {

constexpr std::size_t most_per_call = 1 << 30;

bool is_under_launcher() {
  return std::ranges::any_of(std::array{"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "PMIX_RANK"},
                             [](const char* name) { return std::getenv(name) != nullptr; });
}

}  // namespace

MpiJob::MpiJob() : fair_threads_(available_cores()) {
  int is_running = 0;
  MPI_Initialized(&is_running);
  if (is_running == 0) {
    if (!is_under_launcher()) return;
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
    has_started_mpi_ = true;
  }
  MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
  MPI_Comm_size(MPI_COMM_WORLD, &size_);
  survey_cores();
}

MpiJob::~MpiJob() {
  if (has_started_mpi_ && std::uncaught_exceptions() == 0) MPI_Finalize();
}

void MpiJob::survey_cores() {
  MPI_Comm machine = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
  MPI_Comm_size(machine, &local_size_);
  MPI_Comm_rank(machine, &local_rank_);
  cpu_set_t own{};
  sched_getaffinity(0, sizeof own, &own);
  std::vector<int> users(CPU_SETSIZE);
  for (std::size_t core = 0; core < users.size(); ++core) users[core] = CPU_ISSET(core, &own) ? 1 : 0;
  MPI_Allreduce(MPI_IN_PLACE, users.data(), CPU_SETSIZE, MPI_INT, MPI_SUM, machine);
  MPI_Comm_free(&machine);
  double share = 0;
  for (std::size_t core = 0; core < users.size(); ++core) share += CPU_ISSET(core, &own) ? 1.0 / users[core] : 0;
  fair_threads_ = std::max(1, static_cast<int>(share + 1e-6));
}

std::optional<std::string> MpiJob::core_warning(int threads) const {
  if (size_ == 1) return std::nullopt;
  const auto cores = static_cast<int>(std::thread::hardware_concurrency());
  if (threads > fair_threads_ || local_size_ > cores) {
    return detail::text(
        "{} processes with {} threads each crowd the cores that they are bound to, of this machine's {}", local_size_,
        threads, cores);
  }
  if (threads * local_size_ + local_size_ > cores) return std::nullopt;
  return detail::text(
      "{} processes with {} threads each leave some of this machine's {} cores idle; try mpirun --bind-to none",
      local_size_, threads, cores);
}

void MpiJob::sum(TensorData& values) {
  detail::require(values.dtype() == DType::f32 || values.dtype() == DType::f64, "MPI: cannot sum {}", values.meta());
  if (size_ == 1) return;
  const double start = MPI_Wtime();
  for (std::span rest = values.mutable_bytes(); !rest.empty();
       rest = rest.subspan(std::min(rest.size(), most_per_call))) {
    const auto count = static_cast<int>(std::min(rest.size(), most_per_call) / size_of(values.dtype()));
    MPI_Allreduce(MPI_IN_PLACE, rest.data(), count, values.dtype() == DType::f32 ? MPI_FLOAT : MPI_DOUBLE, MPI_SUM,
                  MPI_COMM_WORLD);
  }
  seconds_ += MPI_Wtime() - start;
}

void MpiJob::broadcast(std::span<std::byte> bytes) {
  if (size_ == 1) return;
  const double start = MPI_Wtime();
  for (; !bytes.empty(); bytes = bytes.subspan(std::min(bytes.size(), most_per_call))) {
    MPI_Bcast(bytes.data(), static_cast<int>(std::min(bytes.size(), most_per_call)), MPI_BYTE, 0, MPI_COMM_WORLD);
  }
  seconds_ += MPI_Wtime() - start;
}

}  // namespace kiln::train
