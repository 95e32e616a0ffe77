#pragma once

#include <cmath>
#include <numbers>

#include "kiln/tensor/checked.hpp"
#include "kiln/tensor/matmul.hpp"
#include "table.hpp"

/// What the families of operators share. Each result is cast to the dtype that the file records for it afterwards, and
/// one of a single element loses its axes if it is to have none.
namespace kiln::detail::pt2 {

void add_activations(OperatorTable& table);
void add_arithmetic(OperatorTable& table);
void add_arranging(OperatorTable& table);
void add_comparisons(OperatorTable& table);
void add_complex(OperatorTable& table);
void add_control_flow(OperatorTable& table);
void add_convs(OperatorTable& table);
void add_creation(OperatorTable& table);
void add_fourier(OperatorTable& table);
void add_indexing(OperatorTable& table);
void add_linalg(OperatorTable& table);
void add_losses(OperatorTable& table);
void add_math(OperatorTable& table);
void add_norms(OperatorTable& table);
void add_order(OperatorTable& table);
void add_products(OperatorTable& table);
void add_random(OperatorTable& table);
void add_reductions(OperatorTable& table);
void add_resize(OperatorTable& table);
void add_sequences(OperatorTable& table);
void add_shapes(OperatorTable& table);

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// Runs `op`, and returns its first result.
template <class O, class... Operands>
Array run(const O& op, Operands&&... operands) {
  auto result = apply<Interpreted>(op, std::forward<Operands>(operands)...);
  if constexpr (std::same_as<decltype(result), AnyHandle>)
    return result;
  else
    return std::move(result[0]);
}

/// Of rank 0. An integer wraps around if it is out of range.
Array number(Scalar value, DType dtype);
Array filled(const Shape& shape, Scalar value, DType dtype);
/// 0 to `count - 1`, as i64.
Array counting(SymInt count);
/// An optional operand of an op.
template <std::derived_from<Array> T>
std::optional<AnyHandle> handle_of(const std::optional<T>& x) {
  return x ? std::optional<AnyHandle>(*x) : std::nullopt;
}
inline Array is_nan(const Array& x) { return x != x; }  // NOLINT(misc-redundant-expression)
/// With memory of its own.
Array copied(const Array& x);

/// PyTorch lets a tensor of rank 0 have the dim 0, so it becomes a vector.
Array at_least_1d(const Array& x);
Array at_least_3d(const Array& x);
/// With axes of size 1 in front, up to `rank`.
Array with_rank(const Array& x, std::size_t rank);
/// `dim` counted from the front.
std::int64_t axis_of(const Array& x, std::int64_t dim);
Array flat(const Array& x);
/// `kept` has size 1 along `dim`, which stays only with `keepdim`.
Array unless_kept(const Array& kept, std::int64_t dim, bool keepdim);
/// The axes `dims`, or all if it is empty, as one last axis.
Array merged_at_end(const Array& x, const Dims& dims);

/// Throws unless `word` is one of those `known`.
void require_one_of(std::string_view word, std::initializer_list<std::string_view> known);

Array scaled(Array x, Scalar factor);
/// What to divide `a` and `b` by, so that their squares neither overflow nor vanish.
Array unit_for(const Array& a, const Array& b);
Array truth_of(const Array& x);
Array is_infinite(const Array& x);
/// Two tensors or numbers in the dtype in which PyTorch compares them.
std::array<Array, 2> in_common_dtype(const Argument& a, const Argument& b);

/// The gradient passes at the bounds too.
Array clamped(Array x, std::optional<Scalar> low, std::optional<Scalar> high);
Array truncated(const Array& x);
Array power(const Array& base, const Array& exponent);
/// The square root, with the gradient 0 at 0.
Array root_or_zero(const Array& x);
Array log_add_exp(const Array& a, const Array& b);
/// x log(y), which is 0 where x is.
Array x_log_y(const Array& x, const Array& y);
Array log_sigmoid_of(const Array& x);
Array dropped_out(const Array& x, double p);
/// `torch.diagonal`.
Array diagonal_of(const Array& x, std::int64_t offset, std::int64_t dim1, std::int64_t dim2);
/// `Tensor.put`: `values` at these positions in row-major order.
Array put_at(const Array& x, const Array& positions, const Array& values, bool accumulates = false);
/// The position of each element in row-major order.
Array positions_in(const Array& x);
Array rolled(const Array& x, SymInt shift, std::int64_t dim);
/// `F.pad`.
Array padded(Array x, const Sizes& amounts, PadMode mode, const Array& value);

}  // namespace kiln::detail::pt2
