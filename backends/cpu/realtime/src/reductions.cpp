#include "backend.hpp"
#include "runs.hpp"

namespace kiln::detail::realtime {
namespace {

/// A tensor as contiguous lines along `dims`, or along all axes if there are none.
class TensorLines {
 public:
  TensorLines(const Place& x, const Dims& dims) : operation_({x}) {
    const auto is_along = [&](Index axis) {
      return dims.empty() ||
             std::ranges::any_of(dims, [&](Index dim) { return std::cmp_equal(x.shape().axis(dim), axis); });
    };
    Dims across;
    Dims along;
    for (const Index axis : Dims::range(0, x.shape().rank())) {
      (is_along(axis) ? along : across).push_back(axis);
      (is_along(axis) ? length_ : count_) *= x.shape().size(axis);
    }
    lines_ = with_strides(widened(x), cpu::dense_strides(x.shape(), across + along));
  }

  /// `work(line, out)` writes one element for each line. `shape` has that many.
  Place each_to_one(const Shape& shape, DType dtype, auto work) const {
    return each(operation_.result({shape, dtype}), 1, work);
  }
  /// `work(line, out)` writes a line of the same length.
  Place each_to_line(DType dtype, auto work) const {
    return each(operation_.result({lines_.shape(), dtype}, lines_.array.strides), length_, work);
  }

 private:
  Place each(Place result, Index elements, auto work) const {
    const cpu::Line first{operation_.use(lines_).data, length_, lines_.dtype()};
    const Index bytes = elements * static_cast<Index>(size_of(result.dtype()));
    operation_.then([first, count = count_, out = result.array.data, bytes, work] {
      for (Index i = 0; i < count; ++i) {
        const std::byte* values = first.values + i * first.length * static_cast<Index>(size_of(first.dtype));
        work(cpu::Line{values, first.length, first.dtype}, out + i * bytes);
      }
    });
    return result;
  }

  Operation operation_;
  Place lines_;
  Index count_ = 1;
  Index length_ = 1;
};

}  // namespace

Place Preparing::run(const op::Reduce& op, const Place& x) {
  const TensorMeta result = op.infer(meta(x));
  const auto reduce = [kind = op.kind](const cpu::Line& line, std::byte* out) { line.reduce(kind, out); };
  return converted(TensorLines(x, op.dims).each_to_one(result.shape, accumulator_of(x.dtype()), reduce), result.dtype);
}

Place Preparing::run(const op::ArgReduce& op, const Place& x) {
  const auto find = [kind = op.kind](const cpu::Line& line, std::byte* out) {
    *reinterpret_cast<Index*>(out) = line.extreme(kind);
  };
  return TensorLines(x, {op.dim}).each_to_one(op.infer(meta(x)).shape, DType::i64, find);
}

Place Preparing::run(const op::Cumsum& op, const Place& x) {
  const auto add_up = [](const cpu::Line& line, std::byte* out) { line.add_up(out); };
  return converted(TensorLines(x, {op.dim}).each_to_line(accumulator_of(x.dtype()), add_up), op.infer(meta(x)).dtype);
}

std::array<Place, 2> Preparing::run(const op::Sort& op, const Place& x) {
  const auto sort = [descending = op.descending](const cpu::Line& line, std::byte* out) {
    line.sort(descending, reinterpret_cast<Index*>(out));
  };
  const Place order = TensorLines(x, {op.dim}).each_to_line(DType::i64, sort);
  return {run(op::Gather{op.dim}, x, order), order};
}

}  // namespace kiln::detail::realtime
