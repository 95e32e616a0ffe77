#include <cstdlib>

#include "chain.hpp"
#include "conv/methods.hpp"

namespace kiln {
namespace detail::cpu {
namespace {

enum class Method : std::uint8_t { automatic, direct, winograd, narrow, depthwise };
constexpr auto names_of(Method) { return names("auto", "direct", "winograd"); }

/// For measuring and testing, `KILN_CPU_CONV` names a method to use wherever it applies.
Method forced_method() {
  static const Method forced = [] {
    const char* name = std::getenv("KILN_CPU_CONV");
    return name == nullptr ? Method::automatic : in_context("KILN_CPU_CONV", [&] { return parse_enum<Method>(name); });
  }();
  return forced;
}

/// Rounding a few channels at a time would cost more than bf16 saves.
ConvProblem problem_of(const ConvGeometry& conv) {
  const Index line = conv.in_channels / conv.groups * (conv.groups == 1 ? conv.window.back().kernel : 1);
  const bool gains = fills_a_vector(line) && fills_a_vector(conv.out_channels / conv.groups);
  return {conv, gains ? requested_arithmetic() : Arithmetic::f32};
}

Method choose_method(const ConvProblem& conv, DType dtype) {
  const Method forced = forced_method();
  if (dtype == DType::f64 || forced == Method::direct) return Method::direct;
  if (winograd::applies(conv) && (forced == Method::winograd || (forced == Method::automatic && winograd::pays(conv))))
    return Method::winograd;
  if (depthwise::applies(conv)) return Method::depthwise;
  return narrow::pays(conv) ? Method::narrow : Method::direct;
}

struct MethodKernels {
  decltype(&direct::forward) forward;
  decltype(&direct::input_gradient) input_gradient;
  decltype(&direct::weight_gradient) weight_gradient;
};

MethodKernels kernels_for(const ConvProblem& conv, DType dtype) {
  switch (choose_method(conv, dtype)) {
    case Method::winograd: return {winograd::forward, winograd::input_gradient, winograd::weight_gradient};
    case Method::depthwise: return {depthwise::forward, depthwise::input_gradient, depthwise::weight_gradient};
    case Method::narrow: return {direct::forward, narrow::input_gradient, direct::weight_gradient};
    default: return {direct::forward, direct::input_gradient, direct::weight_gradient};
  }
}

/// A view of `x` with three spatial axes, by inserting axes of size 1 after the channels.
Array with_three_axes(const Array& x) {
  const Dims ones = Dims::filled(5 - x.rank(), 1);
  const Dims spatial(std::span(x.strides.begin() + 2, x.strides.end()));
  return x.view(x.shape().before(2) + ones + x.shape().from(2),
                Dims{x.strides[0], x.strides[1]} + Dims::filled(ones.size(), spatial[0] * x.shape()[2]) + spatial);
}

ConvProblem with_three_axes(ConvProblem conv) {
  conv.window = conv.window.lifted_to(3);
  return conv;
}

Array activation(Handle x) { return with_three_axes(channels_last(widened(take(std::move(x))))); }
Array any_layout(Handle x) { return with_three_axes(widened(take(std::move(x)))); }
Array new_activation(const Shape& shape, DType dtype) {
  return Array::allocate({shape, dtype}, channels_last_strides(shape));
}

/// A deferred conv, so that the norm, residual add and activation after it can be fused into it.
struct ConvRecipe final : EpilogueHost {
  ConvRecipe(const ConvProblem& geometry, Handle input, Handle filters, std::vector<float> shifts)
      : conv(geometry),
        x(activation(std::move(input))),
        weight(any_layout(std::move(filters))),
        bias(std::move(shifts)) {}

  Array make_with(const TensorMeta&, const Epilogue& epilogue) const override {
    Array y = new_activation(conv.output(), x.dtype());
    const ConvProblem lifted = with_three_axes(conv);
    const auto forward = kernels_for(lifted, y.dtype()).forward;
    if (conv.batch > 0) forward(lifted, x, weight, with_bias(epilogue, bias), with_three_axes(y));
    return y;
  }

  Index kept_bytes() const override { return x.storage->bytes + weight.storage->bytes; }

  bool is_pointwise() const {
    return conv.groups == 1 && std::ranges::all_of(conv.window, [](const WindowAxis& axis) {
             return axis.kernel == 1 && axis.stride == 1 && axis.before == 0 && axis.after == 0;
           });
  }

