#pragma once

#include <cmath>
#include <numbers>

#include "kiln/tensor/matmul.hpp"
#include "program.hpp"

/// What the families of operators share. An output that the standard gives an input's type is cast to it afterwards.
namespace kiln::detail::onnx {

void add_arithmetic(KernelTable& table);
void add_math(KernelTable& table);
void add_activations(KernelTable& table);
void add_creation(KernelTable& table);
void add_reductions(KernelTable& table);
void add_shapes(KernelTable& table);
void add_indexing(KernelTable& table);
void add_products(KernelTable& table);
void add_convs(KernelTable& table);
void add_pools(KernelTable& table);
void add_norms(KernelTable& table);
void add_resize(KernelTable& table);
void add_sampling(KernelTable& table);
void add_recurrent(KernelTable& table);
void add_quantization(KernelTable& table);
void add_signals(KernelTable& table);
void add_control_flow(KernelTable& table);
void add_sequences(KernelTable& table);

inline constexpr double infinity = std::numeric_limits<double>::infinity();

/// Runs `op`, and returns its first result.
template <class O, class... Operands>
Array run(const O& op, Operands&&... operands) {
  auto result = apply<AnyBackend>(op, std::forward<Operands>(operands)...);
  if constexpr (std::same_as<decltype(result), AnyBackend::Primitive>)
    return result;
  else
    return std::move(result[0]);
}

/// Makes a kernel of a function that gives one output.
Kernel one(std::function<Array(Call&)> function);

Array unary(UnaryKind kind, Array x);
Array binary(BinaryKind kind, Array a, Array b);
Array clamped(Array x, Scalar low, Scalar high);
Array zeros(const Shape& shape, DType dtype);
Arrays split_into(const Array& x, std::int64_t dim, const Ints& lengths);
/// Pads one axis with `value`. A negative amount crops.
Array padded(Array x, std::size_t axis, std::int64_t before, std::int64_t after, const Array& value);
/// Floats for sums: f32 for 16-bit floats and small integers, and f64 for i32 and i64.
Array as_floats(const Array& x);

Ints ints_of(const Array& x);
std::vector<double> reals_of(const Array& x);
std::int64_t int_of(const Array& x);
double real_of(const Array& x);
/// i64 [values.size()].
Array list(const Ints& values);
/// A constant, unless an end of `range` is open.
Array whole_numbers(const op::Arange& range);
/// 0 to `count - 1`.
Array counting(SymInt count);
/// `values` in the dtype of `like`, with `trailing` axes of size 1 after their own.
Array factors(const std::vector<double>& values, const Array& like, std::size_t trailing = 0);

/// Returns `count`, unless a table of so many entries on the host would be unreasonable.
std::int64_t table_size(double count);
/// An axis that may also be one past the last.
std::size_t axis_or_end(std::int64_t axis, std::size_t rank);
/// The position of the string attribute `name` among `choices`. Throws, and names it, if it is none of them.
std::size_t choice(const Call& node, std::string_view name, std::initializer_list<std::string_view> choices);

/// The sliding window of a conv or a pool, from the node's attributes and `auto_pad`.
class Sliding {
 public:
  Sliding(const Call& node, const Shape& input, const Ints& kernel);

  std::size_t rank() const { return axes_.size(); }
  template <std::size_t Axes>
  PerAxis<Axes> kernel() const {
    return each<Axes>(&WindowAxis::kernel);
  }
  template <std::size_t Axes>
  PerAxis<Axes> stride() const {
    return each<Axes>(&WindowAxis::stride);
  }
  template <std::size_t Axes>
  PerAxis<Axes> dilation() const {
    return each<Axes>(&WindowAxis::dilation);
  }
  template <std::size_t Axes>
  Padding<Axes> padding() const {
    Padding<Axes> all;
    for (std::size_t i = 0; i < Axes; ++i) all.sides[i] = {axes_[i].before, axes_[i].after};
    return all;
  }

  bool rounds_up() const { return rounds_up_; }
  bool is_dilated() const;
  /// Whether no padding is more than half of the kernel.
  bool has_modest_padding() const;
  /// With the sizes of the input and the output. A trace that calls this holds for those sizes only.
  std::vector<WindowAxis> sized_axes() const;

 private:
  template <std::size_t Axes>
  PerAxis<Axes> each(std::int64_t WindowAxis::* field) const {
    PerAxis<Axes> sizes;
    for (std::size_t i = 0; i < Axes; ++i) sizes[i] = axes_[i].*field;
    return sizes;
  }

  /// How far a window can move along an axis of `size`.
  SymInt room(const WindowAxis& axis, SymInt size) const;

  Shape input_;
  bool rounds_up_;
  std::vector<WindowAxis> axes_;
};

/// The attribute `name`, which has `count` entries from `least` on, or else that many times `otherwise`.
Ints per_axis(const Call& node, std::string_view name, std::size_t count, std::int64_t otherwise, std::int64_t least);
Array convolved(const Call& node, Array x, const Array& weight, const std::optional<AnyBackend::Primitive>& bias);
ConvGeometry geometry_of(const Call& node, const Array& x, const Array& weight);
/// `a` times `b` or its transpose, plus `bias`, in integers. Returns `nullopt` unless both come from bytes.
std::optional<Array> product_of_dequantized(const Array& a, const Array& b, bool transposes_b,
                                            const std::optional<AnyBackend::Primitive>& bias);
std::optional<Array> conv_of_dequantized(const Call& node);

}  // namespace kiln::detail::onnx
