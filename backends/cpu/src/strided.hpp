#pragma once

#include "array.hpp"

/// Loops over several views of one shape.
namespace kiln::detail::cpu {

inline constexpr std::size_t most_operands = 4;
using Offsets = std::array<Index, most_operands>;

/// A loop nest over the operands, like ATen's `TensorIterator`: the axes are in the first operand's memory order, and
/// adjacent ones are merged where every operand's strides allow it.
struct Loops {
  Loops(std::initializer_list<const Array*> operands) : Loops(std::span(operands.begin(), operands.size())) {}
  explicit Loops(std::span<const Array* const> operands);

  /// Calls `run(offsets, count)` on pieces of the innermost axis, in parallel.
  void for_each_run(Index longest, Index work, Callback<const Offsets&, Index> run) const;

  const Offsets& inner_strides() const { return strides[rank - 1]; }

  std::size_t rank = 0;
  std::array<Index, max_rank> sizes{};
  std::array<Offsets, max_rank> strides{};
};

/// Gets a count, the output and the inputs, all contiguous.
using RunKernel = Callback<Index, void*, const void* const*>;

using Operands = std::span<const Array* const>;

/// Dense strides for an elementwise result, in the memory order of its inputs.
Dims strides_like(const Shape& result, Operands inputs);
/// `map` into an array whose strides are dense. It allocates nothing.
void map_into(const Array& out, Operands inputs, RunKernel kernel, Index work);

/// An elementwise op. The inputs broadcast to `result`, which reuses the memory of one of them if it can. `work` is one
/// element's cost, relative to a simple elementwise operation.
Array map(const TensorMeta& result, std::initializer_list<const Array*> inputs, RunKernel kernel, Index work = 1);

}  // namespace kiln::detail::cpu
