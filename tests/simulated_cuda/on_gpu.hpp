#pragma once

#include "kiln/any_backend.hpp"
#include "kiln/autocast.hpp"
#include "simulated_cuda.hpp"
#include "support.hpp"

namespace kiln::test {

using simulated_cuda::Counts;
using simulated_cuda::take_counts;
using Dynamic = Autodiff<AnyBackend>;

/// While it lives, `Dynamic` runs on this device of LibTorch, with its products in this dtype.
class RunningOn {
 public:
  explicit RunningOn(Device device, DType products = DType::f32) {
    set_default_device(device);
    Autocast<Base>::set_dtype(products);
    take_counts();
  }
  RunningOn(const RunningOn&) = delete;
  RunningOn& operator=(const RunningOn&) = delete;
  ~RunningOn() { set_default_device(Device::cpu()); }

 private:
  BackendScope scope_{BackendChoice::of<Autocast<Base>>()};
};

}  // namespace kiln::test
