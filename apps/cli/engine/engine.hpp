#pragma once

#include "kiln/any_backend.hpp"

namespace kiln::cli {

struct GpuFlags {
  bool cudnn_benchmark = false;
  bool deterministic = false;
  std::optional<bool> tf32;
};

/// What the program needs of a backend. engine.cpp is compiled once for each, and no other file names one.
struct Engine {
  /// Makes `device` the default, and gives the backend that multiplies in `products`. Throws if it cannot run there.
  BackendChoice (*start)(Device device, int threads, DType products, const GpuFlags& gpu);
  int (*gpu_count)();
};

extern "C" const Engine* kiln_cpu_engine();
extern "C" const Engine* kiln_libtorch_engine();

}  // namespace kiln::cli
