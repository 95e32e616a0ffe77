#include "kiln/base/buffer_pool.hpp"
#include "kiln/models.hpp"
#include "support.hpp"

namespace kiln::test {
namespace {

std::map<std::string_view, int> op_counts;

/// Counts the ops that reach a backend.
struct Counting {
  using Primitive = Base::Primitive;
  static constexpr std::string_view name = "counting";

  static TensorMeta meta(const Primitive& x) { return Base::meta(x); }
  static TensorData read(const Primitive& x) { return Base::read(x); }
  static void sync(Device) {}

  template <Op O, class... Operands>
  static Result<Base, O> run(const O& op, Operands... operands) {
    ++op_counts[name_of(op)];
    return apply<Base>(op, std::move(operands)...);
  }
};

Tensor<Training, 0> long_chain(const Tensor<Training, 0>& x) {
  Tensor<Training, 0> y = x;
  for (int i = 0; i < 1'000'000; ++i) y = -y;
  return y;
}

}  // namespace

TEST_CASE("a chain of a million ops is differentiated, and dropped without a backward pass", "[autodiff]") {
  const auto x = Tensor<Training, 0>::full({}, 3).require_grad();
  CHECK(long_chain(x).backward().at(x).item() == 1);
  CHECK(long_chain(x).item() == 3);
}

TEST_CASE("forward passes without a backward pass keep nothing alive", "[autodiff]") {
  const auto x = Tensor<Training, 1>::ones({1 << 13}).require_grad();
  const std::size_t live_before = detail::buffer_pool::usage().live;
  for (int i = 0; i < 100'000; ++i) static_cast<void>(relu(x * x));
  CHECK(x.primitive().node.use_count() == 1);
  CHECK(detail::buffer_pool::usage().live == live_before);
}

TEST_CASE("training reaches the backward kernels, and skips gradients that nothing needs", "[autodiff]") {
  using B = Autodiff<Counting>;
  auto model = models::Cnn<B>::make({{1, 8, 8}, 3});
  nn::freeze(model, "conv2");
  op_counts.clear();
  optim::Adam<B>().step(model,
                        cross_entropy(model.forward(Tensor<B, 4>::randn({3, 1, 8, 8})), arange<B>(3)).backward());
  for (const auto& [name, count] : std::map<std::string_view, int>{{"conv", 2},
                                                                   {"conv_backward_input", 1},
                                                                   {"conv_backward_weight", 1},
                                                                   {"norm_backward", 2},
                                                                   {"max_pool_with_indices_backward", 2},
                                                                   {"activation_backward", 3},
                                                                   {"softmax_backward", 1},
                                                                   {"nll_loss_backward", 1},
                                                                   {"adam_step", 9},
                                                                   {"mul", 0}}) {
    INFO(name);
    CHECK(op_counts[name] == count);
  }
}

TEST_CASE("checkpoint keeps no inner value, and notices a step before the backward pass", "[autodiff]") {
  nn::Parameter<Training, 1> weight = Tensor<Training, 1>::ones({1 << 16});
  const std::size_t live_before = detail::buffer_pool::usage().live;
  const auto y = checkpoint([&] { return sum(exp(exp(weight))); });
  CHECK(detail::buffer_pool::usage().live == live_before);
  optim::SGD<Training>().step(weight, sum(weight).backward());
  CHECK_THROWS_WITH(y.backward(), says("optimizer step"));
}

TEST_CASE("stddev has a gradient of 0 where all values are equal", "[autodiff]") {
  const auto x = Tensor<Training, 2>::from({5, 5, 5, 1, 2, 3}, {2, 3}).require_grad();
  CHECK(stddev(x, 1).to_vector() == Floats{0, 1});
  CHECK(sum(stddev(x, 1)).backward().at(x).to_vector() == Floats{0, 0, 0, -0.5, 0, 0.5});
}

}  // namespace kiln::test
