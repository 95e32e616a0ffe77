#pragma once

#include "kiln/ops/creation.hpp"
#include "kiln/ops/elementwise.hpp"
#include "kiln/ops/index.hpp"
#include "kiln/ops/matmul.hpp"
#include "kiln/ops/reduce.hpp"
#include "kiln/ops/view.hpp"

namespace kiln {

/// A primitive with arithmetic, in which decompositions, gradient rules and optimizers are written.
/// Its rank is known only at run time, and unlike `Tensor` it does not check the operands of its ops.
template <class B>
class Value : public B::Primitive {
 public:
  Value() = default;
  /// Wraps a backend's handle.
  Value(Primitive<B> primitive) : Primitive<B>(std::move(primitive)) {}

  /// Host values as a tensor on `device`.
  static Value from(TensorData data, Device device) { return apply<B>(op::Constant{std::move(data), device}); }
  /// A tensor filled with `value`.
  static Value full(const TensorMeta& meta, Scalar value) {
    return apply<B>(op::Full{meta.shape, value, meta.dtype, meta.device});
  }
  /// Zeros that take one element of memory, for an operand of which only the shape is used.
  static Value stand_in(const TensorMeta& meta) { return full(meta.with(Shape{}), 0).expand(meta.shape); }
  /// `torch.arange`, as i64.
  static Value arange(SymInt start, SymInt stop, Device device) {
    return apply<B>(op::Arange{.start = start, .stop = stop, .device = device});
  }
  /// `torch.cat`. A single part is returned as it is.
  static Value concat(const std::vector<Value>& parts, std::int64_t dim) {
    if (parts.size() == 1) return parts[0];
    return apply<B>(op::Concat{dim}, std::vector<Primitive<B>>(parts.begin(), parts.end()));
  }
  /// `torch.stack`.
  static Value stack(std::vector<Value> parts, std::int64_t dim) {
    for (Value& part : parts) part = part.unsqueeze(dim);
    return concat(parts, dim);
  }
  /// A rank-0 value with the dtype and device of this one.
  Value scalar(Scalar value) const { return full(meta().with(Shape{}), value); }

  /// The shape, dtype and device.
  TensorMeta meta() const { return B::meta(*this); }
  /// The size of each axis.
  Shape shape() const { return B::meta(*this).shape; }
  /// The type of the elements.
  DType dtype() const { return B::meta(*this).dtype; }
  /// Where the elements are.
  Device device() const { return B::meta(*this).device; }
  /// The number of axes.
  std::size_t rank() const { return B::meta(*this).shape.rank(); }
  /// The same as a signed number, for arithmetic with dims.
  std::int64_t ndim() const { return static_cast<std::int64_t>(rank()); }
  /// The size of axis `dim`, which counts from the end if negative.
  SizeOf<B> size(std::int64_t dim) const { return B::meta(*this).shape.sym_size(dim); }
  /// The number of elements.
  SizeOf<B> numel() const { return B::meta(*this).shape.sym_numel(); }

  /// The elements converted to dtype `to`.
  Value cast(DType to) const { return dtype() == to ? *this : Value(apply<B>(op::Cast{to}, *this)); }
  /// Cast to the dtype for sums, `accumulator_of(dtype())`.
  Value widened() const { return cast(accumulator_of(dtype())); }
  /// The same values, through which no gradient passes.
  Value detach() const { return apply<B>(op::Detach{}, *this); }

