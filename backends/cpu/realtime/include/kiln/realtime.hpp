#pragma once

#include <ranges>

#include "kiln/cpu.hpp"
#include "kiln/graph/compile.hpp"

/// Models in audio and control loops. Link `kiln::realtime`.
namespace kiln {

/// A model's plan for fixed sizes, with all its memory. `run` does not allocate, takes no lock, makes no system call
/// and stays on the calling thread. One thread may use a plan at a time.
class RealtimePlan {
 public:
  /// The caller's memory for one tensor, in row-major order. `Void` is `const void` for an input.
  template <class Void>
  struct Buffer {
    /// From a `std::vector`, a `std::array`, a `std::span` or the like.
    template <std::ranges::contiguous_range Range>
      requires Element<std::ranges::range_value_t<Range>>
    Buffer(Range&& range)
        : data(std::ranges::data(range)),
          count(std::ranges::ssize(range)),
          dtype(dtype_of<std::ranges::range_value_t<Range>>) {}
    /// From its fields.
    Buffer(Void* first, std::int64_t elements, DType type) : data(first), count(elements), dtype(type) {}

    Void* data;          ///< The first element.
    std::int64_t count;  ///< The number of elements.
    DType dtype;         ///< Their type.
  };
  using Input = Buffer<const void>;  ///< What `run` reads.
  using Output = Buffer<void>;       ///< What `run` writes.

  /// Use `prepare_realtime`.
  explicit RealtimePlan(const detail::Plans::Tracer& tracer);
  RealtimePlan(RealtimePlan&& other) noexcept;
  RealtimePlan& operator=(RealtimePlan&& other) noexcept;
  ~RealtimePlan();

  /// The shape and dtype of each input.
  const std::vector<TensorMeta>& inputs() const { return inputs_; }
  /// The shape and dtype of each output.
  const std::vector<TensorMeta>& outputs() const { return outputs_; }

  /// All inputs are read before any output is written, so a state may be both: `run({x, h}, {y, h})`. Throws if a
  /// buffer has the wrong size or type, or an index is out of range; the outputs are then unchanged. Only that
  /// allocates.
  void run(std::span<const Input> inputs, std::span<const Output> outputs);
  /// The same for lists in braces.
  void run(std::initializer_list<Input> inputs, std::initializer_list<Output> outputs) {
    run(std::span(inputs), std::span(outputs));
  }

 private:
  struct State;

  std::vector<TensorMeta> inputs_;
  std::vector<TensorMeta> outputs_;
  std::unique_ptr<State> state_;
};

/// Prepares `function(model, inputs...)` for inputs with the shapes and dtypes of the `examples`. The function must
/// accept any backend, and returns a tensor or a tuple of them. As with `compile`, the model is in evaluation mode and
/// keeps the weights that it has now. If it is on `Autodiff<Cpu>`, the function may take gradients.
///
/// Throws if the model reads a tensor's values or draws random numbers.
template <nn::Model M, class Function, AnyTensor... Example>
  requires(!AnyTensor<Function>)
RealtimePlan prepare_realtime(const M& model, const Function& function, const Example&... examples) {
  static_assert(std::same_as<typename detail::CapturedTwin<nn::BackendOf<M>>::Original, Cpu>,
                "a real-time plan needs a model on Cpu; move it there with to_backend");
  return RealtimePlan([&] { return detail::trace_of_call(Device::cpu(), model, function, examples...); });
}

/// The same for `model.forward(inputs...)`.
template <nn::Model M, AnyTensor... Example>
RealtimePlan prepare_realtime(const M& model, const Example&... examples) {
  return prepare_realtime(model, detail::CallForward(), examples...);
}

}  // namespace kiln
