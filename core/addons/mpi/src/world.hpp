#pragma once

#include "kiln/base/machine.hpp"
#include "kiln/train/communicator.hpp"

// Merely loading Open MPI can take 0.4 s, so what calls it is a module that `MpiJob` opens when it is needed.
namespace kiln::detail {

/// By itself, a job of one.
struct MpiWorld : train::Communicator {
  int local_rank = 0;
  int local_size = 1;
  int fair_threads = available_cores();
};

}  // namespace kiln::detail

/// The module's entry. It starts MPI unless that is running, and the caller owns the result.
extern "C" kiln::detail::MpiWorld* kiln_join_mpi();
