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

/// One more trace, at the largest of some sizes that the model takes, shows what only changes there, such as `T / 64`.
void add_large_trace(Traces& traces, const std::function<graph::Graph(const Ints&)>& trace) {
  for (const std::int64_t size : {4099, 1021, 509, 251, 127, 61}) {
    const Ints sizes(traces.open_axes.size(), size);
    try {
      traces.graphs.push_back(trace(sizes));
    } catch (const Error&) {
      continue;
    }
    traces.sizes.push_back(sizes);
    return;
  }
}

void require_the_same_nodes(const Traces& traces) {
  require(have_the_same_nodes(traces.graphs[0], traces.graphs.back()),
          "the model runs other ops for the open sizes {} than for {}, as a loop over them does; give it fixed sizes",
          Dims(traces.sizes[traces.graphs.size() - 1]), Dims(traces.sizes[0]));
}

}  // namespace

Traces Traces::record(std::vector<std::size_t> open_axes, const std::function<graph::Graph(const Ints&)>& trace) {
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
    if (!open_axes.empty()) add_large_trace(traces, trace);
    require_the_same_nodes(traces);
    return traces;
  }
  throw Error(*first_error);
}

std::optional<Polynomial> Traces::fit(const Ints& values) const {
  Polynomial terms(std::size_t{1} << open_axes.size());
  if (std::ranges::count(values, values[0]) == std::ssize(values)) {
    terms[0] = values[0];
    return terms;
  }
  if (std::ranges::any_of(values, [](std::int64_t value) { return value > 1LL << 40 || value < -(1LL << 40); }))
    return std::nullopt;
  // Along each axis in turn, two values become a slope and an intercept.
  std::copy_n(values.begin(), terms.size(), terms.begin());
  for (std::size_t i = 0; i < open_axes.size(); ++i) {
    const std::size_t bit = std::size_t{1} << i;
    for (std::size_t term = 0; term < terms.size(); ++term) {
      if ((term & bit) != 0) continue;
      terms[term | bit] = (terms[term | bit] - terms[term]) / (sizes[bit][i] - sizes[0][i]);
      terms[term] -= terms[term | bit] * sizes[0][i];
    }
  }
  for (std::size_t trace = 0; trace < values.size(); ++trace) {
    double sum = 0;
    for (std::size_t term = 0; term < terms.size(); ++term) {
      auto part = static_cast<double>(terms[term]);
      for (std::size_t i = 0; i < open_axes.size(); ++i)
        part *= (term >> i & 1) != 0 ? static_cast<double>(sizes[trace][i]) : 1;
      sum += part;
    }
    if (sum != static_cast<double>(values[trace])) return std::nullopt;
  }
  return terms;
}

}  // namespace kiln::detail::onnx
