#include "plain.hpp"

namespace plain {
namespace {

/// Wide enough for every f64 and every i64, so one loop serves all dtypes.
using Number = long double;

class Array {
 public:
  explicit Array(const TensorMeta& meta) : meta_(meta), values_(static_cast<std::size_t>(meta.shape.numel())) {}
  Array(const TensorData& data) : meta_(data.meta()) {
    if (is_float(data.dtype()))
      std::ranges::copy(data.to_vector<double>(), std::back_inserter(values_));
    else
      std::ranges::copy(data.to_vector<std::int64_t>(), std::back_inserter(values_));
  }

  /// Rounds to the dtype.
  operator TensorData() const {
    if (is_float(meta_.dtype))
      return TensorData::from(std::vector<double>(values_.begin(), values_.end()), meta_.shape).cast(meta_.dtype);
    return TensorData::from(std::vector<std::int64_t>(values_.begin(), values_.end()), meta_.shape).cast(meta_.dtype);
  }

  /// Broadcasts: `place` may have more axes, and any index counts as 0 on an axis of size 1.
  Number& operator[](const Dims& place) {
    std::int64_t offset = 0;
    const std::int64_t* index = place.end() - meta_.shape.rank();
    for (const std::int64_t size : meta_.shape) offset = offset * size + (size == 1 ? (++index, 0) : *index++);
    return values_[offset];
  }