  ///@{
  /// The same elements in shape `to`.
  Value reshape(const Shape& to) const& { return Value(*this).reshape(to); }
  Value reshape(const Shape& to) && {
    if (shape().is_identical(to)) return std::move(*this);
    return apply<B>(op::Reshape{to.dims()}, std::move(*this));
  }
  ///@}
  /// Broadcast to shape `to`.
  Value expand(const Shape& to) const {
    return shape().is_identical(to) ? *this : Value(apply<B>(op::Expand{to.dims()}, *this));
  }
  /// With an axis of size 1 inserted at `dim`.
  Value unsqueeze(std::int64_t dim) const { return reshape(op::Unsqueeze{dim}.infer(meta()).shape); }
  /// Without axis `dim`, which has size 1.
  Value squeeze(std::int64_t dim) const { return reshape(op::Squeeze{dim}.infer(meta()).shape); }
  /// With the axes from `start_dim` on merged.
  Value flatten(std::int64_t start_dim) const { return reshape(op::Flatten{start_dim}.infer(meta()).shape); }
  /// [..., C] as a matrix [rows, C].
  Value as_rows() const { return reshape({shape().before(rank() - 1).sym_numel(), size(-1)}); }
  /// A vector [C] as [C, 1, ...], which broadcasts along axis 1 of a tensor of `other_rank`.
  Value per_channel(std::size_t other_rank) const { return reshape(shape() + Dims::filled(other_rank - 2, 1)); }
  /// With axes `a` and `b` swapped.
  Value transpose(std::int64_t a, std::int64_t b) const {
    return apply<B>(op::Permute::swapping(shape(), a, b), *this);
  }
  /// With the last two axes swapped.
  Value mT() const { return transpose(-2, -1); }
  /// With the axes in this `order`.
  friend Value permute(const Value& x, const Dims& order) {
    return order == Dims::range(0, x.rank()) ? x : Value(apply<B>(op::Permute{order}, x));
  }
  /// With axis `from` at position `to`.
  friend Value movedim(const Value& x, std::int64_t from, std::int64_t to) {
    return permute(x, op::Permute::moving(x.shape(), from, to).dims);
  }
  /// Entry `index` of axis `dim`, without that axis. A negative one counts from the end.
  friend Value select(const Value& x, std::int64_t dim, SymInt index) {
    const SymInt size = x.shape().sym_size(dim);
    detail::require(index >= -size && index < size, "dim {} of {} has no entry {}", dim, x.shape(), index);
    const SymInt first = index < 0 ? index + size : index;
    return x.slice(dim, first, first + 1).squeeze(dim);
  }
  /// Python's `start:stop` along `dim`.
  Value slice(std::int64_t dim, SymInt start, SymInt stop) const {
    return apply<B>(op::Slice{dim, start, stop}, *this);
  }
  /// With axis `dim` reversed.
  Value flip(std::int64_t dim) const { return apply<B>(op::Flip{dim}, *this); }
  /// One more entry along `axis`, filled with `value`.
  Value append(std::size_t axis, Scalar value) const {
    const std::vector<Primitive<B>> parts{*this, full(meta().with(shape().with(axis, 1)), value)};
    return apply<B>(op::Concat{static_cast<std::int64_t>(axis)}, parts);
  }

  ///@{
  /// Reduces over `dims`, or over all axes if it is empty.
  Value sum(const Dims& dims = {}, bool keepdim = false) const { return reduce(ReduceKind::sum, dims, keepdim); }
  Value mean(const Dims& dims = {}, bool keepdim = false) const { return reduce(ReduceKind::mean, dims, keepdim); }
  Value max(const Dims& dims = {}, bool keepdim = false) const { return reduce(ReduceKind::max, dims, keepdim); }
  Value min(const Dims& dims = {}, bool keepdim = false) const { return reduce(ReduceKind::min, dims, keepdim); }
  ///@}
  /// Runs `op::Cumsum`.
  Value cumsum(std::int64_t dim) const { return apply<B>(op::Cumsum{dim}, *this); }
  /// The values in rising order along `dim`, and their indices.
  std::array<Value, 2> sort(std::int64_t dim) const {
    auto [values, indices] = apply<B>(op::Sort{dim}, *this);
    return {std::move(values), std::move(indices)};
  }
  /// The index of the greatest value along `dim`, which is kept with size 1.
  Value argmax(std::int64_t dim) const { return apply<B>(op::ArgReduce{ArgKind::argmax, dim, true}, *this); }
  /// Sums over all axes but axis 1.
  Value sum_per_channel() const { return sum(Dims{0} + Dims::range(2, rank())); }

  /// Undoes a broadcast from `to`, by summing.
  Value sum_to(const Shape& to) && {
    if (B::meta(*this).shape.is_identical(to)) return std::move(*this);
    const Shape from = shape();
    const Shape aligned = Shape(Dims::filled(from.rank() - to.rank(), 1)) + to;
    Dims dims;
    for (std::size_t axis = 0; axis < from.rank(); ++axis) {
      const SymInt wide = from.dims().sym(axis);
      const SymInt narrow = aligned.dims().sym(axis);
      // A sum over one entry does no harm, so an open size need not be compared with 1.
      if (narrow.is_identical(1) ? !wide.is_identical(1) : wide != narrow) dims.push_back(axis);
    }
    return (dims.empty() ? *this : sum(dims, true)).reshape(to);
  }

