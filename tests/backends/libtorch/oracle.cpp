#include <torch/nn.h>
#include <torch/optim.h>
#undef CHECK  // LibTorch's logging has a macro of this name

#include "kiln/libtorch/interop.hpp"
#include "support.hpp"

namespace kiln::test {
namespace {

template <std::size_t Rank>
TensorData data_of(const at::Tensor& x) {
  return from_aten<Rank>(x).data();
}

/// Gives the twin the layer's weights by name, then compares outputs and gradients, in training and in evaluation.
template <std::size_t Rank>
void check_layer(auto layer, auto twin, const Sizes<Rank>& sizes) {
  INFO(twin->name());
  nn::walk(layer, [&](const std::string& name, nn::AnyParameter auto& parameter) {
    nn::init::normal(parameter);
    twin->named_parameters()[name].data().copy_(to_aten(parameter.inner()));
  });
  CHECK(nn::state_dict(layer).size() == twin->parameters().size() + twin->buffers().size());
  for (const bool training : {true, false}) {
    nn::set_training(layer, training);
    twin->train(training);
    const auto x = Tensor<Training, Rank>::randn(sizes).require_grad();
    const at::Tensor twin_x = to_aten(x.inner()).requires_grad_();
    const auto y = layer.forward(x);
    const at::Tensor twin_y = twin->forward(twin_x);
    const auto seed = randn_like(y.inner());
    twin_y.backward(to_aten(seed));
    CHECK(error_of(y.data(), data_of<y.rank>(twin_y)) < 1e-5);
    const auto gradients = y.backward(seed);
    CHECK(error_of(gradients.at(x).data(), data_of<Rank>(twin_x.grad())) < 1e-4);
    nn::walk(layer, [&]<nn::AnyParameter P>(const std::string& name, const P& parameter) {
      INFO(name);
      CHECK(error_of(gradients.at(parameter).data(), data_of<P::rank>(twin->named_parameters()[name].grad())) < 1e-4);
    });
    twin->zero_grad();
  }
  nn::walk(layer, [&](const std::string& name, const nn::AnyBuffer auto& buffer) {
    CHECK(error_of(buffer.get().data(),
                   data_of<decltype(buffer.get())::rank>(twin->named_buffers()[name].to(at::kFloat))) < 1e-5);
  });
}

template <class Twin>
void check_optimizer(auto optimizer, const auto& options) {
  nn::Parameter<Training, 2> weight = Tensor<Training, 2>::randn({3, 4});
  const at::Tensor twin_weight = to_aten(weight.inner()).clone().requires_grad_();
  Twin twin({twin_weight}, options);
  for (int step = 0; step < 6; ++step) {
    // The gradients come transposed and expanded, which ATen's fused Adam would misread.
    const auto slope =
        step % 2 == 0 ? transpose(Tensor<Base, 2>::randn({4, 3})) : expand(Tensor<Base, 1>::randn({4}), {3, 4});
    optimizer.step(weight, weight.backward(slope));
    twin_weight.mutable_grad() = to_aten(slope).contiguous();
    twin.step();
    auto restored = decltype(optimizer)(optimizer.options());
    restored.load_state_dict(optimizer.state_dict());
    optimizer = restored;
  }
  CHECK(error_of(weight.data(), data_of<2>(twin_weight)) < 1e-6);
}

}  // namespace

TEST_CASE("layers match LibTorch's", "[libtorch]") {
  namespace tn = torch::nn;
  using B = Training;
  check_layer<3>(nn::Linear<B>{{5, 3}}, tn::Linear(5, 3), {2, 4, 5});
  check_layer<3>(nn::Conv1d<B>{{4, 6, 3, 2, 1, 1, 2}},
                 tn::Conv1d(tn::Conv1dOptions(4, 6, 3).stride(2).padding(1).groups(2)), {2, 4, 9});
  check_layer<5>(nn::Conv3d<B>{{2, 3, {1, 2, 3}}}, tn::Conv3d(tn::Conv3dOptions(2, 3, {1, 2, 3})), {2, 2, 3, 4, 5});
  check_layer<4>(
      nn::ConvTranspose2d<B>{{4, 6, 3, 2, 1, 1, 1, 2}},
      tn::ConvTranspose2d(tn::ConvTranspose2dOptions(4, 6, 3).stride(2).padding(1).output_padding(1).groups(2)),
      {2, 4, 3, 5});
  check_layer<4>(nn::BatchNorm2d<B>{{3}}, tn::BatchNorm2d(3), {2, 3, 4, 5});
  check_layer<3>(nn::GroupNorm<B>{{2, 6}}, tn::GroupNorm(2, 6), {2, 6, 5});
  check_layer<5>(nn::InstanceNorm<B>{{3}}, tn::InstanceNorm3d(3), {2, 3, 2, 3, 4});
  check_layer<3>(nn::LayerNorm<B, 2>{{.normalized_shape = {4, 5}}}, tn::LayerNorm(tn::LayerNormOptions({4, 5})),
                 {2, 4, 5});
  check_layer<4>(nn::MaxPool2d{{3, 2, 1}}, tn::MaxPool2d(tn::MaxPool2dOptions(3).stride(2).padding(1)), {2, 3, 6, 7});
  check_layer<3>(nn::AvgPool1d{{2}}, tn::AvgPool1d(2), {2, 3, 7});
  check_layer<5>(nn::AdaptiveAvgPool3d{{2}}, tn::AdaptiveAvgPool3d(2), {1, 2, 3, 4, 5});
  check_layer<4>(nn::AdaptiveMaxPool2d{{3}}, tn::AdaptiveMaxPool2d(3), {1, 2, 4, 7});
  check_layer<4>(nn::Upsample2d{{.size = {5, 9}, .mode = InterpolateMode::linear}},
                 tn::Upsample(tn::UpsampleOptions().size(Ints{5, 9}).mode(torch::kBilinear).align_corners(false)),
                 {1, 2, 3, 4});
  check_layer<2>(nn::Sequential(nn::GELU{}, nn::ELU{}, nn::SiLU{}, nn::LeakyReLU{}, nn::Softplus{}, nn::Tanh{},
                                nn::Softmax{}, nn::Sigmoid{}, nn::LogSoftmax{}),
                 tn::Sequential(tn::GELU(), tn::ELU(), tn::SiLU(), tn::LeakyReLU(), tn::Softplus(), tn::Tanh(),
                                tn::Softmax(1), tn::Sigmoid(), tn::LogSoftmax(1)),
                 {3, 4});
  const nn::Embedding<Base> table{{5, 3}};
  const auto words = Tensor<Base, 2, Int>::uniform({2, 4}, 0, 5);
  CHECK(table.forward(words).data() == data_of<3>(torch::embedding(to_aten(table.weight), to_aten(words))));
}

TEST_CASE("losses match LibTorch's", "[libtorch]") {
  const auto x = Tensor<Base, 3>::rand({4, 3, 2});
  const auto target = Tensor<Base, 3>::rand({4, 3, 2});
  const auto labels = Tensor<Base, 2, Int>::uniform({4, 2}, 0, 3);
  const auto weight = Tensor<Base, 1>::rand({3});
  const auto same = [](const at::Tensor& loss) { return Approx(loss.item<float>()); };
  CHECK(cross_entropy(x, labels, {weight, 1, 0.1}).item() ==
        same(torch::cross_entropy_loss(to_aten(x), to_aten(labels), to_aten(weight), at::Reduction::Mean, 1, 0.1)));
  CHECK(nll_loss<Reduction::sum>(x, labels).item() ==
        same(torch::nll_loss_nd(to_aten(x), to_aten(labels), {}, at::Reduction::Sum)));
  CHECK(mse_loss(x, target).item() == same(torch::mse_loss(to_aten(x), to_aten(target))));
  CHECK(l1_loss(x, target).item() == same(torch::l1_loss(to_aten(x), to_aten(target))));
  CHECK(huber_loss(x, target, 0.2).item() ==
        same(torch::huber_loss(to_aten(x), to_aten(target), at::Reduction::Mean, 0.2)));
  CHECK(binary_cross_entropy(x, target).item() == same(torch::binary_cross_entropy(to_aten(x), to_aten(target))));
}

TEST_CASE("optimizers and clipping match LibTorch's", "[libtorch]") {
  namespace to = torch::optim;
  using B = Training;
  check_optimizer<to::SGD>(optim::SGD<B>({0.1, 0.9, 0.3, 0.1}),
                           to::SGDOptions(0.1).momentum(0.9).dampening(0.3).weight_decay(0.1));
  check_optimizer<to::SGD>(optim::SGD<B>({.lr = 0.1, .momentum = 0.9, .nesterov = true}),
                           to::SGDOptions(0.1).momentum(0.9).nesterov(true));
  check_optimizer<to::Adam>(optim::Adam<B>({.lr = 0.1, .weight_decay = 0.1}), to::AdamOptions(0.1).weight_decay(0.1));
  check_optimizer<to::AdamW>(optim::AdamW<B>({.lr = 0.1}), to::AdamWOptions(0.1));
  check_optimizer<to::RMSprop>(optim::RMSprop<B>(), to::RMSpropOptions());
  check_optimizer<to::RMSprop>(optim::RMSprop<B>({.weight_decay = 0.1, .momentum = 0.5, .centered = true}),
                               to::RMSpropOptions().weight_decay(0.1).momentum(0.5).centered(true));

  const auto x = Tensor<B, 1>::from({3, -4}, {2}).require_grad();
  auto gradients = x.backward(x);
  CHECK(optim::clip_grad_norm(gradients, 1).item() == 5);
  optim::clip_grad_value(gradients, 0.7);
  CHECK_THAT(gradients.at(x).to_vector(), Catch::Matchers::Approx(Floats{0.6F, -0.7F}));
}

TEST_CASE("TchShape converts both ways, and checks", "[libtorch]") {
  CHECK(TchShape::from({2, 3}).to_shape() == Shape{2, 3});
  CHECK(fmt::format("{}", TchShape{{2, 3}}) == "TchShape([2, 3])");
  CHECK_THROWS_WITH(TchShape{{-1}}.to_shape(), says("negative"));
  CHECK_THROWS_WITH((TchShape{{INT64_MAX, 4}}.to_shape()), says("too many"));
}

TEST_CASE("memory is exchanged without a copy, reused only if it is Kiln's alone, and channels-last after a conv",
          "[libtorch]") {
  Floats borrowed{-1, 2};
  CHECK(relu(from_aten<1>(torch::from_blob(borrowed.data(), {2}))).to_vector() == Floats{0, 2});
  CHECK(borrowed[0] == -1);
  auto own = Tensor<Base, 1>::ones({4});
  const void* memory = to_aten(own).data_ptr();
  own = relu(std::move(own));
  CHECK(to_aten(own).data_ptr() == memory);
  const nn::Conv2d<Base> conv{{1, 8, 3}};
  CHECK(to_aten(conv.forward(Tensor<Base, 4>::ones({2, 1, 6, 6}))).stride(1) == 1);
}

TEST_CASE("a conv sees what is written to a weight that came from LibTorch", "[libtorch]") {
  const at::Tensor outside = torch::ones({128, 128, 1, 1});
  const auto weight = from_aten<4>(outside);
  const auto x = Tensor<Base, 4>::ones({1, 128, 7, 7});
  for (int i = 1; i <= 4; ++i, outside.add_(1)) CHECK(mean(conv2d(x, weight)).item() == 128 * i);
}

TEST_CASE("a conv's weight gradient in f32, which may be matrix products, equals ATen's in f64", "[libtorch]") {
  const auto check = []<std::size_t Axes>(const Shape& input, const Shape& weight, const ConvOptions<Axes>& options) {
    INFO(to_string(input) << " " << to_string(weight));
    using Operand = Tensor<Base, Axes + 2>;
    const Operand x = Operand::randn(input);
    const Operand grad = Operand::randn(conv_geometry(options, {input}, {weight}).output());
    const auto gradient = [&](DType dtype) {
      return call<Operand>(op::ConvBackwardWeight<Axes>{options}, x.to(dtype), Operand::zeros(weight, {dtype}),
                           grad.to(dtype))
          .data();
    };
    CHECK(error_of(gradient(DType::f32), gradient(DType::f64)) < 1e-5);
  };
  check({3, 33, 50}, {16, 33, 3}, ConvOptions<1>{.stride = 2, .padding = "same"});
  check({7, 32, 30, 29}, {130, 32, 3, 3}, ConvOptions<2>{.padding = 1});
  check({2, 40, 70, 60}, {17, 40, 3, 3}, ConvOptions<2>{.padding = {{0, 3}, {2, 0}}});
  check({2, 35, 12, 11}, {20, 35, 2, 3}, ConvOptions<2>{.stride = {3, 2}, .dilation = {2, 3}});
  check({2, 32, 1, 4000}, {16, 32, 3, 3}, ConvOptions<2>{.padding = 1});
  check({3, 65, 50}, {16, 65, 3}, ConvOptions<1>{.stride = 2, .padding = "same"});
  check({7, 64, 20, 19}, {130, 64, 3, 3}, ConvOptions<2>{.padding = 1});
  check({2, 70, 50, 40}, {17, 70, 3, 3}, ConvOptions<2>{.padding = {{0, 3}, {2, 0}}});
  check({2, 67, 12, 11}, {20, 67, 2, 3}, ConvOptions<2>{.stride = {3, 2}, .dilation = {2, 3}});
  check({2, 64, 1, 2000}, {16, 64, 3, 3}, ConvOptions<2>{.padding = 1});
  check({3, 1, 9, 8, 7}, {16, 1, 3, 3, 3}, ConvOptions<3>{.padding = 1});
  check({1, 6, 5, 8, 7}, {18, 6, 3, 1, 2}, ConvOptions<3>{.stride = 2, .padding = 1});
}

}  // namespace kiln::test
