#include "kiln/graph.hpp"
#include "support.hpp"

namespace kiln::test {
namespace {

template <Backend B>
struct Rooted {
  std::vector<nn::Linear<B>> layers{nn::Linear<B>{{2, 2}}, nn::Linear<B>{{2, 2}}};

  Tensor<B, 2> forward(const Tensor<B, 2>& x, double factor = 1) const {
    return layers[1].forward(sqrt(factor * abs(layers[0].forward(x))));
  }
};

}  // namespace

TEST_CASE("the first NaN is named by its op and its layer", "[debug]") {
  Rooted<Training> model;
  const auto x = Tensor<Training, 2>::ones({3, 2});
  const auto bad_weight = Tensor<Training, 2>::full({2, 2}, NAN);
  {
    const debug::DetectAnomaly anomaly(model);
    CHECK(sum(model.forward(x)).backward().size() == 4);
    CHECK_THROWS_WITH(model.forward(x, -1), Catch::Matchers::StartsWith("sqrt gives NaN in f32 [3, 2]\n"
                                                                        "after the layer 'layers.0', Linear("));
    // The slope of the root at 0 is infinite, and meets the factor 0.
    const auto loss = sum(model.forward(x, 0));
    CHECK_THROWS_WITH(loss.backward(), says("the backward pass of mul gives NaN") &&
                                           says("was the backward pass of sqrt") && says("after the layer 'layers.0'"));
    model.layers[1].weight = bad_weight;
    CHECK_THROWS_WITH(model.forward(x), says("linear gives NaN") && says("already held one\nin the layer 'layers.1'"));
    CHECK_THROWS_WITH(inner(model).forward(x.inner()), says("in the layer Linear(in_features=2"));
  }
  CHECK(all(isnan(model.forward(x))).item());
}

TEST_CASE("a NaN is found in a second derivative, in a checkpoint and in a plan", "[debug]") {
  const auto zero = Tensor<Training, 1>::zeros({1}).require_grad();
  const auto root_of_square = [](const auto& x) { return sum(sqrt(square(x))); };
  const auto compiled =
      compile(nn::Linear<Base>{{1, 1}}, [](const auto& layer, const auto& x) { return log(-abs(layer.forward(x))); });
  const debug::DetectAnomaly anomaly;
  CHECK_THROWS_WITH(grad(root_of_square, zero), says("the backward pass of mul"));
  CHECK_THROWS_WITH(checkpoint(root_of_square, zero).backward(), says("the backward pass of mul"));
  CHECK_THROWS_WITH(compiled.forward(Tensor<Base, 1>::ones({1})), says("log gives NaN"));
}

TEST_CASE("watchers may end in any order, and lose no tensor", "[debug]") {
  auto x = Tensor<Base, 1>::from({1, NAN}, {2});
  auto profiler = std::make_unique<debug::Profiler>();
  profiler = std::make_unique<debug::Profiler>();
  exp(x);
  CHECK(profiler->costs().size() == 1);
  auto anomaly = std::make_unique<debug::DetectAnomaly>();
  profiler.reset();
  CHECK_THROWS_WITH(x.at(0) = 7, says("gives NaN"));
  anomaly.reset();
  CHECK(x[0].item() == 1);
}

TEST_CASE("the profiler counts each op once, with its results and its backward pass", "[debug]") {
  const Rooted<Training> model;
  const auto x = Tensor<Training, 2>::ones({8, 2});
  const debug::Profiler profiler;
  CHECK(sum(transpose(model.forward(x))).backward().size() == 4);
  std::map<std::string, debug::OpCost> costs;
  for (const debug::OpCost& cost : profiler.costs()) costs[cost.op] = cost;
  CHECK(costs.at("linear").calls == 2);
  CHECK(costs.at("linear").bytes == 2 * std::int64_t{64});
  CHECK(costs.at("linear").seconds > 0);
  CHECK(costs.at("linear backward").calls == 2);
  CHECK(costs.at("permute").bytes == 0);
  CHECK(!costs.contains("matrix_product"));
  CHECK_THAT(profiler.table(), says("sqrt backward") && says("total") && says("100.0%"));
}

}  // namespace kiln::test
