#pragma once

#include <map>
#include <string>

/// Gives a LibTorch without CUDA two devices under CUDA's own dispatch key, so that ATen and Kiln take their paths for
/// a GPU. Link it, or load it with LD_PRELOAD. Its tensors lie in the host's memory, and the CPU's kernels compute
/// them. As on a GPU, operands on different devices are an error. It shows nothing of a real card's rounding or speed.
namespace simulated_cuda {

inline constexpr int device_count = 2;

struct Counts {
  /// The calls that would launch a kernel, by ATen's name for the operator, such as "mm".
  std::map<std::string, int> kernels = {};
  /// Those among them that only change a dtype of floats.
  int casts = 0;
  /// Copies from the host.
  int uploads = 0;
  /// The times that the host would wait for the GPU.
  int waits = 0;

  int of(const std::string& name) const { return kernels.contains(name) ? kernels.at(name) : 0; }
  int launches() const {
    int total = 0;
    for (const auto& [name, count] : kernels) total += count;
    return total;
  }
};

/// What all threads have done since the last call.
Counts take_counts();

}  // namespace simulated_cuda
