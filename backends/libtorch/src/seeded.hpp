#pragma once

#include <ATen/Context.h>

#include <mutex>

namespace kiln::detail::libtorch {

/// While this lives, ATen's operators on `device` draw from `seed`. LibTorch's generator is then left as it was.
class SeededDraws {
 public:
  SeededDraws(at::Device device, std::uint64_t seed)
      : generator_(at::globalContext().defaultGenerator(device)), state_(generator_.get_state()) {
    generator_.set_current_seed(seed);
  }
  SeededDraws(const SeededDraws&) = delete;
  SeededDraws& operator=(const SeededDraws&) = delete;
  ~SeededDraws() { generator_.set_state(state_); }

 private:
  static inline std::mutex one_at_a_time_;

  std::scoped_lock<std::mutex> lock_{one_at_a_time_};
  at::Generator generator_;
  at::Tensor state_;
};

}  // namespace kiln::detail::libtorch
