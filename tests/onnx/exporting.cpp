#include <onnx/checker.h>

#include "written.hpp"

namespace kiln::test {
namespace {

/// Exports `model` with an open batch and length, and compares the file with it at sizes that it was not traced at.
template <std::size_t Rank, class Model>
void check_export(const Model& model, const Shape& shape) {
  const Scratch folder;
  Dims open = shape.dims();
  open[0] = -1;
  open[Rank == 3 ? 1 : 0] = -1;
  onnx::export_model<Rank>(model, folder / "model.onnx", open);
  ::onnx::checker::check_model(folder / "model.onnx", true);
  const auto again = onnx::Model<Base>::load(folder / "model.onnx");
  for (const Shape& sizes : {shape, shape.with(0, 1)}) {
    const auto x = Tensor<Base, Rank>::randn(sizes);
    const auto expected = model.forward(x);
    CHECK(error_of(again.template forward<expected.rank>(x).data(), expected.data()) < 1e-5);
  }
}

template <Backend B>
struct PictureLayers {
  nn::Conv2d<B> down{{.in_channels = 2, .out_channels = 4, .kernel_size = 3, .stride = 2, .padding = "same"}};
  nn::GroupNorm<B> norm{{2, 4}};
  nn::ConvTranspose2d<B> up{{4, 2, 3, 2, 1, 1}};

  Tensor<B, 2> forward(const Tensor<B, 4>& x) const {
    Tensor<B, 4> y = up.forward(gelu(norm.forward(down.forward(pad2d(x, {.padding = 1, .mode = PadMode::reflect})))));
    y = avg_pool2d(interpolate(elu(y), InterpolateOptions<2>{.size = {9, 7}, .mode = InterpolateMode::linear}),
                   {.kernel_size = 2, .ceil_mode = true});
    return flatten(adaptive_avg_pool2d(y, {.output_size = 3}) + adaptive_max_pool2d(silu(y), {.output_size = 3}));
  }
};

template <Backend B>
struct SequenceLayers {
  static constexpr nn::RecurrentOptions both_ways{
      .input_size = 4, .hidden_size = 2, .num_layers = 2, .batch_first = true, .bidirectional = true};
  nn::TransformerEncoderLayer<B> block{{.d_model = 4, .nhead = 2, .dim_feedforward = 6, .batch_first = true}};
  nn::LSTM<B> lstm{both_ways};
  nn::GRU<B> gru{both_ways};

  Tensor<B, 3> forward(const Tensor<B, 3>& x) const {
    const auto lengths = maximum(sum(select(x, 2, 0) > 0, 1), 1);
    const auto turned = rope(x, arange<B>(x.size(1)), {.interleaved = true});
    const auto [output, state] = lstm.forward(block.forward(turned, {.is_causal = true}), {}, lengths);
    return gru.forward(output).output + unsqueeze(mean(sum(state.c * state.h, 0), 1, keepdim), 1);
  }
};

template <Backend B>
struct TensorFunctions {
  nn::Parameter<B, 1> scale = Tensor<B, 1>::randn({4});

  Tensor<B, 3> forward(const Tensor<B, 3>& x) const {
    const std::int64_t length = x.size(1);
    const auto rows = reshape(x * scale, {x.size(0) * length, 4});
    const auto y =
        reshape<3>(cumsum(sort(rows).values, 1) + var(rows, 1, keepdim) + log1p(abs(expm1(rows))), x.shape()) / length;
    return slice_assign(flip(y, 1), {1, length - 1, length}, logsumexp(tril(y), 1, keepdim));
  }
};

template <Backend B>
struct StepByStep {
  Tensor<B, 2> forward(const Tensor<B, 2>& x) const {
    Tensor<B, 2> y = x;
    for (std::int64_t i = 0; i < x.size(1); ++i) y = tanh(y);
    return y;
  }
};

template <Backend B>
struct FirstPart {
  std::int64_t parts;

  Tensor<B, 2> forward(const Tensor<B, 2>& x) const { return slice(x, 1, 0, x.size(1) / parts); }
};

/// Exports `function` with two open sizes, and compares the file with it at `shape`.
void check_open_export(const auto& function, const Shape& shape) {
  const Scratch folder;
  onnx::export_model(nn::Linear<Base>{{1, 1}}, folder / "a.onnx", {{"x", {1, 1, -1, -1}}},
                     [&](const auto&, const onnx::Traced& inputs) {
                       return onnx::Traced{{"y", function(Tensor<graph::Capture, 4>(inputs.at("x"))).primitive()}};
                     });
  const auto x = Tensor<Base, 4>::randn(shape);
  const auto expected = function(x);
  CHECK(error_of(onnx::Model<Base>::load(folder / "a.onnx").forward<expected.rank>(x).data(), expected.data()) < 1e-5);
}

}  // namespace

TEST_CASE("attention and diagonal export for any open size", "[onnx]") {
  for (const Shape& shape : {Shape{1, 1, 9, 2}, Shape{1, 1, 1, 30}}) {
    check_open_export([](const auto& x) { return scaled_dot_product_attention(x, x, x); }, shape);
    check_open_export([](const auto& x) { return diagonal(x); }, shape);
  }
}

TEST_CASE("a model that does something else at small sizes is not exported", "[onnx]") {
  const auto last_six = [](const auto& x) { return slice(x, 3, std::max<std::int64_t>(0, x.size(3) - 6)); };
  CHECK_THROWS_WITH(check_open_export(last_six, {1, 1, 2, 2}), says("open size"));
}

TEST_CASE("exported layers and functions compute the same at other sizes", "[onnx]") {
  check_export<4>(PictureLayers<Base>(), {3, 2, 6, 5});
  check_export<3>(SequenceLayers<Base>(), {3, 9, 4});
  check_export<3>(TensorFunctions<Base>(), {3, 9, 4});
}

TEST_CASE("a model whose use of an open size cannot be written down is refused", "[onnx]") {
  const Scratch folder;
  CHECK_THROWS_WITH(onnx::export_model<2>(StepByStep<Base>(), folder / "a.onnx", {2, -1}), says("other ops"));
  for (const std::int64_t parts : {2, 500})
    CHECK_THROWS_WITH(onnx::export_model<2>(FirstPart<Base>{parts}, folder / "a.onnx", {2, -1}),
                      says("sum of products"));
  CHECK_FALSE(std::filesystem::exists(folder / "a.onnx"));
  CHECK_NOTHROW(onnx::export_model<2>(StepByStep<Base>(), folder / "a.onnx", {-1, 3}));
}

}  // namespace kiln::test
