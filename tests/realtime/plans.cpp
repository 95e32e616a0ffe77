#include <unistd.h>

#include "calls.hpp"
#include "kiln/realtime.hpp"
#include "support.hpp"

namespace kiln::test {
namespace {

/// Calls `visit` with a span of the elements.
template <class Visit>
auto with_elements(TensorData& data, const Visit& visit) {
  if (data.dtype() == DType::f32) return visit(data.mutable_values<float>());
  if (data.dtype() == DType::f64) return visit(data.mutable_values<double>());
  return visit(data.mutable_values<std::int64_t>());
}

std::vector<TensorData> all_data(const AnyTensor auto& x) { return {x.data()}; }
template <class... T>
std::vector<TensorData> all_data(const std::tuple<T...>& tensors) {
  return std::apply([](const auto&... x) { return std::vector{x.data()...}; }, tensors);
}

/// The plan is prepared for zeros. Its first run must make no call, and each run must give what the model gives.
template <class Model, class Function, class... Input>
void check_plan(Model model, const Function& function, const Input&... tensors) {
  RealtimePlan plan = prepare_realtime(model, function, zeros_like(tensors)...);
  std::vector<TensorData> given{tensors.data()...};
  std::vector<TensorData> found;
  for (const TensorMeta& meta : plan.outputs()) found.push_back(TensorData::allocate(meta.shape, meta.dtype));
  std::vector<RealtimePlan::Input> inputs;
  std::vector<RealtimePlan::Output> outputs;
  inputs.reserve(given.size());
  outputs.reserve(found.size());
  for (TensorData& x : given) inputs.push_back(with_elements(x, [](auto all) { return RealtimePlan::Input(all); }));
  for (TensorData& y : found) outputs.push_back(with_elements(y, [](auto all) { return RealtimePlan::Output(all); }));

  const Calls calls = count_calls([&] { plan.run(inputs, outputs); });
  CHECK(calls.allocations == 0);
  CHECK(calls.locks == 0);
  CHECK(calls.system_calls == 0);

  nn::set_training(model, false);
  const std::vector<TensorData> expected = all_data(function(model, tensors...));
  REQUIRE(found.size() == expected.size());
  for (int run = 0; run < 2; ++run) {
    plan.run(inputs, outputs);
    for (std::size_t i = 0; i < found.size(); ++i) CHECK(error_of(found[i], expected[i]) < 2e-5);
  }
}

const auto call_forward = [](const auto& model, const auto&... x) { return model.forward(x...); };

template <Backend B>
struct SmallMlp {
  nn::Linear<B> first{{16, 64}};
  nn::Linear<B> second{{64, 64}};
  nn::Linear<B> last{{64, 1}};

  Tensor<B, 2> forward(const Tensor<B, 2>& x) const {
    return last.forward(tanh(second.forward(relu(first.forward(x)))));
  }
};

template <Backend B>
struct DilatedConvs {
  nn::Conv1d<B> first{{.in_channels = 1, .out_channels = 20, .kernel_size = 3}};
  nn::Conv1d<B> causal{{.in_channels = 20, .out_channels = 20, .kernel_size = 3, .padding = {{8, 0}}, .dilation = 4}};
  nn::ConvTranspose1d<B> up{{20, 1, 4, 2}};

  Tensor<B, 3> forward(const Tensor<B, 3>& x) const {
    const auto y = first.forward(x);
    return up.forward(y + glu(concat({causal.forward(y), y}, 1), 1));
  }
};

template <Backend B>
struct PictureNet {
  nn::Conv2d<B> first{{.in_channels = 3, .out_channels = 8, .kernel_size = 3, .stride = 2, .padding = 1}};
  nn::BatchNorm2d<B> norm{{8}};
  nn::Conv2d<B> grouped{{.in_channels = 8, .out_channels = 12, .kernel_size = 3, .padding = "same", .groups = 4}};
  nn::GroupNorm<B> groups{{3, 12}};

