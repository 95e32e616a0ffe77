#include <catch2/catch_get_random_seed.hpp>

#include "kiln/autocast.hpp"
#include "libtorch/src/onednn/envelope.hpp"
#include "support.hpp"

// Convs in f32 and bf16 against f64, with guard pages. LibTorch gives oneDNN only those within an envelope, and never
// f64. KILN_SWEEP_DRAWS sets how many shapes each test draws.
namespace kiln::test {
namespace {

template <std::size_t Axes>
void check_conv(const Shape& input, const Shape& filters, const ConvOptions<Axes>& options) {
  INFO(fmt::format("x {}, weight {}, {}", input, filters, options));
  using Operand = Tensor<Base, Axes + 2>;
  const GuardPages guard;
  const Operand x = Operand::uniform(input, -1, 1);
  const Operand weight = Operand::uniform(filters, -1, 1);
  const Operand grad = Operand::uniform(conv_geometry(options, {input}, {filters}).output(), -1, 1);
  const auto bias = Tensor<Base, 1>::uniform({filters[0]}, -1, 1);
  const auto results = [&](DType dtype) {
    const Operand in = x.to(dtype);
    const Operand w = weight.to(dtype);
    return std::array{call<Operand>(op::Conv<Axes>{options}, in, w, std::optional(bias.to(dtype))),
                      call<Operand>(op::ConvBackwardInput<Axes>{options}, in, w, grad.to(dtype)),
                      call<Operand>(op::ConvBackwardWeight<Axes>{options}, in, w, grad.to(dtype))};
  };
  const auto found = results(DType::f32);
  const auto expected = results(DType::f64);
  for (std::size_t i = 0; i < found.size(); ++i) {
    INFO((std::array{"y", "dx", "dw"}[i]));
    // The terms are up to 1, and may cancel.
    const double allowed = 1e-4 * item<double>(max(abs(expected[i]))) + 1e-6;
    CHECK(item<double>(max(abs(found[i].to(DType::f64) - expected[i]))) <= allowed);
  }

  const auto passes = [&]<class B>(std::type_identity<B>, const Operand& in, const Operand& w, const Operand& dy) {
    return std::array{
        Operand(apply<B>(op::Conv<Axes>{options}, in.primitive(), w.primitive(), std::nullopt)),
        Operand(apply<B>(op::ConvBackwardInput<Axes>{options}, in.primitive(), w.primitive(), dy.primitive())),
        Operand(apply<B>(op::ConvBackwardWeight<Axes>{options}, in.primitive(), w.primitive(), dy.primitive()))};
  };
  const Operand in = bf16_noise<Axes + 2>(input);
  const Operand w = bf16_noise<Axes + 2>(filters);
  const Operand dy = bf16_noise<Axes + 2>(grad.shape());
  const auto mixed = passes(std::type_identity<Autocast<Base>>(), in, w, dy);
  const auto exact = passes(std::type_identity<Base>(), in.to(DType::f64), w.to(DType::f64), dy.to(DType::f64));
  for (std::size_t i = 0; i < mixed.size(); ++i) {
    INFO((std::array{"y", "dx", "dw"}[i]) << " in bf16");
    CHECK(is_rounded_once(mixed[i], exact[i]));
  }
}

class Sweep {
 public:
  Sweep() : random_(Catch::getSeed()) { seed(Catch::getSeed()); }

  static int draws() {
    const char* given = std::getenv("KILN_SWEEP_DRAWS");
    return given != nullptr ? std::stoi(given) : 40;
  }

