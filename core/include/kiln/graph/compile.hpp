#pragma once

#include "kiln/graph/capture.hpp"
#include "kiln/graph/plans.hpp"
#include "kiln/nn/module.hpp"

namespace kiln {

namespace detail {

/// Records a call on `Capture`, and adds it to a trace.
class CapturedCall {
 public:
  explicit CapturedCall(Trace& trace) : trace_(trace) {}

  graph::Capture::Primitive input(Trace::Id id);
  graph::Capture::Primitive weight(AnyHandle value);
  Trace::Id finish(const graph::Capture::Primitive& output);

 private:
  Trace& trace_;
  graph::Recorder recorder_;
  /// The term of each of the recorder's inputs, which are named by their place here.
  std::vector<Trace::Id> terms_;
};

/// Carries a model to `Capture` in evaluation mode, with its tensors as the weights of a trace.
struct WeightCarrier : Carrier<graph::Capture, Carrying::copy> {
  CapturedCall* call = nullptr;

  template <class B, std::size_t Rank, class Kind>
  Tensor<graph::Capture, Rank, Kind> operator()(const Tensor<B, Rank, Kind>& x) const {
    return Tensor<graph::Capture, Rank, Kind>(call->weight(AnyBackend::wrap<B>(x.primitive())));
  }
};

struct CallForward {
  auto operator()(const auto& model, const auto&... inputs) const { return model.forward(inputs...); }
};

}  // namespace detail

/// What `compile` returns. Copies share their plans, and any number of threads may call it at once.
template <nn::Model M, class Function = detail::CallForward>
class Compiled {
  using B = nn::BackendOf<M>;

 public:
  /// Use `compile`.
  Compiled(M model, Function function) : model_(std::move(model)), function_(std::move(function)) {
    nn::set_training(model_, false);
    nn::walk(model_, [&](const std::string&, const nn::Stored auto& field) {
      is_on_one_device_ = is_on_one_device_ && field.get().device() == device_;
    });
  }

  /// The model's output, up to rounding. The first call with new shapes or dtypes also makes a plan for them.
  template <AnyTensor... Input>
  auto forward(const Input&... inputs) const {
    using Output = decltype(function_(model_, inputs...));
    static_assert(AnyTensor<Output>, "compile takes a function that returns one tensor");
    const auto tracer = [&](detail::Trace& trace, const std::vector<detail::Trace::Id>& ids) {
      detail::CapturedCall call(trace);
      const auto twin = detail::convert<nn::OnBackend<M, graph::Capture>>(model_, detail::WeightCarrier{{}, &call});
      auto id = ids.begin();
      const std::tuple captured{symbolic_like(inputs, call.input(*id++))...};
      return std::vector{
          call.finish(std::apply([&](const auto&... x) { return function_(twin, x...); }, captured).primitive())};
    };
    if (is_on_one_device_ && ((inputs.device() == device_) && ...)) {
      const BackendScope scope(BackendChoice::of<B>());
      if (auto outputs = plans_.run({AnyBackend::wrap<B>(inputs.primitive())...}, tracer))
        return Output(AnyBackend::unwrap<B>(std::move(outputs->front())));
    }
    return function_(model_, inputs...);
  }

 private:
  template <std::size_t Rank, class Kind>
  static auto symbolic_like(const Tensor<B, Rank, Kind>&, const graph::Capture::Primitive& x) {
    return Tensor<graph::Capture, Rank, Kind>(x);
  }

  Device first_device() const {
    std::optional<Device> found;
    nn::walk(model_,
             [&](const std::string&, const nn::Stored auto& field) { found = found.value_or(field.get().device()); });
    return found.value_or(default_device());
  }

  M model_;
  Function function_;
  Device device_ = first_device();
  bool is_on_one_device_ = true;
  detail::Plans plans_{device_};
};

/// The model for inference, in evaluation mode and with the weights that it has now. For each shape of input, its ops
/// are traced once, simplified, and then replayed. `function(model, inputs...)`, if given, takes the place of
/// `model.forward(inputs...)`; it must accept any backend. A model that reads a tensor's values or draws random numbers
/// runs as it is.
template <nn::Model M, class Function = detail::CallForward>
auto compile(const M& model, Function function = {}) {
  if constexpr (AutodiffBackend<nn::BackendOf<M>>)
    return compile(inner(model), std::move(function));
  else
    return Compiled<M, Function>(nn::clone(model), std::move(function));
}

}  // namespace kiln
