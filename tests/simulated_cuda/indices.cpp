#include <future>

#include "on_gpu.hpp"

namespace kiln::test {
namespace {

using Indices = Tensor<Base, 1, Int>;

}  // namespace

TEST_CASE("a bad index from the host fails its own call, without a wait", "[cuda]") {
  const RunningOn gpu(Device::cuda());
  const auto table = Tensor<Base, 1>::from({10, 11, 12}, {3});
  const auto indices = Indices::from({2, -1, 7}, {3});
  CHECK_THROWS_WITH(index_select(table, 0, indices), says("7"));
  CHECK_THROWS_WITH(cross_entropy(Tensor<Base, 2>::zeros({3, 3}), Indices::full({3}, 3)), says("label"));
  const auto good = index_select(table, 0, slice(indices, 0, 0, 2));
  CHECK(take_counts().waits == 0);
  CHECK(good.to_vector() == Floats{12, 12});
}

TEST_CASE("of two requests on two threads, only the one with the bad index fails", "[cuda]") {
  const RunningOn gpu(Device::cuda());
  const auto table = Tensor<Base, 1>::from({10, 11, 12}, {3});
  auto bad = std::async(std::launch::async, [&] { return index_select(table, 0, Indices::from({7}, {1})); });
  bad.wait();
  CHECK(index_select(table, 0, Indices::from({1}, {1})).item() == 11);
  CHECK_THROWS_WITH(bad.get(), says("7"));
}

TEST_CASE("indices that a GPU has computed are checked as they are now", "[cuda]") {
  const RunningOn gpu(Device::cuda());
  const auto table = Tensor<Base, 1>::from({10, 11, 12}, {3});
  // The sum takes the memory of its first operand.
  CHECK_THROWS_WITH(index_select(table, 0, Indices::from({0, 1}, {2}) + Indices::from({0, 8}, {2})), says("9"));
  CHECK(take_counts().waits == 1);
  CHECK(index_select(table, 0, Indices::from({9}, {1}) - 8).item() == 11);
}

TEST_CASE("operands on two devices are refused", "[cuda]") {
  const auto x = Tensor<Base, 1>::ones({2}, {.device = Device::cuda(0)});
  CHECK_THROWS_WITH(x + x.to(Device::cuda(1)), says("cuda:1"));
  // Kiln's own check is left out here, to show that the simulation has one.
  CHECK_THROWS_WITH(apply<Base>(op::Binary{BinaryKind::add}, x.primitive(), x.to(Device::cpu()).primitive()),
                    says("has operands on"));
  CHECK_THROWS_WITH(x.to(Device::cuda(2)), says("the last GPU is cuda:1"));
}

}  // namespace kiln::test