  /// Runs `op::Gather`.
  Value gather(std::int64_t dim, const Value& indices) const { return apply<B>(op::Gather{dim}, *this, indices); }
  /// Runs `op::IndexSelect`.
  Value index_select(std::int64_t dim, const Value& indices) const {
    return apply<B>(op::IndexSelect{dim}, *this, indices);
  }
  /// Runs `op::ScatterAdd`, which may reuse this value's memory.
  Value scatter_add(std::int64_t dim, const Value& indices, const Value& values) && {
    return apply<B>(op::ScatterAdd{dim}, std::move(*this), indices, values);
  }
  /// Runs `op::IndexAdd`, which may reuse this value's memory.
  Value index_add(std::int64_t dim, const Value& indices, const Value& values) && {
    return apply<B>(op::IndexAdd{dim}, std::move(*this), indices, values);
  }

  ///@{
  /// An elementwise function, by `op::Unary`.
  friend Value operator-(Value x) { return unary(UnaryKind::neg, std::move(x)); }
  friend Value abs(Value x) { return unary(UnaryKind::abs, std::move(x)); }
  friend Value sign(Value x) { return unary(UnaryKind::sign, std::move(x)); }
  friend Value exp(Value x) { return unary(UnaryKind::exp, std::move(x)); }
  friend Value expm1(Value x) { return unary(UnaryKind::expm1, std::move(x)); }
  friend Value log(Value x) { return unary(UnaryKind::log, std::move(x)); }
  friend Value log1p(Value x) { return unary(UnaryKind::log1p, std::move(x)); }
  friend Value sqrt(Value x) { return unary(UnaryKind::sqrt, std::move(x)); }
  friend Value rsqrt(Value x) { return unary(UnaryKind::rsqrt, std::move(x)); }
  friend Value sin(Value x) { return unary(UnaryKind::sin, std::move(x)); }
  friend Value cos(Value x) { return unary(UnaryKind::cos, std::move(x)); }
  friend Value tanh(Value x) { return unary(UnaryKind::tanh, std::move(x)); }
  friend Value sigmoid(Value x) { return unary(UnaryKind::sigmoid, std::move(x)); }
  friend Value erf(Value x) { return unary(UnaryKind::erf, std::move(x)); }
  friend Value floor(Value x) { return unary(UnaryKind::floor, std::move(x)); }
  friend Value ceil(Value x) { return unary(UnaryKind::ceil, std::move(x)); }
  friend Value round(Value x) { return unary(UnaryKind::round, std::move(x)); }
  friend Value operator~(Value mask) { return unary(UnaryKind::logical_not, std::move(mask)); }
  ///@}

  ///@{
  /// Elementwise arithmetic with broadcasting, by `op::Binary`.
  friend Value operator+(Value a, Value b) { return binary(BinaryKind::add, std::move(a), std::move(b)); }
  friend Value operator-(Value a, Value b) { return binary(BinaryKind::sub, std::move(a), std::move(b)); }
  friend Value operator*(Value a, Value b) { return binary(BinaryKind::mul, std::move(a), std::move(b)); }
  friend Value operator/(Value a, Value b) { return binary(BinaryKind::div, std::move(a), std::move(b)); }
  friend Value pow(Value a, Value b) { return binary(BinaryKind::pow, std::move(a), std::move(b)); }
  friend Value maximum(Value a, Value b) { return binary(BinaryKind::maximum, std::move(a), std::move(b)); }
  friend Value minimum(Value a, Value b) { return binary(BinaryKind::minimum, std::move(a), std::move(b)); }
  friend Value operator%(Value a, Scalar b) { return binary(BinaryKind::remainder, std::move(a), b); }
  friend Value operator&(Value a, Value b) { return binary(BinaryKind::logical_and, std::move(a), std::move(b)); }
  friend Value operator|(Value a, Value b) { return binary(BinaryKind::logical_or, std::move(a), std::move(b)); }
  friend Value operator+(Value a, Scalar b) { return binary(BinaryKind::add, std::move(a), b); }
  friend Value operator-(Value a, Scalar b) { return binary(BinaryKind::sub, std::move(a), b); }
  friend Value operator*(Value a, Scalar b) { return binary(BinaryKind::mul, std::move(a), b); }
  friend Value operator/(Value a, Scalar b) { return binary(BinaryKind::div, std::move(a), b); }
  friend Value operator-(Scalar a, const Value& b) { return b.scalar(a) - b; }
  friend Value operator/(Scalar a, const Value& b) { return b.scalar(a) / b; }
  ///@}
  /// The share of each of `count` in a mean. A product is faster than a quotient, but needs a plain number.
  friend Value mean_share(Value a, SymInt count) {
    if (count.is_open()) return std::move(a) / count;
    return count > 1 ? std::move(a) * (1 / static_cast<double>(count)) : std::move(a);
  }
  /// `torch.clamp(a, min=b)`.
  friend Value at_least(Value a, Scalar b) { return binary(BinaryKind::maximum, std::move(a), b); }
  /// `torch.clamp(a, max=b)`.
  friend Value at_most(Value a, Scalar b) { return binary(BinaryKind::minimum, std::move(a), b); }
  /// Runs `op::MatrixProduct`, so both operands need at least two axes.
  friend Value matmul(const Value& a, const Value& b) { return apply<B>(op::MatrixProduct{}, a, b); }

