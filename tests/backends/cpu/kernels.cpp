#include <catch2/catch_get_random_seed.hpp>

#include "kiln/base/buffer_pool.hpp"
#include "kiln/base/machine.hpp"
#include "kiln/graph/any_op.hpp"
#include "kiln/models.hpp"
#include "support.hpp"

// The conformance suite is too small to reach Winograd, blocking, threads and fusion. Here f32 runs on such sizes,
// against the f64 kernels, which the suite has checked and which fuse nothing.
namespace kiln::test {
namespace {

class WithThreads {
 public:
  explicit WithThreads(int count) { Cpu::set_threads(count); }
  ~WithThreads() { Cpu::set_threads(before_); }

 private:
  int before_ = Cpu::threads();
};

/// Compares `function`, with and without tracking, and its gradients.
template <class... T>
void check_against_f64(const auto& function, const T&... inputs) {
  const auto results = [&](DType dtype) {
    const auto with_gradients = [&](const auto&... leaves) {
      const auto y = function(leaves...);
      const auto gradients =
          y.backward(Tensor<Cpu, y.rank>::from(op::Random{.shape = y.shape()}.generate().cast(dtype)) - 0.5);
      return std::vector{y.data(), function(leaves.inner()...).data(), gradients.at(leaves).data()...};
    };
    return with_gradients(inputs.to(dtype).require_grad()...);
  };
  const std::vector<TensorData> expected = [&] {
    const WithThreads one(1);
    return results(DType::f64);
  }();
  const std::vector<TensorData> found = results(DType::f32);
  for (std::size_t i = 0; i < found.size(); ++i) {
    INFO("result " << i);
    CHECK(error_of(found[i], expected[i]) < 1e-4);
  }
}

template <std::size_t Rank>
Tensor<Training, Rank> noise(const Sizes<Rank>& sizes) {
  return Tensor<Training, Rank>::randn(sizes);
}

void for_each_activation(const auto& check) {
  const auto check_op = [&](const auto& op) {
    INFO(to_string(graph::AnyOp(op)));
    check([&]<class T>(T x) { return call<T>(op, std::move(x)); });
  };
  using enum ActivationKind;
  for (const ActivationKind kind : {relu, leaky_relu, elu, gelu, silu, softplus}) check_op(op::Activation{kind});
  check_op(op::Hardtanh{-0.5, 2});
  check_op(op::GeluTanh{});
}

}  // namespace

TEST_CASE("convs are right at sizes that take the tuned kernels", "[cpu]") {
  seed(Catch::getSeed());
  const WithThreads threads(GENERATE(1, 3));
  const auto check = [](const Shape& x, const Shape& weight, const ConvOptions<2>& options) {
    INFO(to_string(x) << " " << to_string(weight));
    check_against_f64([&](const auto& in, const auto& w, const auto& bias) { return conv2d(in, w, bias, options); },
                      noise<4>(x), noise<4>(weight), noise<1>({weight[0]}));
  };
  check({5, 32, 22, 19}, {48, 32, 3, 3}, {.padding = 1});
  check({2, 37, 17, 12}, {51, 37, 3, 3}, {.padding = {{0, 3}, {2, 0}}});
  check({6, 150, 7, 8}, {135, 150, 3, 3}, {.padding = 1});
  check({3, 3, 40, 37}, {20, 3, 7, 7}, {.stride = 2, .padding = 3});
  check({2, 70, 15, 14}, {33, 70, 3, 2}, {.stride = {2, 3}, .padding = 1, .dilation = {2, 1}});
  check({4, 24, 21, 18}, {40, 24, 5, 5}, {.padding = 2});
  check({1, 70, 9, 10}, {90, 70, 7, 4}, {.padding = {{3, 1}, {0, 5}}});
  check({9, 1, 28, 30}, {32, 1, 3, 3}, {.padding = 1});
  check({2, 2, 9, 31}, {17, 2, 2, 4}, {.stride = {1, 5}, .padding = {{0, 0}, {7, 2}}, .dilation = {1, 2}});
  check({1, 300, 5, 5}, {290, 300, 1, 1}, {.stride = 2});
  check({2, 40, 13, 11}, {40, 1, 3, 3}, {.padding = 1, .groups = 40});
  check({2, 19, 13, 11}, {19, 1, 5, 3}, {.stride = {2, 1}, .padding = 2, .dilation = {1, 2}, .groups = 19});
  check_against_f64([](const auto& in, const auto& w) { return conv3d(in, w, {.padding = 1}); },
                    noise<5>({2, 20, 6, 12, 11}), noise<5>({32, 20, 3, 3, 3}));
  check_against_f64([](const auto& in, const auto& w) { return conv3d(in, w, {.padding = 2}); },
                    noise<5>({2, 16, 3, 12, 11}), noise<5>({32, 16, 2, 5, 6}));
}

TEST_CASE("matrix products and reductions are right when they are blocked and shared out", "[cpu]") {
  const WithThreads threads(GENERATE(2, 3));
  for (const auto& [rows, depth, columns] : {std::array{300, 280, 270},
                                             {5, 9000, 7},
                                             {700, 33, 20},
                                             {9, 600, 130},
                                             {1, 787, 131},
                                             {3, 555, 301},
                                             {70, 50, 1},
                                             {260, 512, 768},
                                             {500, 700, 170},
                                             {400, 1700, 90},
                                             {770, 780, 790}}) {
    check_against_f64([](const auto& x, const auto& w) { return linear(x, w); }, noise<2>({rows, depth}),
                      noise<2>({columns, depth}));
  }
  const auto x = noise<3>({40, 3, 1100});
  check_against_f64([](const auto& in) { return sum(in, 0) + max(in, {0, 1}) + mean(in); }, x);
  CHECK(error_of(flatten(transpose(x, 0, 2)).data(), x.data().permute({2, 1, 0}).reshape({1100, 120})) == 0);
}

TEST_CASE("a deep weight gives the same bits before and after its packed copy is kept", "[cpu]") {
  const WithThreads threads(GENERATE(1, 2, 3));
  const auto x = Tensor<Cpu, 2>::randn({GENERATE(20, 300, 600), 1700});
  const auto weight = Tensor<Cpu, 2>::randn({200, 1700});
  const std::vector<float> first = linear(x, weight).to_vector();
  CHECK(linear(x, weight).to_vector() == first);
}

TEST_CASE("each of a few rows gets the same bits from a linear layer as it does alone", "[cpu]") {
  const WithThreads threads(3);
  const std::int64_t rows = GENERATE(2, 3, 7);
  const auto x = Tensor<Cpu, 2>::randn({rows, 333});
  const auto weight = Tensor<Cpu, 2>::randn({GENERATE(1, 17, 515), 333});
  const auto together = linear(x, weight);
  for (std::int64_t i = 0; i < rows; ++i)
    CHECK(select(together, 0, i).to_vector() == linear(select(x, 0, i), weight).to_vector());
}

TEST_CASE("threads draw the dropout mask that one generator would", "[cpu]") {
  const WithThreads threads(3);
  const auto x = Tensor<Cpu, 3>::ones({7, 1001, 5});
  const op::DropoutMask mask{.p = GENERATE(0.0, 0.3, 1.0), .by_channel = GENERATE(false, true), .seed = 5};
  CHECK(call<Tensor<Cpu, 3>>(mask, x).to_vector() == mask.generate(x.meta()).to_vector<float>());
}

TEST_CASE("softmax and cross-entropy are right on long lines and on channels-last pictures", "[cpu]") {
  const WithThreads threads(3);
  check_against_f64([](const auto& x) { return softmax(x, 1) * 10 + log_softmax(x, 1); }, noise<2>({50, 1003}) * 20);
  check_against_f64(
      []<class B>(const Tensor<B, 4>& x) {
        const auto labels = reshape(remainder(arange<B>(2 * 9 * 8), 5), {2, 9, 8});
        return cross_entropy<Reduction::sum>(permute(x, {0, 3, 1, 2}), labels, {.ignore_index = 3});
      },
      noise<4>({2, 9, 8, 5}));
}

TEST_CASE("exp and sigmoid are right at the ends of f32", "[cpu]") {
  const auto x = Tensor<Cpu, 1>::from({-HUGE_VAL, -1e30F, -110, 88.5F, 89, 1e30F, HUGE_VAL}, {7});
  const Floats powers = exp(x).to_vector();
  CHECK(powers == Floats{0, 0, 0, powers[3], INFINITY, INFINITY, INFINITY});
  CHECK(powers[3] == Approx(std::exp(88.5)));
  CHECK(sigmoid(x).to_vector() == Floats{0, 0, 0, 1, 1, 1, 1});
  CHECK(isnan(exp(Tensor<Cpu, 1>::full({1}, NAN))).item());
}

TEST_CASE("fused chains of conv, norm, residual, ReLU and pool equal their steps", "[cpu]") {
  seed(1);
  const WithThreads threads(GENERATE(1, 3));
  const auto x = noise<4>({3, 20, 11, 12});
  const auto weight = noise<4>({20, 20, 3, 3}) / 10;
  const auto scale = noise<1>({20});
  check_against_f64(
      [](const auto& in, const auto& w, const auto& s) {
        const auto block = relu(batch_norm(conv2d(in, w, {.padding = 1}), s, s).output + in);
        return max_pool2d(relu(group_norm(block, 5, s, s)), {.kernel_size = 3, .stride = 2, .padding = 1}) +
               mean(block);
      },
      x, weight, scale);
  check_against_f64(
      [](const auto& in, const auto& w, const auto& s) {
        return relu(in + batch_norm_inference(conv2d(relu(relu(in)), w, s, {.padding = 1}), s, s, s, s * s + 1));
      },
      x, weight, scale);
}

TEST_CASE("each activation is right element by element, near 0 and far from it", "[cpu]") {
  Floats values;
  for (int i = -400; i <= 400; ++i) values.push_back(static_cast<float>(std::sinh(i / 25.0) / 1000));
  const auto x = Tensor<Training, 1>::from(values, {values.size()});
  for_each_activation([&](const auto& function) {
    const auto results = [&](DType dtype) {
      const auto leaf = x.to(dtype).require_grad();
      const auto y = function(leaf);
      return std::pair(y.inner().to(DType::f64), sum(y).backward().at(leaf).to(DType::f64));
    };
    const auto [found, found_slope] = results(DType::f32);
    const auto [expected, expected_slope] = results(DType::f64);
    const auto scale = abs(x.inner().to(DType::f64)) + abs(expected) + 1e-30;
    CHECK(item<double>(max(abs(found - expected) / scale)) < 1e-6);
    CHECK(item<double>(max(abs(found_slope - expected_slope))) < 3e-6);
    CHECK(all(isnan(function(Tensor<Cpu, 1>::full({19}, NAN)))).item());
  });
}

TEST_CASE("a bias, a residual and any activation ride on each kind of product and conv", "[cpu]") {
  seed(1);
  const WithThreads threads(3);
  for_each_activation([](const auto& function) {
    const auto check = [](const auto& layer, const auto&... inputs) {
      CHECK(error_of(layer(inputs.inner()...).data(), layer(inputs.inner().to(DType::f64)...).data()) < 1e-4);
    };
    // Dot products, a kept weight that is split by rows and by columns, the transposed product, and a plain one.
    for (const auto& [rows, depth, columns] :
         {std::array{2, 70, 531}, {290, 37, 123}, {9, 300, 131}, {19, 523, 507}, {11, 5, 3}}) {
      check([&](const auto& x, const auto& w, const auto& b, const auto& r) { return function(r + linear(x, w, b)); },
            noise<3>({1, rows, depth}), noise<2>({columns, depth}) / 10, noise<1>({columns}),
            noise<3>({1, rows, columns}));
    }
    for (const auto& [size, groups] : {std::array{1, 1}, {3, 1}, {3, 2}, {3, 38}}) {
      check([&](const auto& x, const auto& w,
                const auto& b) { return function(conv2d(x, w, b, {.padding = "same", .groups = groups}) + x); },
            noise<4>({2, 38, 12, 11}), noise<4>({38, 38 / groups, size, size}) / 10, noise<1>({38}));
    }
  });
}

TEST_CASE("a depthwise conv computes the 1x1 conv before it line by line", "[cpu]") {
  seed(Catch::getSeed());
  const WithThreads threads(GENERATE(1, 3));
  const auto check = [](std::int64_t kernel, ConvOptions<2> options) {
    options.groups = 75;
    INFO(kernel << " " << to_string(options));
    const auto block = [&](const auto& x, const auto& widen, const auto& bias, const auto& filters, const auto& other) {
      return silu(conv2d(silu(conv2d(x, widen, bias) + other), filters, bias, options));
    };
    check_against_f64(block, noise<4>({2, 7, 31, 33}), noise<4>({75, 7, 1, 1}), noise<1>({75}),
                      noise<4>({75, 1, kernel, kernel}), noise<4>({2, 75, 31, 33}));
  };
  check(3, {.padding = 1});
  check(5, {.stride = 2, .padding = "same"});
  check(3, {.stride = {4, 1}, .padding = {{6, 0}, {0, 2}}, .dilation = 2});
}

TEST_CASE("a norm and ReLU6 are fused in both directions", "[cpu]") {
  seed(1);
  check_against_f64([](const auto& x, const auto& s) { return relu6(batch_norm(x, s * 4, s).output); },
                    noise<4>({3, 20, 5, 6}), noise<1>({20}));
}

TEST_CASE("recurrent layers are right when threads share the hidden units", "[cpu]") {
  const WithThreads threads(3);
  const auto check = [](auto layer) {
    const auto x = Tensor<Cpu, 3>::randn({4, 2, 5});
    const auto lengths = Tensor<Cpu, 1, Int>::from({4, 2}, {2});
    const TensorData found = layer.forward(x, {}, lengths).output.data();
    nn::walk(layer, [](const std::string&, nn::AnyParameter auto& weight) { weight.set(weight.to(DType::f64)); });
    CHECK(error_of(found, layer.forward(x.to(DType::f64), {}, lengths).output.data()) < 1e-5);
  };
  const nn::RecurrentOptions options{.input_size = 5, .hidden_size = 203, .bidirectional = true};
  check(nn::LSTM<Cpu>{options});
  check(nn::GRU<Cpu>{options});
}

TEST_CASE("chains of elementwise ops on large tensors equal their steps, in any layout", "[cpu]") {
  const auto x = noise<3>({4, 130, 130});
  const auto y = noise<3>({4, 130, 130});
  const auto long_chain = [](const auto& a, const auto& b) { return 2 / (exp(tanh(1 - a * b) * 0.5 + b - a * a) + 1); };
  check_against_f64(long_chain, x, y);
  check_against_f64([&](const auto& a, const auto& b) { return long_chain(transpose(a, 1, 2), transpose(b, 1, 2)); }, x,
                    y);
  check_against_f64([&](const auto& a, const auto& b) { return long_chain(a, transpose(b, 1, 2)); }, x, y);
  check_against_f64([](const auto& a, const auto& b) { return b - (silu(a) * b - gelu(b * 3)) * slice(a, 1, 0, 1); }, x,
                    y);
  check_against_f64(
      [](const auto& a, const auto& w) {
        const auto shared = relu(linear(a, w) + a) * 2 - 1;
        return sigmoid(linear(shared, w) * 0.1 - shared) + shared;
      },
      x, noise<2>({130, 130}));
}

TEST_CASE("a chain goes on after a conv and a norm, and a pool and its gradient meet one", "[cpu]") {
  const auto scale = noise<1>({16});
  check_against_f64(
      [](const auto& in, const auto& w, const auto& s) {
        const auto normal = batch_norm(conv2d(in, w, {.padding = 1}) * 2 - in, s, s).output;
        return max_pool2d(relu(tanh(group_norm(normal, 4, s, s) + in) * in + 0.5) * 3, {.kernel_size = 3, .stride = 2});
      },
      noise<4>({2, 16, 48, 48}), noise<4>({16, 16, 3, 3}) / 10, scale);
}

TEST_CASE("a chain is computed when it is read, into one array, from its operands as they were", "[cpu]") {
  const auto x = Tensor<Cpu, 1>::ones({1 << 17});
  const std::size_t before = detail::buffer_pool::usage().live;
  const auto y = sqrt(x * 3 + 1) * x;
  CHECK(detail::buffer_pool::usage().live - before < sizeof(float) << 10);
  const MemoryView lent = memory_of(x);
  std::fill_n(static_cast<float*>(const_cast<void*>(lent.data)), 1 << 17, 100.0F);
  CHECK(max(y).item() == 2);
}

TEST_CASE("a logarithm has the same bits whatever stands beside it", "[cpu]") {
  const auto x = Tensor<Cpu, 1>::rand({100}) + 0.01;
  const auto beside_zero = log(concat(std::vector{x, Tensor<Cpu, 1>::zeros({1})})).to_vector();
  CHECK(Floats(beside_zero.begin(), beside_zero.end() - 1) == log(x).to_vector());
  CHECK(beside_zero.back() == -std::numeric_limits<float>::infinity());
}

TEST_CASE("a chain writes over no tensor that is read again, and many sums keep few operands alive", "[cpu]") {
  const auto x = Tensor<Cpu, 1>::ones({1 << 17});
  const auto doubled = x * 2;
  const auto first = doubled + 1;
  CHECK(max((x + 0) * 5 + doubled).item() == 7);
  CHECK((max(first).item() == 3 && max(doubled).item() == 2 && max(x).item() == 1));

  std::vector<Tensor<Cpu, 1>> totals(20, x);
  const std::size_t before = detail::buffer_pool::usage().live;
  for (int round = 0; round < 4; ++round) {
    for (Tensor<Cpu, 1>& total : totals) total = std::move(total) + Tensor<Cpu, 1>::ones({1 << 17});
  }
  CHECK(detail::buffer_pool::usage().live - before <= 22 * (sizeof(float) << 17));
  CHECK(max(totals[3]).item() == 5);
}

TEST_CASE("point losses are right when threads share them", "[cpu]") {
  const auto x = noise<2>({300, 301});
  const auto target = Tensor<Training, 2>::rand({301, 300});
  check_against_f64([](const auto& a, const auto& b) { return mse_loss(a, transpose(b)); }, x, target);
  check_against_f64([](const auto& a, const auto& b) { return binary_cross_entropy_with_logits(transpose(a) * 30, b); },
                    x, target);
}

TEST_CASE("threads add up the gradients of repeated rows", "[cpu]") {
  const WithThreads threads(3);
  check_against_f64(
      []<class B>(const Tensor<B, 3>& x) { return index_select(x, 1, remainder(arange<B>(300) * 7, 45)); },
      noise<3>({2, 50, 100}));
}

TEST_CASE("work that is put off sees its operands as they were, and a packed weight follows its updates", "[cpu]") {
  auto x = Tensor<Cpu, 4>::ones({1, 16, 8, 8});
  auto weight = Tensor<Cpu, 4>::ones({16, 16, 1, 1});
  const auto pending = conv2d(x, weight);
  x = std::move(x) * 2;
  CHECK(mean(pending).item() == 16);
  weight = std::move(weight) * 3;
  CHECK(mean(conv2d(x, weight)).item() == 96);

  const auto rows = Tensor<Cpu, 2>::ones({200, 300});
  auto matrix = Tensor<Cpu, 2>::ones({70, 300});
  CHECK(mean(linear(rows, matrix)).item() == 300);
  matrix = std::move(matrix) * 2;
  CHECK(mean(linear(rows, matrix)).item() == 600);
}

TEST_CASE("large weights of bytes are not held twice, and give the same sums packed ahead or not", "[cpu]") {
  const auto bytes = [](const Shape& shape) {
    return apply<Cpu>(op::Cast{DType::u8}, apply<Cpu>(op::Random{.a = 0, .b = 256, .shape = shape}));
  };
  const Shape shape{1001, 2100};
  const Value<Cpu> first = bytes(shape);
  const Primitive<Cpu> a = bytes({7, shape[0]});
  const Primitive<Cpu> a_zero = bytes({7});
  const Primitive<Cpu> b_zero = bytes({shape[1]});
  const auto product = [&](const Primitive<Cpu>& b) {
    return Cpu::read(apply<Cpu>(op::IntegerProduct{}, a, a_zero, b, b_zero));
  };
  const TensorData expected = Cpu::read(op::IntegerProduct{}.decompose<Cpu>(a, a_zero, first, b_zero));
  std::vector<Primitive<Cpu>> weights(50);
  const bool is_transposed = GENERATE(false, true);
  CAPTURE(is_transposed);
  const TensorData stored = Cpu::read(is_transposed ? first.transpose(0, 1) : first);
  for (Primitive<Cpu>& weight : weights) {
    const Value<Cpu> copy = apply<Cpu>(op::Constant{stored});
    weight = is_transposed ? copy.transpose(0, 1) : copy;
  }

  const std::size_t before = detail::buffer_pool::usage().live;
  for (int round = 0; round < 2; ++round) {
    for (const Primitive<Cpu>& weight : weights) REQUIRE(product(weight) == expected);
  }
  if (before == 0) SKIP("under the address sanitizer, the pool counts nothing");
  const std::size_t kept = detail::buffer_pool::usage().live - before;
  CHECK(kept > 0);
  CHECK(kept < 66 << 20);
}

TEST_CASE("training gives the same bits each time, in memory that stays flat", "[cpu]") {
  const WithThreads threads(3);
  const auto train = [](int steps) {
    seed(1);
    const std::size_t live_before = detail::buffer_pool::usage().live;
    auto model = models::Cnn<Training>::make({{3, 16, 16}, 16});
    optim::Adam<Training> adam;
    for (int step = 0; step < steps; ++step)
      adam.step(model, cross_entropy(model.forward(noise<4>({16, 3, 16, 16})), arange<Training>(16)).backward());
    const std::size_t growth = detail::buffer_pool::usage().live - live_before;
    return std::pair(nn::state_dict(model), growth);
  };
  const auto short_run = train(2);
  CHECK(train(2) == short_run);
  CHECK(train(20).second == short_run.second);
}

TEST_CASE("sync finishes the work that was put off", "[cpu]") {
  const auto live = [] { return detail::buffer_pool::usage().live; };
  Cpu::sync({});
  const auto pending = relu(conv2d(Tensor<Cpu, 4>::ones({1, 1, 64, 64}), Tensor<Cpu, 4>::ones({256, 1, 1, 1})));
  const std::size_t before = live();
  Cpu::sync({});
  const std::size_t growth = live() - before;
  CHECK(mean(pending).item() == 1);
  if (live() == 0) SKIP("under the address sanitizer, the pool counts nothing");
  CHECK(growth / (1 << 20) == 4);
}

TEST_CASE("offsets are 64-bit", "[.large]") {
  constexpr std::int64_t row = (std::int64_t{1} << 31) + 8;
  if (memory_limit() < 4 * row) SKIP("this needs 4 GiB of memory");
  using Bytes = Tensor<Cpu, 2, Int>;
  const TensorOptions u8{DType::u8};
  const Bytes x =
      slice_assign(Bytes::zeros({2, row}, u8), {.dim = 1, .start = row - 2}, Bytes::from({1, 2, 3, 4}, {2, 2}, u8));
  CHECK(slice(x, 1, row - 3).to_vector() == Ints{0, 1, 2, 0, 3, 4});
  CHECK(slice(reshape(x, {-1}), 0, -3).to_vector() == Ints{0, 3, 4});
  CHECK(slice(flip(flip(x, 0), 1), 1, 0, 1).to_vector() == Ints{4, 2});
  CHECK(gather(x, 1, Bytes::from({row - 1, row - 2}, {2, 1})).to_vector() == Ints{2, 3});
}

}  // namespace kiln::test
