#include "open_sizes.hpp"

#include <algorithm>

// Ops have no symbolic shape rule, so dependencies between sizes are found by running `infer` on resized operands.
namespace kiln::detail {
namespace {

using Marks = std::vector<std::uint64_t>;

constexpr std::uint64_t on_every_axis = 0x0101010101010101;

/// Factors, because multiples keep a reshape valid. The extreme ones move a size past the bounds of any slice.
constexpr std::array<std::int64_t, 4> growth_factors{0, 2, 1 << 10, std::int64_t{1} << 32};

/// `operands` with each axis that depends on one of `bits` multiplied by `factor`, and at least 1.
std::vector<TensorMeta> resized(std::vector<TensorMeta> operands, std::uint64_t bits, std::int64_t factor) {
  for (TensorMeta& operand : operands) {
    const std::uint64_t marks = OpenSizes::marks(operand.shape);
    Dims sizes = OpenSizes::unmarked(operand.shape).dims();
    for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
      if ((marks >> (8 * axis) & bits) == 0) continue;
      require(!__builtin_mul_overflow(std::max<std::int64_t>(sizes[axis], 1), factor, &sizes[axis]), "too large");
      sizes[axis] = std::max<std::int64_t>(sizes[axis], 1);
    }
    operand.shape = sizes;
  }
  return operands;
}

struct ProbeResult {
  /// For each result, a 1 in the byte of each axis that changed.
  Marks changed;
  bool could_grow = false;
};

ProbeResult probe(const graph::AnyOp& op, const std::vector<TensorMeta>& operands,
                  const std::vector<TensorDescription>& results, std::uint64_t bits) {
  ProbeResult outcome{Marks(results.size())};
  for (const std::int64_t factor : growth_factors) {
    try {
      const std::vector<TensorMeta> others = op.infer(resized(operands, bits, factor));
      outcome.could_grow = outcome.could_grow || factor > 1;
      for (std::size_t i = 0; i < results.size(); ++i) {
        for (std::size_t axis = 0; axis < results[i].shape.rank(); ++axis) {
          if (others[i].shape[axis] != results[i].shape[axis]) outcome.changed[i] |= std::uint64_t{1} << (8 * axis);
        }
      }
    } catch (const Error&) {
      continue;  // the graph will refuse such a size when it runs
    }
  }
  return outcome;
}

}  // namespace

Marks marks_of_results(const graph::AnyOp& op, const std::vector<TensorMeta>& operands,
                       const std::vector<TensorDescription>& results) {
  std::uint64_t bits = 0;
  for (const TensorMeta& operand : operands) {
    for (std::uint64_t rest = OpenSizes::marks(operand.shape); rest != 0; rest >>= 8U) bits |= rest & 0xFFU;
  }
  Marks marks(results.size());
  if (bits == 0) return marks;

  Marks explained(results.size());
  for (std::uint64_t bit = 1; bit <= bits; bit <<= 1U) {
    if ((bits & bit) == 0) continue;
    const ProbeResult alone = probe(op, operands, results, bit);
    for (std::size_t i = 0; i < results.size(); ++i) {
      marks[i] |= alone.changed[i] * bit;
      explained[i] |= alone.changed[i];
    }
  }
  // Sizes that must be equal can only change together. If that fails too, assume that every axis depends on them all.
  const ProbeResult together = probe(op, operands, results, bits);
  for (std::size_t i = 0; i < results.size(); ++i) {
    const std::size_t rank = results[i].shape.rank();
    const std::uint64_t every_axis = rank == 0 ? 0 : on_every_axis >> (8 * (max_rank - rank));
    marks[i] |= (together.could_grow ? together.changed[i] & ~explained[i] : every_axis) * bits;
  }
  return marks;
}

}  // namespace kiln::detail