  ///@{
  /// An elementwise comparison, which gives bools.
  friend Value operator==(const Value& a, const Value& b) { return a.compare(CompareKind::eq, b); }
  friend Value operator!=(const Value& a, const Value& b) { return a.compare(CompareKind::ne, b); }
  friend Value operator<(const Value& a, const Value& b) { return a.compare(CompareKind::lt, b); }
  friend Value operator>(const Value& a, const Value& b) { return b < a; }
  friend Value operator<=(const Value& a, const Value& b) { return a.compare(CompareKind::le, b); }
  friend Value operator>=(const Value& a, const Value& b) { return b <= a; }
  friend Value operator>=(const Value& a, Scalar b) { return a.scalar(b) <= a; }
  friend Value operator==(const Value& a, Scalar b) { return a == a.scalar(b); }
  friend Value operator!=(const Value& a, Scalar b) { return a != a.scalar(b); }
  friend Value operator<(const Value& a, Scalar b) { return a < a.scalar(b); }
  friend Value operator>(const Value& a, Scalar b) { return a.scalar(b) < a; }
  friend Value operator<=(const Value& a, Scalar b) { return a.compare(CompareKind::le, a.scalar(b)); }
  ///@}

  ///@{
  /// `a` where `mask` holds, else `b`.
  friend Value where(const Value& mask, const Value& a, const Value& b) { return apply<B>(op::Where{}, mask, a, b); }
  friend Value where(const Value& mask, Scalar a, const Value& b) { return where(mask, b.scalar(a), b); }
  friend Value where(const Value& mask, const Value& a, Scalar b) { return where(mask, a, a.scalar(b)); }
  ///@}

  ///@{
  /// `torch.tril` and `torch.triu`: zeros beyond `diagonal`, which counts upward from the main one.
  friend Value tril(const Value& x, SymInt diagonal = 0) { return where(x.diagonal_numbers() <= diagonal, x, 0); }
  friend Value triu(const Value& x, SymInt diagonal = 0) { return where(x.diagonal_numbers() >= diagonal, x, 0); }
  ///@}
  /// One matrix of the size of those in `x`, with ones on its diagonal.
  friend Value identity_like(const Value& x) { return (x.diagonal_numbers() == 0).cast(x.dtype()); }

 private:
  Value diagonal_numbers() const { return arange(0, size(-1), device()) - arange(0, size(-2), device()).unsqueeze(1); }
  static Value unary(UnaryKind kind, Value x) { return apply<B>(op::Unary{kind}, std::move(x)); }
  static Value binary(BinaryKind kind, Value a, Value b) {
    return apply<B>(op::Binary{kind}, std::move(a), std::move(b));
  }
  static Value binary(BinaryKind kind, Value a, Scalar b) {
    // Computed in f32, since rounding the scalar to 16 bits first would add an error of its own.
    if (is_half_width(a.dtype())) return binary(kind, a.widened(), b).cast(a.dtype());
    Value second = a.scalar(b);
    return binary(kind, std::move(a), std::move(second));
  }
  Value compare(CompareKind kind, const Value& other) const { return apply<B>(op::Compare{kind}, *this, other); }
  Value reduce(ReduceKind kind, const Dims& dims, bool keepdim) const {
    return apply<B>(op::Reduce{kind, dims, keepdim}, *this);
  }
};

}  // namespace kiln