 private:
  TensorMeta meta_;
  std::vector<Number> values_;
};

void for_each_place(const Shape& shape, const auto& visit) {
  Dims place = Dims::filled(shape.rank(), 0);
  for (std::int64_t i = 0; i < shape.numel(); ++i) {
    visit(std::as_const(place));
    for (std::size_t axis = shape.rank(); axis-- > 0; place[axis] = 0) {
      if (++place[axis] < shape[axis]) break;
    }
  }
}

TensorData tabulate(const TensorMeta& meta, const auto& value) {
  Array result(meta);
  for_each_place(meta.shape, [&](const Dims& place) { result[place] = value(place); });
  return result;
}

Dims with(Dims place, std::size_t axis, auto index) {
  place[axis] = static_cast<std::int64_t>(index);
  return place;
}

/// The order in which NaN is the greatest value.
bool is_below(Number a, Number b) { return a < b || (std::isnan(b) && !std::isnan(a)); }

Number unary(UnaryKind kind, Number x) {
  switch (kind) {
    case UnaryKind::logical_not: return x == 0 ? 1 : 0;
    case UnaryKind::neg: return -x;
    case UnaryKind::abs: return std::abs(x);
    case UnaryKind::sign: return x > 0 ? 1 : x < 0 ? -1 : 0;
    case UnaryKind::exp: return std::exp(x);
    case UnaryKind::expm1: return std::expm1(x);
    case UnaryKind::log: return std::log(x);
    case UnaryKind::log1p: return std::log1p(x);
    case UnaryKind::sqrt: return std::sqrt(x);
    case UnaryKind::rsqrt: return 1 / std::sqrt(x);
    case UnaryKind::sin: return std::sin(x);
    case UnaryKind::cos: return std::cos(x);
    case UnaryKind::tan: return std::tan(x);
    case UnaryKind::tanh: return std::tanh(x);
    case UnaryKind::sigmoid: return 1 / (1 + std::exp(-x));
    case UnaryKind::erf: return std::erf(x);
    case UnaryKind::floor: return std::floor(x);
    case UnaryKind::ceil: return std::ceil(x);
    case UnaryKind::round: break;
  }
  return std::nearbyint(x);
}

Number binary(BinaryKind kind, Number a, Number b) {
  switch (kind) {
    case BinaryKind::add: return a + b;
    case BinaryKind::sub: return a - b;
    case BinaryKind::mul:
    case BinaryKind::logical_and: return a * b;
    case BinaryKind::maximum:
    case BinaryKind::logical_or: return is_below(a, b) ? b : a;
    case BinaryKind::minimum: return is_below(-a, -b) ? b : a;
    case BinaryKind::div: return a / b;
    case BinaryKind::pow: return std::pow(a, b);
    case BinaryKind::floor_divide:
    case BinaryKind::remainder: break;
  }
  if (b == 0) throw Error(std::string(to_string(kind)) + ": the divisor holds a 0");
  return kind == BinaryKind::floor_divide ? std::floor(a / b) : a - std::floor(a / b) * b;
}

}  // namespace

TensorData Plain::run(const op::Permute& op, const TensorData& x) { return x.permute(op.inverse().inverse().dims); }

TensorData Plain::run(const op::Expand& op, const TensorData& x) {
  Array in = x;
  return tabulate(op.infer(x.meta()), [&](const Dims& at) { return in[at]; });
}

TensorData Plain::run(const op::Slice& op, const TensorData& x) {
  Array in = x;
  const op::Slice range = op.clipped_to(x.shape());
  const std::size_t axis = x.shape().axis(op.dim);
  return tabulate(op.infer(x.meta()),
                  [&](const Dims& at) { return in[with(at, axis, range.start + at[axis] * range.step)]; });
}

TensorData Plain::run(const op::SliceAssign& op, const TensorData& x, const TensorData& values) {
  Array out = x;
  Array part = values;
  const op::Slice range = op.options.clipped_to(op.infer(x.meta(), values.meta()).shape);
  const std::size_t axis = x.shape().axis(range.dim);
  for_each_place(values.shape(),
                 [&](const Dims& at) { out[with(at, axis, range.start + at[axis] * range.step)] = part[at]; });
  return out;
}

TensorData Plain::run(const op::Concat& op, const std::vector<TensorData>& parts) {
  std::vector<TensorMeta> metas;
  std::ranges::transform(parts, std::back_inserter(metas), &TensorData::meta);
  TensorData out = Array(op.infer(metas));
  std::int64_t start = 0;
  for (const TensorData& part : parts) {
    out = run(op::SliceAssign{{op.dim, start, start + part.shape().size(op.dim)}}, out, part);
    start += part.shape().size(op.dim);
  }
  return out;
}

TensorData Plain::run(const op::Gather& op, const TensorData& x, const TensorData& indices) {
  Array in = x;
  Array places = indices;
  return tabulate(op.infer(x.meta(), indices.meta()),
                  [&](const Dims& at) { return in[with(at, x.shape().axis(op.dim), places[at])]; });
}

TensorData Plain::run(const op::ScatterAdd& op, const TensorData& x, const TensorData& indices,
                      const TensorData& values) {
  Array out = x;
  Array places = indices;
  Array parts = values;
  const std::size_t axis = op.infer(x.meta(), indices.meta(), values.meta()).shape.axis(op.dim);
  for_each_place(indices.shape(), [&](const Dims& at) { out[with(at, axis, places[at])] += parts[at]; });
  return out;
}

TensorData Plain::run(const op::Unary& op, const TensorData& x) {
  Array in = x;
  return tabulate(op.infer(x.meta()), [&](const Dims& at) { return unary(op.kind, in[at]); });
}

TensorData Plain::run(const op::Binary& op, const TensorData& a, const TensorData& b) {
  Array left = a;
  Array right = b;
  return tabulate(op.infer(a.meta(), b.meta()), [&](const Dims& at) { return binary(op.kind, left[at], right[at]); });
}

TensorData Plain::run(const op::Compare& op, const TensorData& a, const TensorData& b) {
  Array left = a;
  Array right = b;
  return tabulate(op.infer(a.meta(), b.meta()), [&](const Dims& at) {
    const std::partial_ordering order = left[at] <=> right[at];
    return std::array{order == 0, order != 0, order < 0, order <= 0, order > 0, order >= 0}.at(
        static_cast<std::size_t>(op.kind));
  });
}

TensorData Plain::run(const op::Where& op, const TensorData& condition, const TensorData& a, const TensorData& b) {
  Array mask = condition;
  Array yes = a;
  Array no = b;
  return tabulate(op.infer(condition.meta(), a.meta(), b.meta()),
                  [&](const Dims& at) { return mask[at] != 0 ? yes[at] : no[at]; });
}

TensorData Plain::run(const op::Reduce& op, const TensorData& x) {
  Array in = x;
  const TensorMeta kept = op::Reduce{op.kind, op.dims, true}.infer(x.meta());
  Array counts(kept);
  Array totals(kept);
  const BinaryKind step = op.kind == ReduceKind::max   ? BinaryKind::maximum
                          : op.kind == ReduceKind::min ? BinaryKind::minimum
                                                       : BinaryKind::add;
  for_each_place(x.shape(),
                 [&](const Dims& at) { totals[at] = counts[at]++ == 0 ? in[at] : binary(step, totals[at], in[at]); });
  return tabulate(kept,
                  [&](const Dims& at) { return op.kind == ReduceKind::mean ? totals[at] / counts[at] : totals[at]; })
      .reshape(op.infer(x.meta()).shape);
}

TensorData Plain::run(const op::ArgReduce& op, const TensorData& x) {
  Array in = x;
  const std::size_t axis = x.shape().axis(op.dim);
  const Number sign = op.kind == ArgKind::argmax ? 1 : -1;
  Array best(op::ArgReduce{op.kind, op.dim, true}.infer(x.meta()));
  for_each_place(x.shape(), [&](const Dims& at) {
    if (is_below(sign * in[with(at, axis, best[at])], sign * in[at])) best[at] = at[axis];
  });
  return TensorData(best).reshape(op.infer(x.meta()).shape);
}

TensorData Plain::run(const op::Cumsum& op, const TensorData& x) {
  Array sums = x.cast(op.infer(x.meta()).dtype);
  const std::size_t axis = x.shape().axis(op.dim);
  for_each_place(x.shape(), [&](const Dims& at) { sums[at] += at[axis] > 0 ? sums[with(at, axis, at[axis] - 1)] : 0; });
  return sums;
}

std::array<TensorData, 2> Plain::run(const op::Sort& op, const TensorData& x) {
  Array in = x;
  Array indices(op.infer(x.meta())[1]);
  const std::size_t axis = x.shape().axis(op.dim);
  for_each_place(x.shape().with(axis, 1), [&](const Dims& line) {
    std::vector<std::int64_t> order(static_cast<std::size_t>(x.shape()[axis]));
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(
        order, [&](Number a, Number b) { return op.descending ? is_below(b, a) : is_below(a, b); },
        [&](std::int64_t i) { return in[with(line, axis, i)]; });
    for (std::size_t i = 0; i < order.size(); ++i) indices[with(line, axis, i)] = order[i];
  });
  return {run(op::Gather{op.dim}, x, indices), indices};
}

TensorData Plain::run(const op::MatrixProduct& op, const TensorData& a, const TensorData& b) {
  Array left = a;
  Array right = run(op::Permute::swapping(b.shape(), -2, -1), b);
  const std::int64_t depth = a.shape().size(-1);
  return tabulate(op.infer(a.meta(), b.meta()), [&](const Dims& at) -> Number {
    if (depth == 0) return 0;
    const Dims row = with(at, at.size() - 1, 0);
    const Number* first = &left[row];
    return std::inner_product(first, first + depth, &right[with(row, at.size() - 2, at[at.size() - 1])], Number{0});
  });
}

}  // namespace plain