  ConvProblem conv;
  Array x;
  Array weight;
  std::vector<float> bias;
};

/// A depthwise conv on the result of a 1x1 conv, which in MobileNets is the largest array, and here is never written.
struct ExpandedDepthwiseRecipe final : EpilogueHost {
  /// Null unless `x` is such a result that nothing else needs, and is too large for the cache.
  static std::shared_ptr<ExpandedDepthwiseRecipe> of(const ConvProblem& conv, const Handle& x, const Handle& weight,
                                                     const std::vector<float>& bias) {
    constexpr Index fewest_elements = 1 << 17;
    if (conv.window.rank != 2 || conv.input().numel() < fewest_elements ||
        conv.window[0].reach() > conv.window[0].input ||
        choose_method(with_three_axes(conv), DType::f32) != Method::depthwise)
      return nullptr;
    const auto [host, epilogue] = host_of(x);
    const auto expansion = std::dynamic_pointer_cast<const ConvRecipe>(host);
    if (expansion == nullptr || !expansion->is_pointwise()) return nullptr;
    auto recipe = std::make_shared<ExpandedDepthwiseRecipe>();
    recipe->expansion = expansion;
    recipe->between = with_bias(epilogue, expansion->bias);
    recipe->conv = conv;
    recipe->weight = any_layout(weight);
    recipe->bias = bias;
    return recipe;
  }

  Array make_with(const TensorMeta&, const Epilogue& epilogue) const override {
    Array y = new_activation(conv.output(), DType::f32);
    depthwise::forward_from_lines(with_three_axes(conv),
                                  direct::pointwise_lines(expansion->x, expansion->weight, between), weight,
                                  with_bias(epilogue, bias), with_three_axes(y));
    return y;
  }

  Index kept_bytes() const override { return expansion->kept_bytes(); }

  std::shared_ptr<const ConvRecipe> expansion;
  Epilogue between;
  ConvProblem conv;
  Array weight;
  std::vector<float> bias;
};

Handle forward(const ConvProblem& conv, Handle x, Handle weight, std::optional<Handle> bias) {
  const TensorMeta result = Cpu::meta(x).with(conv.output());
  if (can_fuse(result)) {
    std::vector<float> shifts = bias ? coefficients_of(*bias) : std::vector<float>();
    if (auto fused = ExpandedDepthwiseRecipe::of(conv, x, weight, shifts)) return defer(result, std::move(fused));
    return defer(result, std::make_shared<ConvRecipe>(conv, std::move(x), std::move(weight), std::move(shifts)));
  }
  Value<Cpu> y = wrap(ConvRecipe(conv, std::move(x), std::move(weight), {}).make(result));
  if (bias) y = std::move(y) + Value<Cpu>(*bias).widened().per_channel(result.shape.rank());
  return y.cast(result.dtype);
}

Handle input_gradient(const ConvProblem& given, Handle weight, Handle grad) {
  const DType dtype = Cpu::meta(grad).dtype;
  const ConvProblem conv = with_three_axes(given);
  const Array dy = activation(std::move(grad));
  Array dx = new_activation(given.input(), dy.dtype());
  const auto backward = kernels_for(conv, dx.dtype()).input_gradient;
  if (conv.batch > 0) backward(conv, any_layout(std::move(weight)), dy, with_three_axes(dx));
  return wrap(converted(std::move(dx), dtype));
}

Handle weight_gradient(const ConvProblem& given, Handle x, Handle grad) {
  const DType dtype = Cpu::meta(grad).dtype;
  if (given.batch == 0) return Value<Cpu>::full({given.weight(), dtype}, 0);
  const ConvProblem conv = with_three_axes(given);
  const Array dy = activation(std::move(grad));
  Array dw = Array::allocate({given.weight(), dy.dtype()}, weight_strides(given.weight()));
  const auto backward = kernels_for(conv, dw.dtype()).weight_gradient;
  backward(conv, activation(std::move(x)), dy, with_three_axes(dw));
  return wrap(converted(std::move(dw), dtype));
}

}  // namespace

template <std::size_t Axes>
Handle ConvKernels<Axes>::run(const op::Conv<Axes>& op, Handle x, Handle weight, std::optional<Handle> bias) {
  const ConvProblem conv = problem_of(conv_geometry(op.options, Cpu::meta(x), Cpu::meta(weight)));
  return forward(conv, std::move(x), std::move(weight), std::move(bias));
}

template <std::size_t Axes>
Handle ConvKernels<Axes>::run(const op::ConvBackwardInput<Axes>& op, const Handle& x, Handle weight, Handle grad) {
  const ConvProblem conv = problem_of(conv_geometry(op.options, Cpu::meta(x), Cpu::meta(weight)));
  return input_gradient(conv, std::move(weight), std::move(grad));
}

template <std::size_t Axes>
Handle ConvKernels<Axes>::run(const op::ConvBackwardWeight<Axes>& op, Handle x, const Handle& weight, Handle grad) {
  const ConvProblem conv = problem_of(conv_geometry(op.options, Cpu::meta(x), Cpu::meta(weight)));
  return weight_gradient(conv, std::move(x), std::move(grad));
}

template struct ConvKernels<1>;
template struct ConvKernels<2>;
template struct ConvKernels<3>;

}  // namespace detail::cpu

Cpu::Primitive Cpu::run(const op::ConvWeightLayout&, Primitive weight) {
  using namespace detail::cpu;
  const Shape shape = meta(weight).shape;
  return shape.rank() < 3 ? weight : wrap(with_strides(take(std::move(weight)), weight_strides(shape)));
}

}  // namespace kiln
