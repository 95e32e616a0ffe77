#include "kiln/graph.hpp"
#include "support.hpp"

namespace kiln::test {

TEST_CASE("assigning to a part broadcasts, keeps the dtype, and leaves copies alone", "[subscript]") {
  using namespace indexing;
  auto x = Tensor<Base, 2>::zeros({2, 3});
  const auto before = x;
  x.at(Slice(), 1) = 2;
  x.at(0) += Tensor<Base, 1>::from({1, 2, 3}, {3}, {DType::f64});
  x.at(x > 2) *= -1;
  x.at(Slice(), Slice(1)) = x.index(Slice(), Slice(None, -1));
  CHECK(x.to_vector() == Floats{1, 1, -4, 0, 0, 2});
  CHECK(before.to_vector() == Floats(6, 0));

  auto seen = Tensor<Base, 1, Bool>::zeros({3});
  seen.at(Tensor<Base, 1, Int>::from({2, 2}, {2}, {DType::u8})) = true;
  CHECK(cast<Int>(seen).to_vector() == Ints{0, 0, 1});
}

TEST_CASE("a subscript that does not fit is named, and changes nothing", "[subscript]") {
  using namespace indexing;
  auto x = Tensor<Base, 2, Int>::ones({2, 3});
  CHECK_THROWS_WITH(x.index(0, 3), says("index: dim 1 of [2, 3] has no entry 3"));
  CHECK_THROWS_WITH(x[Slice(None, None, -1)], says("step"));
  CHECK_THROWS_WITH(x[sum(x, 0) > 0], says("the mask [3] does not fit [2, 3]"));
  CHECK_THROWS_WITH(x.at(0) = sum(x, 1), says("[2]") && says("[3]"));
  CHECK_THROWS_WITH(x.at(0) = x, says("the values [2, 3] do not fit the [3]"));
  CHECK_THROWS_WITH(x.at(sum(x, 1)) = 0, says("3"));
  CHECK_THROWS_WITH(x.at(0) = 0.5, says("0.5"));
  CHECK(x.to_vector() == Ints(6, 1));
}

TEST_CASE("subscripts and the shapes of other tensors keep sizes open", "[subscript]") {
  using namespace indexing;
  graph::Recorder recorder;
  auto x = recorder.input_at<graph::Capture, 2>("x", {-1, 2}, {5, 2});
  x.at(Slice(1), 0) = x[-1][1];
  recorder.output("y", reshape(flatten<0>(x), x.shape()) + expand(x[0], x.shape()));
  const auto given = Tensor<Base, 2>::from({1, 2, 3, 4}, {2, 2});
  const auto outputs = graph::execute<Base>(recorder.graph(), {{"x", given.primitive()}});
  CHECK(Base::read(outputs.at("y")).to_vector<float>() == Floats{2, 4, 5, 6});
}

}  // namespace kiln::test