  /// As in common networks. With `strays`, each choice may be an odd one instead.
  template <std::size_t Axes>
  bool check_one(double strays) {
    const auto pick = [&](const Ints& usual, const Ints& odd) {
      return one_of(random_.uniform() < strays ? odd : usual);
    };
    const std::int64_t kernel = one_of(Axes == 3 ? Ints{1, 2, 3, 3} : Ints{1, 2, 3, 3, 3, 4, 5, 7});
    const std::int64_t stride = kernel == 1 ? 1 : one_of({1, 2});
    const auto [groups, inputs, outputs] = std::vector<std::array<std::int64_t, 3>>{
        {1, 16, 16}, {1, 32, 48}, {1, 64, 16}, {1, 1, 16}, {1, 3, 32}, {2, 16, 16},
        {16, 4, 4},  {24, 1, 1},  {32, 1, 1},  {1, 8, 8},  {1, 24, 8}, {1, 8, 40}}[random_.below(12)];
    ConvOptions<Axes> options{.groups = pick({groups}, {1, 2, 3, 17})};
    Dims filters{options.groups * pick({outputs}, {1, 2, 4, 11}), pick({inputs}, {1, 2, 3, 7, 8, 15})};
    Dims input{one_of({1, 2, 3}), options.groups * filters[1]};
    for (std::size_t axis = 0; axis < Axes; ++axis) {
      filters.push_back(pick({kernel}, Axes == 3 ? Ints{1, 2, 4} : Ints{1, 2, 3, 9}));
      options.stride[axis] = pick({stride}, {1, 2, 3, 4});
      options.dilation[axis] = pick({1}, Axes == 3 ? Ints{2} : Ints{2, 3, 8});
      const std::int64_t reach = options.dilation[axis] * (filters[axis + 2] - 1);
      const std::int64_t before = pick({0, reach / 2, reach / 2}, {1, reach});
      options.padding.sides[axis] = {before, pick({before, before, reach / 2}, {0, reach})};
      const std::int64_t size = pick(Axes == 3 ? Ints{7, 8, 9} : Ints{7, 8, 14, 16, 17, 29}, {1, 2, 3, 6});
      input.push_back(std::max(size, reach + 1 - before - options.padding.sides[axis].after));
    }
    check_conv<Axes>(input, filters, options);
    return detail::onednn::is_within_envelope(conv_geometry(options, {input}, {filters}),
                                              detail::onednn::ConvPass::forward);
  }

  /// Returns how many were within the envelope.
  int run(double strays) {
    int within = 0;
    for (int draw = 0; draw < draws(); ++draw)
      within += (draw % 5 == 0   ? check_one<1>(strays)
                 : draw % 5 == 1 ? check_one<3>(strays)
                                 : check_one<2>(strays))
                    ? 1
                    : 0;
    return within;
  }

 private:
  std::int64_t one_of(const Ints& choices) { return choices[random_.below(std::ssize(choices))]; }

