#include "traces.hpp"

namespace kiln::detail::onnx {
namespace {

/// The values to try for the first open size, and how much larger the next one's are. The first two are rarely a size
/// of the model itself, which could take a shortcut where two sizes are equal. The later sets suit a short context, and
/// pictures that must survive several strides.
struct Probes {
  std::array<std::int64_t, 4> values;
  std::int64_t step;
};
constexpr std::array<Probes, 3> probe_sets{{{{7, 11, 16, 22}, 6}, {{2, 3, 4, 5}, 0}, {{67, 131, 192, 226}, 6}}};

std::vector<Ints> sizes_to_try(const Probes& probes, std::size_t count) {
  const std::size_t corners = std::size_t{1} << count;
  std::vector<Ints> all(count > 0 ? corners + 2 : 1);
  for (std::size_t trace = 0; trace < all.size(); ++trace) {
    for (std::size_t i = 0; i < count; ++i)
      all[trace].push_back(probes.values[trace < corners ? trace >> i & 1 : 2 + (trace + i) % 2] +
                           static_cast<std::int64_t>(i) * probes.step);
  }
  return all;
}

bool have_the_same_nodes(const graph::Graph& a, const graph::Graph& b) {
  const auto are_alike = [](const graph::Graph::Node& x, const graph::Graph::Node& y) {
    return x.op.type() == y.op.type() && x.inputs == y.inputs && x.outputs == y.outputs;
  };
  return a.outputs() == b.outputs() && std::ranges::equal(a.nodes(), b.nodes(), are_alike);
}

void require_the_same_nodes(const Traces& traces) {
  require(have_the_same_nodes(traces.graphs[0], traces.graphs.back()),
          "the model runs other ops for the open sizes {} than for {}, as a loop over them does; give it fixed sizes",
          Dims(traces.sizes[traces.graphs.size() - 1]), Dims(traces.sizes[0]));
}

/// Adds a trace in which `axis`, or every axis, has the first of `candidates` that the model takes.
void add_trace(Traces& traces, const Traces::Tracer& trace, std::optional<std::size_t> axis, const Ints& candidates) {
  for (const std::int64_t size : candidates) {
    Ints sizes = axis ? traces.sizes[0] : Ints(traces.open_axes.size(), size);
    if (axis) sizes[*axis] = size;
    if (std::ranges::count(traces.sizes, sizes) > 0) return;
    try {
      traces.graphs.push_back(trace(sizes));
    } catch (const Error&) {
      continue;
    }
    traces.sizes.push_back(sizes);
    return require_the_same_nodes(traces);
  }
}

/// What is no polynomial shows at the extremes: `max(0, T - 6)` at the least size, `T / 64` at a large one, and
/// `min(H, W)` where one axis alone is extreme.
void add_extreme_traces(Traces& traces, const Traces::Tracer& trace) {
  const Ints large{4099, 1021, 509, 251, 127, 61};
  Ints small;
  while (std::ssize(small) < std::ranges::max(traces.sizes[0])) small.push_back(std::ssize(small) + 1);
  for (const Ints& candidates : {large, small}) {
    add_trace(traces, trace, std::nullopt, candidates);
    for (std::size_t axis = 0; axis < traces.open_axes.size(); ++axis) add_trace(traces, trace, axis, candidates);
  }
}

}  // namespace

Traces Traces::record(std::vector<std::size_t> open_axes, const Tracer& trace) {
  require(open_axes.size() <= 4, "at most 4 axes can be open");
  std::optional<Error> first_error;
  for (const Probes& probes : probe_sets) {
    Traces traces{open_axes, sizes_to_try(probes, open_axes.size()), {}};
    try {
      for (const Ints& sizes : traces.sizes) {
        traces.graphs.push_back(trace(sizes));
        require_the_same_nodes(traces);
      }
    } catch (const Error& error) {
      if (!first_error) first_error = error;
      continue;
    }
    if (!open_axes.empty()) add_extreme_traces(traces, trace);
    return traces;
  }
  throw Error(*first_error);
}

std::optional<Polynomial> Traces::through_corners(const Ints& values) const {
  Polynomial terms(values.begin(), values.begin() + (std::ptrdiff_t{1} << open_axes.size()));
  const bool is_constant = std::ranges::count(terms, terms[0]) == std::ssize(terms);
  const auto is_huge = [](std::int64_t value) { return value > 1LL << 40 || value < -(1LL << 40); };
  if (!is_constant && std::ranges::any_of(terms, is_huge)) return std::nullopt;
  // Along each axis in turn, two values become a slope and an intercept.
  for (std::size_t i = 0; i < open_axes.size(); ++i) {
    const std::size_t bit = std::size_t{1} << i;
    for (std::size_t term = 0; term < terms.size(); ++term) {
      if ((term & bit) != 0) continue;
      terms[term | bit] = (terms[term | bit] - terms[term]) / (sizes[bit][i] - sizes[0][i]);
      terms[term] -= terms[term | bit] * sizes[0][i];
    }
  }
  return terms;
}

double Traces::value_in(std::size_t trace, const Polynomial& terms) const {
  double sum = 0;
  for (std::size_t term = 0; term < terms.size(); ++term) {
    auto part = static_cast<double>(terms[term]);
    for (std::size_t i = 0; i < open_axes.size(); ++i)
      part *= (term >> i & 1) != 0 ? static_cast<double>(sizes[trace][i]) : 1;
    sum += part;
  }
  return sum;
}

std::optional<Polynomial> Traces::fit(const Ints& values) const {
  std::optional<Polynomial> terms = through_corners(values);
  for (std::size_t trace = 0; terms && trace < values.size(); ++trace) {
    if (value_in(trace, *terms) != static_cast<double>(values[trace])) return std::nullopt;
  }
  return terms;
}

}  // namespace kiln::detail::onnx
