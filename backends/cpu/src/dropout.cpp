#include "dropout.hpp"

#include "deferred.hpp"
#include "kiln/base/random.hpp"

namespace kiln {

using namespace detail::cpu;

void detail::cpu::draw_mask(const op::DropoutMask& mask, Index first, Index count, float* factors) {
  Generator generator(mask.seed);
  generator.discard(static_cast<std::uint64_t>(first));
  const double p = mask.p;
  const auto kept = static_cast<float>(p < 1 ? 1 / (1 - p) : 0);
  for (Index i = 0; i < count; ++i) factors[i] = static_cast<float>(generator.uniform() >= p) * kept;
}

Handle Cpu::run(const op::DropoutMask& op, const Primitive& x) {
  if (meta(x).dtype != DType::f32) return op.decompose<Cpu>(x);
  constexpr Index work_per_draw = 8;
  Array mask = Array::allocate(op.infer(meta(x)));
  parallel_for(mask.numel(), work_per_draw,
               [&](Index first, Index last) { draw_mask(op, first, last - first, mask.as<float>() + first); });
  return wrap(std::move(mask));
}

}  // namespace kiln
