// Ops that make, move or look up elements.

#include "backend.hpp"
#include "deferred.hpp"
#include "runs.hpp"

namespace kiln::detail::realtime {

Place Preparing::run(const op::Constant& op) { return {cpu::take(Cpu::run(op))}; }
Place Preparing::run(const op::Full& op) { return {cpu::take(Cpu::run(op))}; }

Place Preparing::run(const op::Reshape& op, const Place& x) {
  const Shape shape = op.infer(meta(x)).shape;
  if (const std::optional<Dims> strides = cpu::strides_for_reshape(x.array, shape))
    return x.with(x.array.view(shape, *strides));
  const Place copied = contiguous(x);
  return copied.with(copied.array.view(shape, shape.strides()));
}

Place Preparing::run(const op::SliceAssign& op, const Place& x, const Place& values) {
  const Operation operation({x, values});
  Place out = operation.result(meta(x));
  operation.copy(x, out);
  operation.copy(values, out.with(out.array.sliced(op.options)));
  return out;
}

Place Preparing::run(const op::Concat& op, const std::vector<Place>& parts) {
  const Operation operation(parts);
  const TensorMeta whole = op.infer(map_operand(meta, parts));
  Place out = operation.result(whole, cpu::dense_strides(whole.shape, cpu::memory_order(parts[0].array)));
  Index start = 0;
  for (const Place& part : parts) {
    const Index stop = start + part.shape().size(op.dim);
    operation.copy(part, out.with(out.array.sliced({op.dim, start, stop})));
    start = stop;
  }
  return out;
}

Place Preparing::check_indices(const IndexRange& range, const Place& indices) {
  const Operation operation({indices});
  Place checked = operation.result(meta(indices));
  operation.copy(indices, checked);
  operation.then([range, all = std::span(checked.array.as<Index>(), checked.array.numel())] {
    for (Index& index : all) {
      if (range.from_end && index < 0 && index >= -range.limit) index += range.limit;
      range.check(index);
    }
  });
  return checked;
}

Place Preparing::run(const op::Gather& op, const Place& x, const Place& indices) {
  const Operation operation({x, indices});
  Place result = operation.result(meta(x).with(indices.shape()));
  operation.then([out = operation.use(result), in = operation.use(x), axis = x.shape().axis(op.dim),
                  index = operation.use(indices)] { cpu::gather_into(out, in, axis, index, cpu::on_this_thread); });
  return result;
}

Place Preparing::run(const op::IndexSelect& op, const Place& x, const Place& indices) {
  if (x.quantized == nullptr) return op.decompose<Preparing>(x, indices);
  const Place rows = contiguous(indices);
  const Operation operation({rows});
  Place result = operation.result(op.infer(meta(x), meta(indices)));
  operation.then(
      [table = x.quantized, index = operation.use(rows), out = result.array.as<float>(), width = x.shape()[1]] {
        for (Index i = 0; i < index.numel(); ++i) table->read_row(index.as<Index>()[i], out + i * width);
      });
  return result;
}

Place Preparing::run(const op::ScatterAdd& op, const Place& x, const Place& indices, const Place& values) {
  const Operation operation({x, indices, values});
  const Place start = widened(x);
  const Place addends = widened(values);
  const Place sums = operation.result(meta(start));
  operation.copy(start, sums);
  operation.then(
      [out = operation.use(sums), axis = x.shape().axis(op.dim), index = operation.use(indices),
       parts = operation.use(addends)] { cpu::scatter_add_into(out, axis, index, parts, cpu::on_this_thread); });
  return converted(sums, x.dtype());
}

}  // namespace kiln::detail::realtime
