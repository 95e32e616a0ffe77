#include <omp.h>

#include <map>
#include <oneapi/dnnl/dnnl.hpp>

#include "conv/methods.hpp"
#include "onednn/envelope.hpp"
#include "onednn/team.hpp"

namespace kiln::detail::cpu::onednn {
namespace {

using Layout = dnnl::memory::desc;
using Sizes = dnnl::memory::dims;
constexpr auto f32 = dnnl::memory::data_type::f32;

using Pass = detail::onednn::ConvPass;

const dnnl::engine& engine() {
  static const auto* const cpu = new dnnl::engine(dnnl::engine::kind::cpu, 0);  // static objects may still compute
  return *cpu;
}

/// oneDNN's 2-D kernels are better than its 3-D ones, so an axis of depth 1 is left out.
class Translation {
 public:
  explicit Translation(const ConvGeometry& conv)
      : groups_(conv.groups), first_axis_(conv.window[0] == WindowAxis{} ? 1 : 0) {}

  /// The first `leading` entries of `values`, then those for the spatial axes that are not left out.
  Sizes used(const Dims& values, std::size_t leading = 0) const {
    Sizes kept(values.begin(), values.begin() + leading);
    kept.insert(kept.end(), values.begin() + leading + first_axis_, values.end());
    return kept;
  }

  Layout activation(const Shape& shape) const {
    return {used(shape.dims(), 2), f32,
            first_axis_ == 1 ? dnnl::memory::format_tag::nhwc : dnnl::memory::format_tag::ndhwc};
  }

  Sizes weight_sizes(const Shape& shape) const {
    return grouped(used(shape.with(0, shape[0] / groups_).dims(), 2), groups_);
  }

  Layout weight(const Array& x) const {
    return {weight_sizes(x.shape()), f32, grouped(used(x.strides, 2), x.shape()[0] / groups_ * x.strides[0])};
  }

 private:
  Sizes grouped(Sizes values, Index front) const {
    if (groups_ > 1) values.insert(values.begin(), front);
    return values;
  }

