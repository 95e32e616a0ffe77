#pragma once

#include <mutex>
#include <variant>

#include "kiln/optim/methods.hpp"
#include "network.hpp"

/// What the functions of kiln.h share.
namespace kiln::detail::c {

/// A forward pass in training mode, with the leaves that stood for the parameters.
struct TrainingPass {
  std::vector<Array> outputs;
  std::vector<Primitive<Dynamic>> leaves;
  /// Gives the buffers the values that the pass left, so that a batch without a step leaves no trace in them.
  std::function<void()> update_buffers;
};

}  // namespace kiln::detail::c

/// Between calls it is in evaluation mode and tracks no parameter, so that `kiln_run` has plans, and threads can share
/// it.
struct kiln_model {
  using Dynamic = kiln::detail::c::Dynamic;
  using Optimizer = std::variant<kiln::optim::SGD<Dynamic>, kiln::optim::Adam<Dynamic>, kiln::optim::AdamW<Dynamic>>;

  explicit kiln_model(std::unique_ptr<kiln::detail::c::Network> opened);

  void stop_tracking();

  std::unique_ptr<kiln::detail::c::Network> network;
  /// Held while a network that `has_state` runs.
  mutable std::mutex state_mutex;
  /// The parameters that are not frozen.
  kiln::detail::NamedLeaves<Dynamic> trained;
  std::optional<Optimizer> optimizer;
  /// What `kiln_forward` leaves for `kiln_step`.
  std::optional<kiln::detail::c::TrainingPass> pass;
};

namespace kiln::detail::c {

/// When it ends, the buffers are as they were when it began, unless they are kept.
class BufferGuard {
 public:
  explicit BufferGuard(Network& network) : restore_(network.buffer_restorer()) {}
  ~BufferGuard() {
    if (restore_) restore_();
  }
  BufferGuard(const BufferGuard&) = delete;
  BufferGuard& operator=(const BufferGuard&) = delete;

  void keep() { restore_ = nullptr; }

 private:
  std::function<void()> restore_;
};

void set_last_error(const char* function, const char* cause) noexcept;

/// Runs the `work` of a function, so that no exception leaves it.
template <class Work>
int guarded(const char* function, const Work& work) noexcept {
  try {
    work();
    return KILN_OK;
  } catch (const std::exception& error) {
    set_last_error(function, error.what());
  } catch (...) {
    set_last_error(function, "an unknown exception");
  }
  return KILN_ERROR;
}

/// The same for work with tensors.
template <class Work>
int on_cpu(const char* function, const Work& work) noexcept {
  return guarded(function, [&] {
    const BackendScope scope(BackendChoice::of<Cpu>());
    work();
  });
}

/// What `pointer` points to. `name` is that of its parameter.
template <class T>
T& given(T* pointer, std::string_view name) {
  require(pointer != nullptr, "{} is null", name);
  return *pointer;
}

/// The inputs that are not left out, by their names, with `tensor_of` for each place.
Values inputs_at(const Network& network, const Places& places, Array (Place::*tensor_of)() const);
/// The outputs in their order.
std::vector<Array> in_order(const Network& network, Values outputs);
/// The sum of each output times its gradient, whose own gradients are those that the caller means.
Tensor<Dynamic, 0> weighted_sum(const std::vector<Array>& outputs, const Places& gradients);

}  // namespace kiln::detail::c