  Tensor<B, 2> forward(const Tensor<B, 4>& x) const {
    const auto y = max_pool2d(silu(norm.forward(first.forward(x))), {.kernel_size = 2});
    return softmax(flatten(avg_pool2d(groups.forward(grouped.forward(y)), {.kernel_size = 2})), 1);
  }
};

/// One token attends to a cache of fixed size, into which it writes its key and value at `position`.
template <Backend B>
struct CachedAttention {
  nn::Embedding<B> embedding{{10, 16}};
  nn::RMSNorm<B> norm{{16}};
  nn::Linear<B> projection{{16, 32}};

  auto forward(const Tensor<B, 2, Int>& token, const Tensor<B, 1, Int>& position, const Tensor<B, 4>& keys,
               const Tensor<B, 4>& values) const {
    const auto parts = split(projection.forward(norm.forward(embedding.forward(token))), {16, 8, 8}, 2);
    const auto places = arange<B>(keys.size(2));
    const auto is_new = unsqueeze(places == position, 1);
    const auto new_keys = where(is_new, rope(split_heads(parts[1], 2), position), keys);
    const auto new_values = where(is_new, split_heads(parts[2], 2), values);
    const auto query = rope(split_heads(parts[0], 4), position);
    return std::tuple(scaled_dot_product_attention(query, new_keys, new_values, places <= position), new_keys,
                      new_values);
  }
};

const auto with_input_gradient = [](const auto& model, const auto& given) {
  const auto x = given.require_grad();
  const auto y = model.forward(x);
  return std::tuple(y, sum(y * y).backward().at(x));
};

}  // namespace

TEST_CASE("the counters see what an ordinary call does", "[realtime]") {
  const auto compiled = compile(SmallMlp<Cpu>());
  const auto x = Tensor<Cpu, 2>::randn({1, 16});
  for (int call = 0; call < 3; ++call) compiled.forward(x).data();
  const Calls calls = count_calls([&] { compiled.forward(x).data(); });
  CHECK(calls.allocations > 0);
  CHECK(calls.locks > 0);
  CHECK(count_calls([] { getppid(); }).system_calls == 1);
}

TEST_CASE("an MLP runs in real time, also on a batch that would fill several threads", "[realtime]") {
  check_plan(SmallMlp<Cpu>(), call_forward, Tensor<Cpu, 2>::randn({GENERATE(1, 2000), 16}));
}

TEST_CASE("convs run in real time", "[realtime]") {
  check_plan(DilatedConvs<Cpu>(), call_forward, Tensor<Cpu, 3>::randn({1, 1, 64}));
  check_plan(PictureNet<Cpu>(), call_forward, Tensor<Cpu, 4>::randn({2, 3, GENERATE(17, 130), 16}));
}

TEST_CASE("recurrent layers run in real time, with their state", "[realtime]") {
  const std::int64_t batch = GENERATE(1, 3);
  const auto x = Tensor<Cpu, 3>::randn({GENERATE(1, 5), batch, 3});
  const auto state = Tensor<Cpu, 3>::randn({4, batch, 19});
  const nn::RecurrentOptions options{.input_size = 3, .hidden_size = 19, .num_layers = 2, .bidirectional = true};
  const auto lstm_step = []<class B>(const auto& lstm, const Tensor<B, 3>& input, const auto& h, const auto& c) {
    const auto [output, next] = lstm.forward(input, nn::LSTMState<B>{h, c});
    return std::tuple(output, next.h, next.c);
  };
  check_plan(nn::LSTM<Cpu>{options}, lstm_step, x, state, state * 0.5);
  const auto step = [](const auto& layer, const auto& input, const auto& h) {
    const auto [output, next] = layer.forward(input, h);
    return std::tuple(output, next);
  };
  check_plan(nn::GRU<Cpu>{options}, step, x, state);
  check_plan(nn::RNN<Cpu>{options}, step, x, state);
}

TEST_CASE("a state may be read from and written to the same buffer", "[realtime]") {
  const nn::GRU<Cpu> gru{{.input_size = 1, .hidden_size = 8}};
  const auto step = [](const auto& layer, const auto& x, const auto& h) { return layer.forward(x, h).state; };
  RealtimePlan plan = prepare_realtime(gru, step, Tensor<Cpu, 3>::zeros({1, 1, 1}), Tensor<Cpu, 3>::zeros({1, 1, 8}));
  const Floats signal{0.5, -1, 2, 0.25};
  Floats state(8);
  for (const float& sample : signal) plan.run({std::span(&sample, 1), state}, {state});
  const TensorData expected = gru.forward(Tensor<Cpu, 3>::from(signal, {4, 1, 1})).state.data();
  CHECK(error_of(TensorData::from(state, {1, 1, 8}), expected) < 1e-5);
}

TEST_CASE("attention with a cache runs in real time", "[realtime]") {
  const auto cache = Tensor<Cpu, 4>::randn({1, 2, 37, 4});
  check_plan(CachedAttention<Cpu>(), call_forward, Tensor<Cpu, 2, Int>::from({7}, {1, 1}),
             Tensor<Cpu, 1, Int>::full({1}, GENERATE(0, 20)), cache, flip(cache, 2));
}

TEST_CASE("quantized weights and layer norms run in real time", "[realtime]") {
  nn::Sequential<nn::Embedding<Cpu>, nn::LayerNorm<Cpu>, nn::Linear<Cpu>> model{{{10, 64}}, {{64}}, {{64, 70}}};
  nn::quantize(model, GENERATE(nn::Quantization::int8, nn::Quantization::int4));
  check_plan(model, call_forward, Tensor<Cpu, 2, Int>::from({7, 0, 9}, {1, 3}));
}

TEST_CASE("a gradient by the input runs in real time", "[realtime]") {
  check_plan(SmallMlp<Training>(), with_input_gradient, Tensor<Training, 2>::randn({2, 16}));
  check_plan(DilatedConvs<Training>(), with_input_gradient, Tensor<Training, 3>::randn({1, 1, 20}));
  check_plan(PictureNet<Training>(), with_input_gradient, Tensor<Training, 4>::randn({1, 3, 16, 16}));
}

TEST_CASE("other ops and dtypes run in real time through their decompositions", "[realtime]") {
  const auto function = [](const auto&, const auto& x) {
    const auto [values, order] = sort(x, {.dim = 0, .descending = true});
    const auto mixed = slice_assign(cumsum(values, 1), {1, 1, 3}, matmul(x, transpose(slice(x, 0, 0, 2))));
    return std::tuple(mixed - var(x, 0) * max(x), order + argmin(x, 0), gather(x, 0, order - 5), x, x.to(DType::f32));
  };
  check_plan(nn::Linear<Cpu>{{1, 1}}, function, Tensor<Cpu, 2>::randn({5, 4}, {.dtype = DType::f64}));
}

TEST_CASE("an FFT of any length runs in real time", "[realtime]") {
  const auto function = [](const auto&, const auto& x) { return fft::irfft(square(fft::rfft(x))); };
  check_plan(nn::Linear<Cpu>{{1, 1}}, function, Tensor<Cpu, 2>::randn({2, GENERATE(16, 14, 74)}));
}

TEST_CASE("a real-time plan refuses a wrong buffer or index, and leaves the outputs alone", "[realtime]") {
  RealtimePlan plan = prepare_realtime(nn::Embedding<Cpu>{{4, 2}}, Tensor<Cpu, 1, Int>::zeros({1}));
  Floats y{7, 7};
  CHECK_THROWS_WITH(plan.run({Ints{4}}, {y}), says("4"));
  CHECK_THROWS_WITH(plan.run({Floats{1}}, {y}), says("input 0 is i64 [1], but its buffer has 1 elements of f32"));
  CHECK_THROWS_WITH(plan.run({Ints{1, 2}}, {y}), says("2 elements"));
  CHECK_THROWS_WITH(plan.run({Ints{1}}, {y, y}), says("1 outputs, but 2 are given"));
  CHECK(y == Floats{7, 7});
}

TEST_CASE("a model that reads values cannot be prepared", "[realtime]") {
  const auto branching = [](const auto&, const auto& x) { return sum(x).item() > 0 ? x : -x; };
  CHECK_THROWS_WITH(prepare_realtime(nn::Linear<Cpu>{{1, 1}}, branching, Tensor<Cpu, 1>::zeros({2})),
                    says("prepare_realtime") && says("reads the values"));
}

}  // namespace kiln::test
