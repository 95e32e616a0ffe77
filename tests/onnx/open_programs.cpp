// Random programs with open sizes, as graph files and as ONNX, against eager.

#include <onnx/checker.h>

#include "kiln/graph.hpp"
#include "written.hpp"

namespace kiln::test {
namespace {

constexpr std::int64_t program_channels = 2;
/// The steps before these keep every size open. The others compare one, or read it as a plain number.
constexpr std::int64_t open_steps = 26;
constexpr std::int64_t all_steps = 29;

/// Maps [N, 2, T] to [N', 2, T'].
template <class B>
Tensor<B, 3> program_step(std::int64_t which, const Tensor<B, 3>& x) {
  const auto batch = x.size(0);
  const auto length = x.size(2);
  const auto weight = sin(reshape(arange<B, Float>(12), {program_channels, program_channels, 3}));
  switch (which) {
    case 0: return slice(x, 2, 0, (length + 1) / 2);
    case 1: return slice(x, 2, length / 3);
    case 2: return slice(x, 2, length - 4);
    case 3: return slice(x, 2, sym_max(0, length - 3), INT64_MAX, 2);
    case 4: return concat({x, flip(x, 2) * 2}, 2);
    case 5: return concat({slice(x, 0, 0, batch / 2), tanh(x)}, 0);
    case 6: return reshape(x, {1, program_channels, -1});
    case 7: return reshape(permute(x, {2, 1, 0}), {length, program_channels, batch});
    case 8: return x * cos(arange<B, Float>(length)) + arange<B, Float>(2 * length, 0, -2) / length;
    case 9: return x / length + mean(x, 0, keepdim);
    case 10: return softmax(x, 2) + cumsum(x, 0) / x.numel();
    case 11: return roll(x, length / 2 + 1, 2);
    case 12: return repeat(x, {1, 1, sym_min(batch, 2)});
    case 13: return matmul(x, tril(matmul(transpose(x), x))) / length;
    case 14: return conv1d(x, weight, {.stride = 2, .padding = 1});
    case 15: return conv1d(x, weight, {.padding = "same", .dilation = 2});
    case 16: return conv_transpose1d(x, weight, {.stride = 2, .padding = 1});
    case 17: return max_pool1d(x + arange<B, Float>(length) * 1e-2, {.kernel_size = 2, .ceil_mode = true});
    case 18: return avg_pool1d(x, {.kernel_size = 3, .stride = 2, .padding = 1});
    case 19: return interpolate(x, InterpolateOptions<1>{.size = length + batch, .mode = InterpolateMode::linear});
    case 20: return pad1d(x, {.padding = {{2, 1}}, .mode = PadMode::replicate});
    case 21: return slice_assign(x, {2, length / 2}, gelu(slice(x, 2, length / 2)));
    case 22: return x + unsqueeze(select(x, 2, length - 1), 2);
    case 23: return einsum<"nct,mct->nct">(x, x) / batch;
    case 24: return topk(x + arange<B, Float>(length) * 1e-2, (length + 1) / 2).values;
    case 25: {
      const auto heads = unsqueeze(transpose(x), 1);
      return transpose(squeeze(scaled_dot_product_attention(heads, heads, heads, {.is_causal = true}), 1));
    }
    case 26: return length > 3 ? x * 2 : -x;
    case 27: return length % 2 == 0 ? reshape(x, {2 * batch, program_channels, length / 2}) : x;
    default: return x * std::sqrt(static_cast<double>(length));
  }
}

struct RandomProgram {
  Ints steps;
  bool gives_gradient;

  template <class B>
  Tensor<B, 3> operator()(const Tensor<B, 3>& input) const {
    auto x = Tensor<Autodiff<B>, 3>::from_inner(input);
    if (gives_gradient) x = x.require_grad();
    auto y = x;
    for (const std::int64_t step : steps) y = program_step(step, y);
    return gives_gradient ? sum(sin(y)).backward().at(x) : y.inner();
  }

  bool stays_open() const { return std::ranges::max(steps) < open_steps; }
  /// The decompositions of these three backward ops need their sizes.
  bool exports_open() const {
    const auto resamples = [](std::int64_t step) { return step >= 18 && step <= 20; };
    return stays_open() && !(gives_gradient && std::ranges::any_of(steps, resamples));
  }
};

/// Each step is the first of two programs in a row, one of which gives a gradient.
RandomProgram random_program(std::int64_t seed) {
  Generator generator(static_cast<std::uint64_t>(seed));
  return {{seed / 2 % all_steps, generator.below(all_steps), generator.below(open_steps)}, seed % 2 == 1};
}

/// `run` must give the program's result at every size, or, unless `must_accept`, name one that it refuses.
void check_sizes(const RandomProgram& program, bool must_accept,
                 const std::function<TensorData(Tensor<Base, 3>)>& run) {
  for (const std::int64_t batch : {1, 3}) {
    for (const std::int64_t length : {1, 2, 3, 6, 17}) {
      INFO("batch " << batch << ", length " << length);
      const auto x = Tensor<Base, 3>::uniform({batch, program_channels, length}, -1, 1);
      const TensorData expected = program(x).data();
      TensorData found;
      try {
        found = run(x);
      } catch (const Error& error) {
        INFO(error.what());
        CHECK_FALSE(must_accept);
        CHECK_THAT(error.what(), says("needs") || says("the input 'x' is fed"));
        continue;
      }
      REQUIRE(found.shape() == expected.shape());
      CHECK(allclose(Tensor<Base, 3>::from(found), Tensor<Base, 3>::from(expected), {.rtol = 1e-3, .atol = 1e-3}));
    }
  }
}

}  // namespace

TEST_CASE("a random program in a graph file is right at every size that it takes", "[onnx][graph]") {
  for (std::int64_t seed = 0; seed < 6 * all_steps; ++seed) {
    const RandomProgram program = random_program(seed);
    INFO("seed " << seed << ", steps " << Dims(program.steps));
    graph::Recorder recorder;
    const Shape example{1 + seed % 3, program_channels, 1 + seed % 5};
    recorder.output("y", program(recorder.input_at<graph::Capture, 3>("x", {-1, program_channels, -1}, example)));
    const graph::Graph graph = graph::parse_graph(graph::graph_text(recorder.graph()));
    check_sizes(program, program.stays_open(), [&](const Tensor<Base, 3>& x) {
      return Base::read(graph::execute<Base>(graph, {{"x", x.primitive()}}).at("y"));
    });
  }
}

TEST_CASE("a random program in an ONNX file is right at every size that it takes", "[onnx]") {
  const Scratch folder;
  for (std::int64_t seed = 0; seed < 4 * all_steps; ++seed) {
    const RandomProgram program = random_program(seed);
    INFO("seed " << seed << ", steps " << Dims(program.steps));
    try {
      onnx::export_model(nn::Linear<Base>{{1, 1}}, folder / "a.onnx", {{"x", {-1, program_channels, -1}}},
                         [&](const auto&, const onnx::Traced& inputs) {
                           return onnx::Traced{{"y", program(Tensor<graph::Capture, 3>(inputs.at("x"))).primitive()}};
                         });
    } catch (const Error& error) {
      INFO(error.what());
      CHECK_FALSE(program.exports_open());
      CHECK_THAT(error.what(), says("the open size"));
      continue;
    }
    ::onnx::checker::check_model(folder / "a.onnx", true);
    const auto model = onnx::Model<Base>::load(folder / "a.onnx");
    check_sizes(program, program.exports_open(), [&](const Tensor<Base, 3>& x) { return model.forward<3>(x).data(); });
  }
}

}  // namespace kiln::test
