#pragma once

#include "backend.hpp"
#include "kiln/base/open_sizes.hpp"
#include "kiln/graph/any_op.hpp"

namespace kiln::detail::realtime {

/// Throws `Untraceable` unless the formula is linear in the one open size.
ByPosition by_position(const Formula& formula);

/// Adds the steps of the ops that depend on a token's position, as `SpecialSteps`.
struct PositionSteps {
  const OpenSizes* sizes;
  Steps* steps;
  /// The steps read it when they run.
  const Index* position;
  std::span<const Array> caches;

  std::vector<Place> operator()(const graph::AnyOp& op, const std::vector<Place>& operands) const;

 private:
  ByPosition of(SymInt size) const { return by_position(sizes->formula_of(size)); }
  /// Whether `range` goes along the positions of `x`, which is a whole cache.
  bool is_along_a_cache(const op::Slice& range, const Place& x) const;

  std::vector<Place> counted(const op::Arange& op) const;
  std::vector<Place> written(const op::Slice& range, const Place& cache, const Place& values) const;
  std::vector<Place> filled_part(const op::Slice& range, Place cache) const;
  std::vector<Place> attended(const op::Attention& op, const Place& query, const Place& key, const Place& value) const;
};

}  // namespace kiln::detail::realtime
