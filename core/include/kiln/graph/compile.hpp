#pragma once

#include "kiln/graph/plans.hpp"
#include "kiln/nn/module.hpp"

namespace kiln {

namespace detail {

/// `Capture` for fixed sizes, which are then plain numbers as on any other backend.
struct FixedCapture : graph::Capture {
  using Size = std::int64_t;
};

/// `B` with `FixedCapture` under its `Autodiff`s.
template <class B>
struct CapturedTwin {
  using Type = FixedCapture;
  using Original = B;

  static Primitive<Type> lifted(graph::Capture::Primitive x) { return x; }
  static Primitive<B> unlifted(Primitive<B> x) { return x; }
};
template <class B>
struct CapturedTwin<Autodiff<B>> {
  using Type = Autodiff<typename CapturedTwin<B>::Type>;
  using Original = typename CapturedTwin<B>::Original;

  static Primitive<Type> lifted(graph::Capture::Primitive x) { return Type::from_inner(CapturedTwin<B>::lifted(x)); }
  static Primitive<Original> unlifted(const Primitive<Autodiff<B>>& x) { return CapturedTwin<B>::unlifted(x.inner); }
};

/// Carries a model on `B` to its twin in evaluation mode, with its tensors as the weights of a trace.
template <class B>
struct WeightCarrier : Carrier<typename CapturedTwin<B>::Type, Carrying::copy> {
  using Twin = CapturedTwin<B>;
  CapturedCall* call = nullptr;

  template <std::size_t Rank, class Kind>
  auto operator()(const Tensor<B, Rank, Kind>& x) const {
    const AnyHandle weight = AnyBackend::wrap<typename Twin::Original>(Twin::unlifted(x.primitive()));
    return Tensor<typename Twin::Type, Rank, Kind>(Twin::lifted(call->weight(weight)));
  }
};

template <class B, std::size_t Rank, class Kind>
graph::Capture::Primitive captured_primitive(const Tensor<B, Rank, Kind>& x) {
  if constexpr (AutodiffBackend<B>)
    return captured_primitive(x.inner());
  else
    return x.primitive();
}

/// Traces `function(model, inputs...)`, which returns a tensor or a tuple of them.
template <nn::Model M, class Function, class... Input>
Trace trace_of_call(Device device, const M& model, const Function& function, const Input&... inputs) {
  using B = nn::BackendOf<M>;
  using Twin = CapturedTwin<B>;
  CapturedCall call(device);
  const auto captured = [&]<class On, std::size_t Rank, class Kind>(const Tensor<On, Rank, Kind>& x) {
    return Tensor<typename Twin::Type, Rank, Kind>(Twin::lifted(call.input(x.meta())));
  };
  const std::tuple given{captured(inputs)...};
  const auto twin = convert<nn::OnBackend<M, typename Twin::Type>>(model, WeightCarrier<B>{{}, &call});
  const auto result = std::apply([&](const auto&... x) { return function(twin, x...); }, given);
  if constexpr (AnyTensor<std::remove_const_t<decltype(result)>>)
    return call.finish({captured_primitive(result)});
  else
    return std::apply([&](const auto&... y) { return call.finish({captured_primitive(y)...}); }, result);
}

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
    if (!suits_a_plan(inputs...)) return function_(model_, inputs...);
    const BackendScope scope(BackendChoice::of<B>());
    detail::AnyHandles outputs = plans_.run({AnyBackend::wrap<B>(inputs.primitive())...}, tracer_for(inputs...), [&] {
      return detail::AnyHandles{AnyBackend::wrap<B>(function_(model_, inputs...).primitive())};
    });
    return Output(AnyBackend::unwrap<B>(std::move(outputs.front())));
  }

  /// The ops that `forward` runs for inputs like these; `graph::graph_table` prints them. Its first inputs are these,
  /// and the rest are weights and constants. If the model has no plan, this throws an error that says why.
  template <AnyTensor... Input>
  graph::Graph plan(const Input&... inputs) const {
    detail::require(suits_a_plan(inputs...), "the model has no plan, since its tensors are on several devices");
    const BackendScope scope(BackendChoice::of<B>());
    return plans_.describe(tracer_for(inputs...));
  }

 private:
  bool suits_a_plan(const auto&... inputs) const { return is_on_one_device_ && ((inputs.device() == device_) && ...); }

  auto tracer_for(const auto&... inputs) const {
    return [&] { return detail::trace_of_call(device_, model_, function_, inputs...); };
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
  detail::Plans plans_;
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
