#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <thread>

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

/// The module lies beside this library. It is never closed, since MPI cannot be unloaded.
detail::MpiWorld* join_mpi() {
  Dl_info own{};
  dladdr(reinterpret_cast<void*>(&join_mpi), &own);
  const auto path = std::filesystem::path(own.dli_fname).replace_filename(KILN_MPI_MODULE);
  void* module = dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL);
  void* entry = module != nullptr ? dlsym(module, "kiln_join_mpi") : nullptr;
  if (entry == nullptr) detail::fail("MPI cannot be loaded: {}", dlerror());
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
