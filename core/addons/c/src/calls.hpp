#pragma once

#include <variant>

#include "kiln/optim/methods.hpp"
#include "network.hpp"

/// What the functions of kiln.h share.
namespace kiln::detail::c {

/// A forward pass in training mode, with the leaves that stood for the parameters.
struct TrainingPass {
  std::vector<Array> outputs;
  std::vector<Primitive<Dynamic>> leaves;
  std::function<void()> restore_buffers;
};

}  // namespace kiln::detail::c

/// Between calls it is in evaluation mode and tracks no parameter, so that `kiln_run` changes nothing and has plans.
struct kiln_model {
  using Dynamic = kiln::detail::c::Dynamic;
  using Optimizer = std::variant<kiln::optim::SGD<Dynamic>, kiln::optim::Adam<Dynamic>, kiln::optim::AdamW<Dynamic>>;

  explicit kiln_model(std::unique_ptr<kiln::detail::c::Network> opened);

  std::unique_ptr<kiln::detail::c::Network> network;
  /// The parameters that are not frozen.
  kiln::detail::NamedLeaves<Dynamic> trained;
  std::optional<Optimizer> optimizer;
  /// That of `kiln_forward`.
  std::optional<kiln::detail::c::TrainingPass> pass;
};

namespace kiln::detail::c {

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
