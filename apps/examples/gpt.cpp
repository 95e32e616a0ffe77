// A GPT from plain layers, which learns the bytes of a novel and then writes some of its own.
// Usage: example.gpt [STEPS]

#include <kiln/text.hpp>

#include "backend.hpp"

using namespace kiln;

namespace {

constexpr std::int64_t width = 64;
constexpr std::int64_t heads = 4;
constexpr std::int64_t context = 64;

template <Backend B>
struct Block {
  nn::RMSNorm<B> norm1{{width}};
  nn::Linear<B> qkv{{width, 3 * width}};
  nn::Linear<B> mix{{width, width}};
  nn::RMSNorm<B> norm2{{width}};
  nn::Linear<B> up{{width, 4 * width}};
  nn::Linear<B> down{{4 * width, width}};

  Tensor<B, 3> forward(Tensor<B, 3> x, nn::KeyValueCache<B>* cache) const {
    const std::int64_t seen = cache != nullptr ? cache->size() : 0;
    const auto positions = arange<B>(seen, seen + x.size(1));
    const auto parts = chunk(split_heads(qkv.forward(norm1.forward(x)), 3 * heads), 3, 1);
    const Tensor<B, 4> q = rope(parts[0], positions);
    Tensor<B, 4> k = rope(parts[1], positions);
    Tensor<B, 4> v = parts[2];
    if (cache != nullptr) std::tie(k, v) = cache->append(k, v);
    // With a cache, the queries are the last of the positions that the keys have.
    x += mix.forward(merge_heads(scaled_dot_product_attention(q, k, v, {.is_causal = true, .from_end = true})));
    return x + down.forward(gelu(up.forward(norm2.forward(x))));
  }
};

/// `text::NextToken` needs only `forward`. The other members are what `text::generate` needs.
template <Backend B>
struct Gpt {
  using Cache = std::array<nn::KeyValueCache<B>, 2>;

  nn::Embedding<B> embedding{{256, width}};
  std::array<Block<B>, 2> blocks = {};
  nn::RMSNorm<B> norm{{width}};
  nn::Linear<B> head{{width, 256}};

  static std::int64_t context_length() { return context; }

  Tensor<B, 3> hidden_states(const Tensor<B, 2, Int>& ids, Cache* cache = nullptr) const {
    Tensor<B, 3> x = embedding.forward(ids);
    for (std::size_t i = 0; i < blocks.size(); ++i) x = blocks[i].forward(x, cache != nullptr ? &(*cache)[i] : nullptr);
    return norm.forward(x);
  }

  Tensor<B, 3> token_logits(const Tensor<B, 3>& hidden) const { return head.forward(hidden); }
  Tensor<B, 3> forward(const Tensor<B, 2, Int>& ids) const { return token_logits(hidden_states(ids)); }
};

}  // namespace

int main(int argc, char** argv) {
  return run_example([&] {
    const auto bytes = text::Tokenizer::bytes();
    const auto [train, test] = text::Corpus::from_text(text::sample_text(), bytes).split();

    Gpt<Training> model;
    optim::AdamW<Training> optimizer{{.lr = 0.005}};
    train::Trainer trainer(model, optimizer, text::NextToken(), {.steps = argc > 1 ? std::stoi(argv[1]) : 2000});
    const auto result = trainer.fit(train.loader(context, {.batch_size = 16, .shuffle = true}), test.loader(context));

    const text::GenerateOptions options{.max_tokens = 300, .sampling = {.temperature = 0.7}, .slides = true};
    fmt::println("Anne was{}", text::generate(inner(model), bytes, "Anne was", options).text);
    // The frequencies of the letters alone give 3.1.
    return result.epochs.back().validation.at("loss") < 2.6;
  });
}
