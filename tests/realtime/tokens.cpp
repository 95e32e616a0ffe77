// A generated token takes the real-time path.

#include "calls.hpp"
#include "models/tiny.hpp"
#include "tokens/planned_tokens.hpp"

namespace kiln::test {
namespace {

using pretrained::AnyModel;

AnyModel tiny_decoder(const std::string& folder, nn::Quantization weights = nn::Quantization::none) {
  return AnyModel::open<Cpu>(folder, {.quantize = weights});
}

/// The logits of the last of `ids`, op by op.
TensorData read_by_ops(const AnyModel& model, const Ints& ids, detail::DynamicCaches& caches) {
  const auto given = Tensor<pretrained::Dynamic, 2, Int>::from(ids, {1, ids.size()});
  return pretrained::Dynamic::read(select(model.module().cached_logits(given, caches), 1, -1));
}

}  // namespace

TEST_CASE("a decoder reads a token with no allocation, lock or system call", "[realtime]") {
  const std::string name = GENERATE("llama", "gpt2", "qwen3");
  const auto weights = GENERATE(nn::Quantization::none, nn::Quantization::int8, nn::Quantization::int4);
  CAPTURE(name, weights);
  const CopiedModel folder(name);
  if (name == "qwen3") folder.set("max_position_embeddings", "40");
  const AnyModel model = tiny_decoder(folder.path, weights);
  const BackendScope scope = model.scope();
  detail::DynamicCaches planned;
  read_by_ops(model, {3, 1, 4}, planned);
  detail::DynamicCaches eager = planned;
  const std::unique_ptr<detail::TokenPlan> plan = detail::prepare_tokens(model.module(), planned);

  const Calls calls = count_calls([&] { plan->run(5, 3); });
  CHECK(calls.allocations == 0);
  CHECK(calls.locks == 0);
  CHECK(calls.system_calls == 0);

  const std::int64_t context = model.module().context_length();
  for (std::int64_t position = 3; position < context; ++position) {
    const TensorData expected = read_by_ops(model, {position % 11}, eager);
    REQUIRE(plan->takes(position));
    const std::span<const float> logits = plan->run(position % 11, position);
    CHECK(error_of(TensorData::from(Floats(logits.begin(), logits.end()), expected.shape()), expected) < 1e-5);
  }
  CHECK_FALSE(plan->takes(context));
}

TEST_CASE("tokens are right while a cache grows, is cut short, and outgrows a window", "[realtime]") {
  const CopiedModel folder(GENERATE("llama", "mistral"));
  folder.set("max_position_embeddings", "700");
  const AnyModel model = tiny_decoder(folder.path);
  const BackendScope scope = model.scope();
  const std::unique_ptr<detail::Decoding> decoding = model.module().start_decoding({});
  Ints tokens;
  const auto extend_to = [&](std::size_t length) {
    TensorData logits;
    while (tokens.size() < length) {
      tokens.push_back(static_cast<std::int64_t>((tokens.size() * 7 + length) % 13));
      logits = decoding->logits_after(tokens);
    }
    detail::DynamicCaches fresh;
    CHECK(error_of(logits, read_by_ops(model, tokens, fresh)) < 1e-4);
  };
  extend_to(3);
  extend_to(600);
  tokens.resize(2);
  extend_to(40);
  extend_to(700);
  tokens.push_back(1);
  CHECK_THROWS_WITH(decoding->logits_after(tokens), says("context holds 700"));
}

TEST_CASE("generation reads its tokens by that plan", "[realtime]") {
  const AnyModel model = tiny_decoder(tiny("llama"));
  const BackendScope scope = model.scope();
  const std::unique_ptr<detail::Decoding> decoding = model.module().start_decoding({});
  const Ints tokens{3, 1, 4, 1, 5, 9};
  decoding->logits_after(std::span(tokens).first(3));
  decoding->logits_after(std::span(tokens).first(4));
  decoding->logits_after(std::span(tokens).first(5));
  // The list of tokens and the copy of the logits have a few. Op by op, each layer has hundreds.
  CHECK(count_calls([&] { decoding->logits_after(tokens); }).allocations < 30);
}

}  // namespace kiln::test
