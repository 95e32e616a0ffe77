#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <thread>

#include "kiln/base/module_file.hpp"
#include "kiln/train/mpi.hpp"
#include "world.hpp"

namespace kiln::train {
namespace {

bool is_under_launcher() {
  return std::ranges::any_of(std::array{"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "PMIX_RANK"},
                             [](const char* name) { return std::getenv(name) != nullptr; });
}

bool has_program_started_mpi() {
  const auto ask = reinterpret_cast<int (*)(int*)>(dlsym(RTLD_DEFAULT, "MPI_Initialized"));
  int is_running = 0;
  if (ask != nullptr) ask(&is_running);
  return is_running != 0;
}

TensorData& summable(TensorData& values) {
  detail::require(values.dtype() == DType::f32 || values.dtype() == DType::f64, "MPI: cannot sum {}", values.meta());
  return values;
}

detail::MpiWorld* join_mpi() {
  // MPI's own plug-ins look for its symbols.
  void* entry = detail::module_symbol(KILN_MPI_MODULE, "kiln_join_mpi", "MPI", /*is_global=*/true);
  return reinterpret_cast<decltype(&kiln_join_mpi)>(entry)();
}

}  // namespace

MpiJob::MpiJob() : world_(is_under_launcher() || has_program_started_mpi() ? join_mpi() : new detail::MpiWorld) {
  detail::require_all_joined(size(), "srun needs --mpi=pmix for that, and mpirun works within a Slurm job too");
}
MpiJob::~MpiJob() = default;

int MpiJob::rank() const { return world_->rank(); }
int MpiJob::size() const { return world_->size(); }
double MpiJob::seconds() const { return world_->seconds(); }
int MpiJob::local_rank() const { return world_->local_rank; }
int MpiJob::fair_threads() const { return world_->fair_threads; }

void MpiJob::sum(TensorData& values) { world_->sum(summable(values)); }
void MpiJob::start_sum(TensorData& values) { world_->start_sum(summable(values)); }
void MpiJob::advance_sums() { world_->advance_sums(); }
void MpiJob::finish_sums() { world_->finish_sums(); }
void MpiJob::broadcast(std::span<std::byte> bytes) { world_->broadcast(bytes); }

std::optional<std::string> MpiJob::core_warning(int threads) const {
  if (size() == 1) return std::nullopt;
  const auto cores = static_cast<int>(std::thread::hardware_concurrency());
  const int processes = world_->local_size;
  if (threads > fair_threads() || processes > cores) {
    return detail::text(
        "{} processes with {} threads each crowd the cores that they are bound to, of this machine's {}", processes,
        threads, cores);
  }
  if (threads * processes + processes > cores) return std::nullopt;
  return detail::text(
      "{} processes with {} threads each leave some of this machine's {} cores idle; try mpirun --bind-to none",
      processes, threads, cores);
}

}  // namespace kiln::train
