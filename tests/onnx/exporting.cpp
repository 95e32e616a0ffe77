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
    y = fmod(pad2d(y, {.padding = 2, .mode = PadMode::circular}), y.full({1, 1, 1, 1}, 0.75));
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
struct TokenReader {
  nn::Embedding<B> table{{3, 4}};
  nn::LSTM<B> lstm{{.input_size = 4, .hidden_size = 2}};

  Tensor<B, 3> forward(const Tensor<B, 2, Int>& ids) const { return lstm.forward_tokens(table, ids).output; }
};

template <Backend B>
struct TensorFunctions {
  nn::Parameter<B, 1> scale = Tensor<B, 1>::randn({4});

  Tensor<B, 3> forward(const Tensor<B, 3>& x) const {
    const auto length = x.size(1);
    const auto rows = reshape(x * scale, {x.size(0) * length, 4});
    const auto y =
        reshape<3>(cumsum(sort(rows).values, 1) + var(rows, 1, keepdim) + log1p(abs(expm1(rows))), x.shape()) / length;
    return slice_assign(flip(y, 1), {1, length - 1, length}, logsumexp(tril(y), 1, keepdim));
  }
};

template <Backend B>
struct Energy {
  nn::Linear<B> first{{1, 8}};
  nn::LayerNorm<B> norm{{8}};
  nn::Linear<B> last{{8, 1}};

  Tensor<B, 3> forward(const Tensor<B, 3>& distances) const {
    return last.forward(softmax(silu(norm.forward(first.forward(distances))), -1));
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
  const auto found = onnx::Model<Base>::load(folder / "a.onnx").forward<expected.rank>(x);
  CHECK(error_of(found.data(), expected.data()) < 1e-5);
}

}  // namespace

TEST_CASE("attention and diagonal export for any open size", "[onnx]") {
  for (const Shape& shape : {Shape{1, 1, 9, 2}, Shape{1, 1, 1, 30}}) {
    check_open_export([](const auto& x) { return scaled_dot_product_attention(x, x, x); }, shape);
    check_open_export([](const auto& x) { return diagonal(x); }, shape);
  }
}

TEST_CASE("a size that is clamped exports with sym_max, and is refused by name with std::max", "[onnx]") {
  for (const Shape& shape : {Shape{1, 1, 2, 2}, Shape{1, 1, 1, 30}})
    check_open_export([](const auto& x) { return slice(x, 3, sym_max(0, x.size(3) - 6)); }, shape);
  const auto last_six = [](const auto& x) { return slice(x, 3, std::max<std::int64_t>(0, x.size(3) - 6)); };
  CHECK_THROWS_WITH(check_open_export(last_six, {1, 1, 2, 2}), says("open size size3"));
}

TEST_CASE("an exported model refuses the sizes at which it would take another branch", "[onnx]") {
  const auto by_length = [](const auto& x) { return x.size(3) > 3 ? x * 2 : x * 3; };
  check_open_export(by_length, {1, 1, 2, 4});
  CHECK_THROWS_WITH(check_open_export(by_length, {1, 1, 2, 3}), says("the model needs size3 >= 4"));
}

TEST_CASE("an exported model checks its sizes also where only they decide the output", "[onnx]") {
  const auto of_length = []<class B>(const Tensor<B, 4>& x) {
    return arange<B, Float>(x.size(3)) * (x.size(3) > 4 ? 1 : 2);
  };
  check_open_export(of_length, {1, 1, 1, 5});
  CHECK_THROWS_WITH(check_open_export(of_length, {1, 1, 1, 3}), says("the model needs size3 >= 5"));
}

TEST_CASE("an exported model refuses two values for one open size", "[onnx]") {
  const Scratch folder;
  onnx::export_model(nn::Linear<Base>{{1, 1}}, folder / "a.onnx", {{"a", {-1}}, {"b", {-1}}},
                     [](const auto&, const onnx::Traced& inputs) {
                       const Tensor<graph::Capture, 1> a(inputs.at("a"));
                       const Tensor<graph::Capture, 1> b(inputs.at("b"));
                       return onnx::Traced{{"y", (sum(a) + sum(b) / b.size(0)).primitive()}};
                     });
  const auto model = onnx::Model<Base>::load(folder / "a.onnx");
  const auto run = [&](const Floats& a, const Floats& b) {
    return Base::read(model.run({{"a", vector_of(a).primitive()}, {"b", vector_of(b).primitive()}}).at("y"))
        .item<float>();
  };
  CHECK(run({1, 2}, {3, 5}) == 7);
  CHECK_THROWS_WITH(run({1}, {3, 5}), says("needs one batch in 'a' and 'b'"));
}

TEST_CASE("a model of forces exports, for any number of atoms", "[onnx]") {
  const auto forces = [](const auto& model, const auto& given) {
    const auto positions = given.require_grad();
    const auto offsets = unsqueeze(positions, 1) - unsqueeze(positions, 0);
    const auto distances = sqrt(sum(offsets * offsets, 2, keepdim) + 0.1);
    return -sum(model.forward(distances)).backward().at(positions);
  };
  const Energy<Base> energy;
  const Scratch folder;
  onnx::export_model(energy, folder / "a.onnx", {{"x", {-1, 3}}}, [&](const auto& twin, const onnx::Traced& inputs) {
    const auto x = Tensor<Autodiff<graph::Capture>, 2>::from_inner(Tensor<graph::Capture, 2>(inputs.at("x")));
    return onnx::Traced{{"y", forces(outer(twin), x).primitive()}};
  });
  ::onnx::checker::check_model(folder / "a.onnx", true);
  for (const std::int64_t atoms : {2, 5}) {
    const auto x = Tensor<Base, 2>::randn({atoms, 3});
    CHECK(error_of(onnx::Model<Base>::load(folder / "a.onnx").forward(x).data(),
                   forces(outer(energy), Tensor<Training, 2>::from_inner(x)).data()) < 1e-4);
  }
}

TEST_CASE("exported layers and functions compute the same at other sizes", "[onnx]") {
  check_export<4>(PictureLayers<Base>(), {3, 2, 6, 5});
  check_export<3>(SequenceLayers<Base>(), {3, 9, 4});
  check_export<3>(TensorFunctions<Base>(), {3, 9, 4});
}

TEST_CASE("an LSTM on many tokens exports as ONNX's operator", "[onnx]") {
  const Scratch folder;
  onnx::export_model<2, Int>(TokenReader<Base>(), folder / "a.onnx", {2, 30});
  CHECK(onnx::Model<Base>::load(folder / "a.onnx").graph.value.operator_counts().at("LSTM") == 1);
}

TEST_CASE("a quotient of an open size exports", "[onnx]") {
  const Scratch folder;
  for (const std::int64_t parts : {2, 500}) {
    onnx::export_model<2>(FirstPart<Base>{parts}, folder / "a.onnx", {2, -1});
    for (const std::int64_t length : {1, 7, 1001}) {
      const auto y = onnx::Model<Base>::load(folder / "a.onnx").forward(Tensor<Base, 2>::ones({2, length}));
      CHECK(y.shape() == Shape{2, length / parts});
    }
  }
}

TEST_CASE("a model whose use of an open size cannot be written down is refused", "[onnx]") {
  const Scratch folder;
  CHECK_THROWS_WITH(onnx::export_model<2>(StepByStep<Base>(), folder / "a.onnx", {2, -1}), says("open size length"));
  CHECK_FALSE(std::filesystem::exists(folder / "a.onnx"));
  CHECK_NOTHROW(onnx::export_model<2>(StepByStep<Base>(), folder / "a.onnx", {-1, 3}));
}

}  // namespace kiln::test
