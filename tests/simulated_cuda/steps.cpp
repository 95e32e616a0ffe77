// What a training step asks of a GPU. A change that makes these counts fall should lower the limits too.

#include "kiln/models.hpp"
#include "on_gpu.hpp"

namespace kiln::test {
namespace {

using Ids = Tensor<Dynamic, 2, Int>;

TensorData random_ids(const Shape& shape, std::int64_t limit) {
  return op::Random{Distribution::integers, 0, static_cast<double>(limit), 1, shape, DType::i64}.generate();
}

/// Those of a step after the first, which makes the optimizer's state. It does not read the loss.
template <class Input>
Counts counts_of_step(auto model, const TensorData& input) {
  optim::Adam<Dynamic> adam;
  for (int step = 0; step < 2; ++step) {
    take_counts();
    const auto logits = model.forward(Input::from(input));
    const auto rows = reshape(logits, {-1, logits.size(-1)});
    adam.step(model, cross_entropy(rows, Tensor<Dynamic, 1, Int>::from(random_ids({rows.size(0)}, 5))).backward());
  }
  Counts counts = take_counts();
  for (const auto& [name, count] : counts.kernels) UNSCOPED_INFO(name << ": " << count);
  return counts;
}

struct Limits {
  int launches;
  int casts;
  int uploads;
};

void check_within(const Counts& counts, const Limits& limits) {
  CHECK(counts.launches() <= limits.launches);
  CHECK(counts.casts <= limits.casts);
  CHECK(counts.uploads <= limits.uploads);
  CHECK(counts.waits == 0);
}

void check_both_passes(const Counts& counts, const std::string& kernel, int layers) {
  CAPTURE(kernel);
  CHECK(counts.of(kernel) == layers);
  CHECK(counts.of(kernel + "_backward") == layers);
}

const std::string flash = "_scaled_dot_product_flash_attention";
const std::string efficient = "_scaled_dot_product_efficient_attention";

}  // namespace

TEST_CASE("a step of ResNet-50 never waits, and its batch norms are cuDNN's", "[cuda]") {
  const bool is_mixed = GENERATE(false, true);
  const RunningOn gpu(Device::cuda(), is_mixed ? DType::bf16 : DType::f32);
  const Counts counts = counts_of_step<Tensor<Dynamic, 4>>(models::ResNet50<Dynamic>::make({{3, 32, 32}, 5}),
                                                           TensorData::full({2, 3, 32, 32}, 1, DType::f32));
  check_within(counts, is_mixed ? Limits{707, 62, 2} : Limits{642, 0, 2});
  // ATen has no use for cuDNN's batch norm in bf16.
  check_both_passes(counts, is_mixed ? "native_batch_norm" : "cudnn_batch_norm", 53);
}

TEST_CASE("a step of GPT-2 with dropout has one fused attention for each layer, at any length", "[cuda]") {
  const bool is_mixed = GENERATE(false, true);
  const RunningOn gpu(Device::cuda(), is_mixed ? DType::bf16 : DType::f32);
  const auto model = models::Gpt2<Dynamic>::make({.vocab_size = 32, .n_embd = 32, .n_layer = 2, .n_head = 2});
  const Counts counts = counts_of_step<Ids>(model, random_ids({1, 600}, 32));
  check_within(counts, is_mixed ? Limits{141, 34, 3} : Limits{106, 0, 3});
  check_both_passes(counts, is_mixed ? flash : efficient, 2);
}

TEST_CASE("a step of Llama has fused attention with grouped heads, and fused norms", "[cuda]") {
  const bool is_mixed = GENERATE(false, true);
  const RunningOn gpu(Device::cuda(), is_mixed ? DType::bf16 : DType::f32);
  const auto model = models::Llama<Dynamic>::make({.vocab_size = 32,
                                                   .hidden_size = 64,
                                                   .intermediate_size = 48,
                                                   .num_hidden_layers = 2,
                                                   .num_attention_heads = 4,
                                                   .num_key_value_heads = 2});
  const Counts counts = counts_of_step<Ids>(model, random_ids({2, 20}, 32));
  check_within(counts, is_mixed ? Limits{186, 37, 4} : Limits{156, 0, 4});
  check_both_passes(counts, is_mixed ? flash : efficient, 2);
  CHECK(counts.of("_fused_rms_norm_backward") == 5);
}

TEST_CASE("a step of the LSTM is one call to cuDNN for both layers, at any length", "[cuda]") {
  const RunningOn gpu(Device::cuda());
  const Counts counts = counts_of_step<Ids>(models::Lstm<Dynamic>::make({32, 16, 16}), random_ids({2, 100}, 32));
  check_within(counts, {36, 0, 2});
  check_both_passes(counts, "_cudnn_rnn", 1);
}

TEST_CASE("attention with a mask and dropout is fused too", "[cuda]") {
  const RunningOn gpu(Device::cuda(), DType::bf16);
  const auto x = Tensor<Dynamic, 4>::randn({2, 2, 300, 16}).require_grad();
  const auto mask = Tensor<Dynamic, 4>::randn({2, 1, 1, 300}) > 0;
  take_counts();
  const auto gradients = sum(scaled_dot_product_attention(x, x, x, mask, {.dropout_p = 0.1})).backward();
  const Counts counts = take_counts();
  check_within(counts, {25, 8, 0});
  check_both_passes(counts, efficient, 1);
}

}  // namespace kiln::test
