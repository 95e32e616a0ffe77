#include <ATen/ATen.h>
#undef CHECK  // LibTorch's logging has a macro of this name

#include "kiln/libtorch/interop.hpp"
#include "support.hpp"

namespace kiln::test {
namespace {

using namespace indexing;

at::indexing::TensorIndex twin_of(int entry) { return entry; }
at::indexing::TensorIndex twin_of(NoneType) { return at::indexing::None; }
at::indexing::TensorIndex twin_of(EllipsisType) { return at::indexing::Ellipsis; }
at::indexing::TensorIndex twin_of(const AnyTensor auto& indices) { return to_aten(indices.inner()); }
at::indexing::TensorIndex twin_of(const Slice& slice) {
  const auto bound = [](const Bound& given) -> std::optional<c10::SymInt> {
    if (!given.value) return std::nullopt;
    return given.value->example();
  };
  return at::indexing::Slice(bound(slice.start), bound(slice.stop), bound(slice.step));
}

/// Reads and writes a tensor [3, 4, 5].
void check_subscript(const auto&... indices) {
  using Block = Tensor<Training, 3>;
  const Block x = Block::randn({3, 4, 5}, {DType::f64});
  const auto part = x.index(indices...);
  CHECK(at::equal(to_aten(part.inner()), to_aten(x.inner()).index({twin_of(indices)...})));

  const auto written = [&](Block whole, const auto& values) {
    whole.at(indices...) = values;
    return whole;
  };
  const auto values = randn_like(part);
  const at::Tensor expected = to_aten(x.inner()).clone().index_put_({twin_of(indices)...}, to_aten(values.inner()));
  CHECK(at::equal(to_aten(written(x, values).inner()), expected));
  CHECK(equal(x.index(indices...), part));
  const auto both = [&](const Block& whole, const auto& given) {
    return written(whole, given * whole.index(indices...));
  };
  CHECK(gradcheck({.tolerance = 1e-5}, both, x, values).mismatch.empty());
}

}  // namespace

TEST_CASE("subscripts read and write what ATen's do", "[subscript]") {
  seed(1);
  const auto pair = Tensor<Training, 1, Int>::from({2, -3}, {2});
  const auto mask = Tensor<Training, 2>::randn({4, 5}) > 0;
  check_subscript(-1);
  check_subscript(1, 2, -2);
  check_subscript(Ellipsis);
  check_subscript(Slice(1), None, Slice(None, -1, 2), 0);
  check_subscript(None, Ellipsis, Slice(9));
  check_subscript(pair, Slice(1, 3), unsqueeze(pair, 1));
  check_subscript(0, Slice(), pair);
  check_subscript(Slice(), pair, pair, None);
  check_subscript(Slice(1), mask);
  check_subscript(Ellipsis, mask[0]);
}

}  // namespace kiln::test