  Generator random_;
};

}  // namespace

TEST_CASE("convs of common shapes are right", "[sweep]") { CHECK(Sweep().run(0) > Sweep::draws() / 4); }
TEST_CASE("convs at the edge of oneDNN's envelope are right", "[sweep]") { Sweep().run(0.1); }
TEST_CASE("convs of odd shapes are right", "[sweep]") { CHECK(Sweep().run(0.7) < Sweep::draws() / 4); }

TEST_CASE("a strided 1x1 conv is right whether or not it reads the last pixel", "[sweep]") {
  check_conv<2>({2, 32, 14, 15}, {48, 32, 1, 1}, {.stride = 2});
  check_conv<2>({1, 16, 23, 7}, {16, 16, 1, 1}, {.stride = {3, 1}});
  check_conv<1>({2, 16, 30}, {32, 16, 1}, {.stride = 2});
}

TEST_CASE("3-D convs over half a vector of channels are right", "[sweep]") {
  const auto [inputs, outputs] = GENERATE(std::pair(8, 8), std::pair(24, 8), std::pair(8, 40));
  check_conv<3>({1, inputs, 7, 8, 9}, {outputs, inputs, 3, 3, 3}, {.padding = 1});
  ConvOptions<3> uneven{.stride = 2};
  uneven.padding.sides = {{{0, 1}, {1, 1}, {1, 0}}};
  check_conv<3>({2, inputs, 9, 7, 8}, {outputs, inputs, 3, 3, 3}, uneven);
}

// Backends keep a packed copy of a weight that is used again.
TEST_CASE("a weight gives the same bits each time, and follows its updates", "[sweep]") {
  seed(Catch::getSeed());
  const auto check = []<std::size_t Rank>(const Sizes<Rank>& input, const Sizes<Rank>& shape, const auto& layer) {
    const GuardPages guard;
    const auto x = Tensor<Base, Rank>::randn(input);
    auto weight = Tensor<Base, Rank>::randn(shape);
    INFO(fmt::format("x {}, weight {}", x.shape(), weight.shape()));
    for (int update = 0; update < 2; ++update) {
      const TensorData first = layer(x, weight).data();
      for (int again = 0; again < 2; ++again) CHECK(error_of(layer(x, weight).data(), first) == 0);
      CHECK(error_of(first, layer(x.to(DType::f64), weight.to(DType::f64)).data()) < 1e-4);
      weight = relu(std::move(weight));  // in place
    }
  };
  const auto same = [](const auto& x, const auto& w) { return conv2d(x, w, {.padding = "same"}); };
  check(Sizes<4>{1, 144, 14, 13}, {80, 144, 3, 3}, same);
  check(Sizes<4>{2, 128, 7, 9}, {208, 128, 1, 1}, same);
  const auto strided = [](const auto& x, const auto& w) { return conv2d(x, w, {.stride = 2}); };
  check(Sizes<4>{1, 48, 15, 15}, {64, 48, 3, 3}, strided);
  check(Sizes<4>{1, 128, 14, 15}, {208, 128, 1, 1}, strided);
  check(Sizes<3>{1, 96, 50}, {64, 96, 3}, [](const auto& x, const auto& w) { return conv1d(x, w); });
  const auto dense = [](const auto& x, const auto& w) { return linear(x, w); };
  check(Sizes<2>{20, 4100}, {100, 4100}, dense);
  check(Sizes<2>{37, 300}, {530, 300}, dense);
}

// On some processors, LibTorch has these computed as convs.
TEST_CASE("large linear layers are right with the weight in either layout", "[sweep]") {
  seed(Catch::getSeed());
  Generator sizes(Catch::getSeed());
  const GuardPages guard;
  const auto x = Tensor<Base, 3>::randn({3, 120 + sizes.below(50), 16 * (27 + sizes.below(9))});
  const auto weight = Tensor<Base, 2>::randn({16 * (27 + sizes.below(9)), x.size(2)});
  const auto bias = Tensor<Base, 1>::randn({weight.size(0)});
  const auto by_columns = Tensor<Base, 2>::from(transpose(weight).data());
  INFO(fmt::format("x {}, weight {}", x.shape(), weight.shape()));
  const TensorData expected = linear(x.to(DType::f64), weight.to(DType::f64), bias.to(DType::f64)).data();
  CHECK(error_of(linear(x, weight, bias).data(), expected) < 1e-5);
  CHECK(error_of(linear(x, transpose(by_columns), bias).data(), expected) < 1e-5);
  CHECK(error_of((matmul(x, by_columns) + bias).data(), expected) < 1e-5);
}

TEST_CASE("convs that oneDNN gets wrong are kept from it", "[sweep]") {
  const auto check = [](const Shape& input, const Shape& filters, const ConvOptions<2>& options) {
    using enum detail::onednn::ConvPass;
    for (const auto pass : {forward, input_gradient, weight_gradient})
      CHECK_FALSE(detail::onednn::is_within_envelope(conv_geometry(options, {input}, {filters}), pass));
    check_conv<2>(input, filters, options);
  };
  check({64, 3, 32, 32}, {4, 3, 1, 1}, {.stride = 2});
  check({3, 15, 30, 12}, {1, 15, 1, 1}, {.stride = 2});
  check({2, 8, 1, 64}, {4, 8, 1, 3}, {.stride = {1, 2}, .padding = {0, 16}, .dilation = {1, 16}});
  check({2, 1, 9, 2}, {16, 1, 3, 3}, {.stride = {1, 2}, .padding = 1});
}

}  // namespace kiln::test
