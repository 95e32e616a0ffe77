#include "deferred.hpp"
#include "of_this_thread.hpp"
#include "product.hpp"

namespace kiln {

using namespace detail::cpu;

namespace {

struct Turns {
  Array cosines;
  Array sines;
};

Turns turns_for(const op::Rope& op, const TensorMeta& x, const Handle& positions) {
  const Value<Cpu> angles = op.angles<Cpu>(x, positions);
  return {contiguous(take(cos(angles))), contiguous(take(sin(angles)))};
}

/// When a token is generated, every layer asks for the same few angles, which take longer than the rotation.
Turns remembered_turns(const op::Rope& op, const TensorMeta& x, const Handle& positions) {
  if (Cpu::meta(positions).shape != Shape{1}) return turns_for(op, x, positions);
  struct LastTurns {
    std::optional<std::tuple<op::Rope, Index, Index>> key;
    Turns turns;
  };
  auto& last = of_this_thread<LastTurns>();
  const std::tuple key{op, x.shape.size(-1), *take(positions).as<Index>()};
  if (last.key != key) last = {key, turns_for(op, x, positions)};
  return last.turns;
}

}  // namespace

Handle Cpu::run(const op::Rope& op, Primitive x, Primitive positions) {
  const TensorMeta result = meta(x);
  if (result.dtype == DType::f64 || op.options.interleaved || result.shape.numel() == 0)
    return op.decompose<Cpu>(std::move(x), std::move(positions));
  const std::size_t last = result.shape.rank() - 1;
  const Index half = result.shape[last] / 2;
  const Turns turns = remembered_turns(op, result, positions);
  const Array cosines = turns.cosines.expanded(result.shape.with(last, half));
  const Array& sines = turns.sines;
  const Array in = with_contiguous_rows(widened(take(std::move(x))));
  Array out = Array::allocate(in.meta);

  const auto rows_of = [&](const Array& array) {
    return OffsetGrid{Dims{1} + result.shape.before(last).dims(),
                      Dims{0} + Dims(std::span(array.strides.begin(), last))}
        .offsets();
  };
  const std::vector<Index> in_rows = rows_of(in);
  const std::vector<Index> angle_rows = rows_of(cosines);
  parallel_for(std::ssize(in_rows), 2 * half, [&](Index first, Index end) {
    for (Index row = first; row < end; ++row) {
      simd().rotate(half, in.as<float>() + in_rows[row], cosines.as<float>() + angle_rows[row],
                    sines.as<float>() + angle_rows[row], out.as<float>() + row * 2 * half);
    }
  });
  return wrap(converted(std::move(out), result.dtype));
}

}  // namespace kiln
