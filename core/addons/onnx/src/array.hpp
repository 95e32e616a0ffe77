#pragma once

#include <algorithm>

#include "kiln/base/random.hpp"
#include "kiln/onnx/graph.hpp"

/// What stands behind an `Array`, and ONNX's element types.
namespace kiln::detail::onnx {

using kiln::onnx::AnyBackend;
using kiln::onnx::Array;
using Arrays = std::vector<Array>;
using Ints = std::vector<std::int64_t>;
using Sizes = std::vector<SymInt>;

/// The operands of a `DequantizeLinear` of 8-bit integers, with one scale or one for each entry of `axis`.
struct Dequantized {
  Array steps;
  Array scale;
  std::optional<Array> zero_point;
  std::int64_t axis;
};

struct ArrayState {
  TensorMeta meta;
  /// One of these two, `open_sizes` or `as_bytes` is set for a tensor. `on_backend` is made when it is needed.
  std::optional<TensorData> on_host = {};
  AnyHandle on_backend = {};
  /// The values of a short list of integers, if a graph is being recorded and some of them are open sizes.
  Sizes open_sizes = {};
  /// Set if it is one of ONNX's sequences, and no tensor.
  std::optional<Arrays> items = {};
  /// For int8 weights: their values plus 128 as u8, which is how the integer product takes them.
  std::optional<TensorData> as_bytes = {};
  /// What it was made from, so that a product can take the integers instead.
  std::optional<Dequantized> dequantized = {};
};

inline constexpr int int8_offset = 128;

Array wrap(AnyHandle x);
AnyHandle backend_primitive(Array x);
Array constant(TensorData data);
/// A short list of integers, or a single one, that may have open sizes.
Array of_sizes(Sizes values, const TensorMeta& meta);
/// The values of `x` as integers. Those that are open sizes stay so.
Sizes sizes_in(const Array& x);
/// int8 values from their `as_bytes`. They are widened to i32 only if an operator needs that.
Array shifted_constant(TensorData bytes);
Array sequence(Arrays items);
const Arrays& items_of(const Array& x);

/// The result of `op`, if it is small, needs no kernel, and has its operands on the host.
std::optional<Array> compute_on_host(const graph::AnyOp& op, const std::vector<AnyBackend::Primitive>& operands);

/// One of ONNX's element types that Kiln has or can hold.
struct ElementType {
  int number;
  DType held_in;
  int bits;
  bool is_signed = true;

  /// Throws, with the type's name, if Kiln cannot hold it.
  static const ElementType& numbered(std::int64_t number);
  static const ElementType& of(DType dtype);
  static const ElementType& of(const Array& x) { return x.narrow_type != 0 ? numbered(x.narrow_type) : of(x.dtype()); }

  bool is_narrow() const { return std::cmp_less(bits, 8 * size_of(held_in)); }
  std::int64_t highest() const { return static_cast<std::int64_t>(UINT64_MAX >> (64 - bits + int{is_signed})); }
  std::int64_t lowest() const { return is_signed ? -highest() - 1 : 0; }

  /// `x`, whose values are in range, as this type.
  Array holding(const Array& x) const;
  /// `x` as this type, with integers wrapped around into its range.
  Array wrapping(const Array& x) const;
};

std::string type_name(std::int64_t number);

}  // namespace kiln::detail::onnx
