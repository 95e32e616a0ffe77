#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <functional>

#include "simulated_cuda.hpp"

namespace simulated_cuda {

/// Changes the counts under their lock.
void count(const std::function<void(Counts&)>& change);

/// What ATen asks of CUDA's runtime: the current device, pinned memory and generators.
void install_runtime();
c10::DeviceIndex current_device();

/// Gives the CPU the operators that only CUDA has, such as cuDNN's, and chooses among them as CUDA does.
void install_fused_kernels(torch::Library& cpu, torch::Library& cuda);

/// The arguments of a call, by the names in its schema.
class Arguments {
 public:
  Arguments(const c10::OperatorHandle& op, const torch::jit::Stack& stack)
      : schema_(op.schema()), values_(stack.end() - std::ssize(schema_.arguments()), stack.end()) {}

  bool has(const std::string& name) const { return schema_.argumentIndexWithName(name).has_value(); }
  const c10::IValue& operator[](const std::string& name) const {
    return values_.at(schema_.argumentIndexWithName(name).value());
  }
  /// Undefined for an argument that is None.
  at::Tensor tensor(const std::string& name) const {
    return (*this)[name].isTensor() ? (*this)[name].toTensor() : at::Tensor();
  }

 private:
  const c10::FunctionSchema& schema_;
  std::vector<c10::IValue> values_;
};

}  // namespace simulated_cuda
