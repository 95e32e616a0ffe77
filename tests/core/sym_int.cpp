#include "kiln/graph.hpp"
#include "support.hpp"

namespace kiln::test {
namespace {

/// Arithmetic on two sizes that the seed decides. With `branches`, it compares them too.
SymInt random_size(std::uint64_t seed, SymInt a, SymInt b, bool branches) {
  Generator generator(seed);
  std::vector<SymInt> known{a, b, 1, 2, 3, -4};
  const auto any = [&] { return known[generator.below(std::ssize(known))]; };
  for (int step = 0; step < 8; ++step) {
    const SymInt x = generator.below(2) == 0 ? known.back() : any();
    const SymInt y = any();
    const SymInt divisor = sym_max(y, 1);
    const std::array results{x + y, x - y, x * (y % 5), x / divisor, x % divisor, sym_min(x, y), sym_max(x, y), x / -3};
    known.push_back(results[generator.below(std::ssize(results))]);
    if (!branches || generator.below(3) != 0) continue;
    const std::int64_t test = generator.below(3);
    if (test == 0 ? 2 * x < 3 * y : test == 1 ? x >= y : x == y) known.back() += 7;
  }
  return known.back();
}

}  // namespace

TEST_CASE("a saved formula has the value of the arithmetic that made it, wherever its conditions hold", "[graph]") {
  const bool branches = GENERATE(false, true);
  int accepted = 0;
  for (std::uint64_t seed = 0; seed < 150; ++seed) {
    graph::Recorder recorder;
    const auto x = recorder.input_at<graph::Capture, 2>("x", {-1, -1}, {1 + seed % 5, 1 + seed % 7});
    recorder.output("y", Tensor<graph::Capture, 0, Int>::full({}, random_size(seed, x.size(0), x.size(1), branches)));
    const graph::Graph graph = graph::parse_graph(graph::graph_text(recorder.graph()));
    for (const std::int64_t a : {1, 2, 3, 10}) {
      for (const std::int64_t b : {1, 2, 5, 33}) {
        INFO("seed " << seed << " at " << a << ", " << b << "\n" << graph::graph_text(graph));
        try {
          const auto outputs = graph::execute<Base>(graph, {{"x", Tensor<Base, 2>::zeros({a, b}).primitive()}});
          CHECK(Base::read(outputs.at("y")).item<std::int64_t>() == random_size(seed, a, b, branches).example());
          ++accepted;
        } catch (const Error& error) {
          CHECK(branches);
          CHECK_THAT(error.what(), says("the graph needs") || says("the input 'x' is fed"));
        }
      }
    }
  }
  CHECK(accepted > 1000);
}

TEST_CASE("a formula stays short however often it is used in itself", "[graph]") {
  graph::Recorder recorder;
  const auto halved_often = [](auto size) {
    for (int i = 0; i < 100; ++i) size = size - size / 50;
    return size;
  };
  const auto x = recorder.input_at<graph::Capture, 1>("x", {-1}, {60});
  const auto nested = [](SymInt size) {
    for (int i = 0; i < 100; ++i) size = sym_max(size - size / 50, size % 7);
    return size;
  };
  recorder.output("y", arange<graph::Capture>(nested(x.size(0))));
  const std::string text = graph::graph_text(recorder.graph());
  CHECK(text.size() < 20'000);
  const graph::Graph graph = graph::parse_graph(text);
  CHECK(graph.infer({{"x", {{5000}}}})[graph.value("y").id].shape == Shape{nested(5000)});

  // A sum of too many terms fixes its sizes instead.
  recorder.output("z", arange<graph::Capture>(halved_often(x.size(0))));
  CHECK_THROWS_WITH(recorder.graph().infer({{"x", {{5000}}}}), says("the graph needs") || says("must be [60]"));
}

}  // namespace kiln::test
