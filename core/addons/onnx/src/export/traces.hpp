#pragma once

#include "array.hpp"
#include "kiln/graph/graph.hpp"

namespace kiln::detail::onnx {

/// A number as a sum of products of the open sizes. Bit `i` of a coefficient's position says that size `i` is a factor.
using Polynomial = Ints;

/// One model, traced at several open sizes. Its code reads sizes as plain numbers, so comparing the traces is how to
/// find what depends on them.
struct Traces {
  using Tracer = std::function<graph::Graph(const Ints& sizes)>;

  /// The axes of the inputs that are open.
  std::vector<std::size_t> open_axes;
  /// The open sizes of each trace. First come all combinations of two values for each, and then some to check against.
  std::vector<Ints> sizes;
  /// They have the same nodes and values.
  std::vector<graph::Graph> graphs;

  /// Throws what `trace` throws if it fails for all the sizes that are tried.
  static Traces record(std::vector<std::size_t> open_axes, const Tracer& trace);

  /// The polynomial that has these values in the traces, if there is one.
  std::optional<Polynomial> fit(const Ints& values) const;
  /// The one that has them in the first traces, which are the combinations of two values.
  std::optional<Polynomial> through_corners(const Ints& values) const;
  double value_in(std::size_t trace, const Polynomial& terms) const;
};

}  // namespace kiln::detail::onnx