  Index groups_;
  std::size_t first_axis_;
};

struct Prepared {
  dnnl::primitive primitive;
  Layout x;
  Layout y;
  Layout weight;
  Layout scratch;
};

Prepared prepare(const ConvProblem& conv, Pass pass) {
  const Translation to(conv);
  const Layout x = to.activation(conv.input());
  const Layout y = to.activation(conv.output());
  const Layout weight(to.weight_sizes(conv.weight()), f32, dnnl::memory::format_tag::any);
  const Sizes stride = to.used(conv.window.each(&WindowAxis::stride));
  const Sizes before = to.used(conv.window.each(&WindowAxis::before));
  const Sizes after = to.used(conv.window.each(&WindowAxis::after));
  Sizes gaps = to.used(conv.window.each(&WindowAxis::dilation));
  for (Index& gap : gaps) --gap;
  dnnl::primitive_attr own_scratch;  // so that threads can share a primitive
  own_scratch.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  constexpr auto algorithm = dnnl::algorithm::convolution_direct;

  const dnnl::convolution_forward::primitive_desc forward(engine(), dnnl::prop_kind::forward_training, algorithm, x,
                                                          weight, y, stride, gaps, before, after, own_scratch);
  if (pass == Pass::forward)
    return {dnnl::convolution_forward(forward), x, y, forward.weights_desc(), forward.scratchpad_desc()};
  if (pass == Pass::input_gradient) {
    const dnnl::convolution_backward_data::primitive_desc data(engine(), algorithm, x, weight, y, stride, gaps, before,
                                                               after, forward, own_scratch);
    return {dnnl::convolution_backward_data(data), x, y, data.weights_desc(), data.scratchpad_desc()};
  }
  const dnnl::convolution_backward_weights::primitive_desc weights(engine(), algorithm, x, weight, y, stride, gaps,
                                                                   before, after, forward, own_scratch);
  return {dnnl::convolution_backward_weights(weights), x, y, weights.diff_weights_desc(), weights.scratchpad_desc()};
}

std::vector<Index> key_of(const ConvProblem& conv, Pass pass) {
  std::vector<Index> key{static_cast<Index>(Packing::onednn),
                         static_cast<Index>(pass),
                         omp_get_max_threads(),
                         conv.batch,
                         conv.in_channels,
                         conv.out_channels,
                         conv.groups};
  for (const WindowAxis& axis : conv.window)
    key.insert(key.end(), {axis.input, axis.kernel, axis.stride, axis.dilation, axis.before, axis.after});
  return key;
}

Prepared cached(const ConvProblem& conv, Pass pass) {
  constexpr std::size_t most_cached = 1024;
  static std::mutex mutex;
  static auto* const cache = new std::map<std::vector<Index>, Prepared>;
  const std::vector<Index> key = key_of(conv, pass);
  const std::scoped_lock lock(mutex);
  if (const auto found = cache->find(key); found != cache->end()) return found->second;
  if (cache->size() == most_cached) cache->clear();
  return cache->emplace(key, prepare(conv, pass)).first->second;
}

void reorder(const Layout& from_layout, void* from, const Layout& to_layout, void* to) {
  dnnl::memory source(from_layout, engine(), from);
  dnnl::memory destination(to_layout, engine(), to);
  dnnl::reorder(source, destination).execute(dnnl::stream(engine()), source, destination);
}

void run(const ConvProblem& conv, Pass pass, const Array& x, const Array& given_weight, const Array& y) {
  const detail::onednn::GuaranteedTeam team(Cpu::threads());
  const Translation to(conv);
  const Array weight = given_weight.is_dense() ? given_weight : contiguous(given_weight);
  try {
    const Prepared prepared = cached(conv, pass);
    const auto bytes = static_cast<Index>(prepared.weight.get_size());
    const auto pack = [&](std::byte* out) { reorder(to.weight(weight), weight.data, prepared.weight, out); };
    const auto packed = pass == Pass::forward ? weight.packed(key_of(conv, pass), bytes, pack)
                                              : std::make_shared<const Buffer<std::byte>>(bytes);
    if (pass == Pass::input_gradient) pack(packed->get());
    const Buffer<std::byte> scratch(static_cast<Index>(prepared.scratch.get_size()));
    prepared.primitive.execute(
        dnnl::stream(engine()),
        {{pass == Pass::input_gradient ? DNNL_ARG_DIFF_SRC : DNNL_ARG_SRC, {prepared.x, engine(), x.data}},
         {pass == Pass::weight_gradient ? DNNL_ARG_DIFF_WEIGHTS : DNNL_ARG_WEIGHTS,
          {prepared.weight, engine(), packed->get()}},
         {pass == Pass::forward ? DNNL_ARG_DST : DNNL_ARG_DIFF_DST, {prepared.y, engine(), y.data}},
         {DNNL_ARG_SCRATCHPAD, {prepared.scratch, engine(), scratch.get()}}});
    if (pass == Pass::weight_gradient) reorder(prepared.weight, packed->get(), to.weight(weight), weight.data);
  } catch (const dnnl::error& error) {
    fail("conv: oneDNN failed on the input {} and the weight {}: {}", conv.input(), conv.weight(), error.what());
  }
}

}  // namespace

void forward(const ConvProblem& conv, const Array& x, const Array& weight, const Epilogue& epilogue, const Array& y) {
  run(conv, Pass::forward, x, weight, y);
  finish_afterwards(epilogue, y);
}

void input_gradient(const ConvProblem& conv, const Array& weight, const Array& dy, const Array& dx) {
  run(conv, Pass::input_gradient, dx, weight, dy);
}

void weight_gradient(const ConvProblem& conv, const Array& x, const Array& dy, const Array& dw) {
  run(conv, Pass::weight_gradient, x, dw, dy);
}

}  // namespace kiln::detail::cpu::onednn
