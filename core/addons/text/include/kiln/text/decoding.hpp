#pragma once

#include <memory>

#include "kiln/nn/key_value_cache.hpp"
#include "kiln/text/objectives.hpp"

/// A model as the search for its tokens sees it, whatever its type and backend.
namespace kiln::detail {

/// A decoder with what it has read so far of some rows of tokens.
class Decoding {
 public:
  Decoding() = default;
  Decoding(const Decoding&) = delete;
  Decoding& operator=(const Decoding&) = delete;
  virtual ~Decoding() = default;

  /// Reads `ids` [rows, T] after those of earlier calls, and gives the f32 logits [rows, vocabulary] of the next.
  virtual TensorData next_logits(const TensorData& ids) = 0;
  /// Forgets all that it has read.
  virtual void restart() = 0;
  /// Goes on with these `rows`, in this order. One may come several times.
  virtual void select_rows(const kiln::text::Tokens& rows) = 0;
};

template <class Model>
concept EncoderDecoder = requires { &Model::decode; };

template <class Model>
using KeyValueCaches = std::vector<nn::KeyValueCache<nn::BackendOf<Model>>>;

template <class Model>
Tensor<nn::BackendOf<Model>, 2, Int> ids_for(const Model& model, const TensorData& ids) {
  return Tensor<nn::BackendOf<Model>, 2, Int>::from(ids, {DType::i64, options_of_model(model).device});
}

/// `read(ids, &cache)` gives the hidden states.
template <class Model, class Cache, class Read>
class DecodingWith final : public Decoding {
  using B = nn::BackendOf<Model>;

 public:
  DecodingWith(const Model& model, Read read)
      : model_(model), read_(std::move(read)), options_{DType::i64, options_of_model(model).device} {}

  TensorData next_logits(const TensorData& ids) override {
    const Tensor<B, 3> hidden = read_(Tensor<B, 2, Int>::from(ids, options_), &cache_);
    return select(model_.token_logits(slice(hidden, 1, -1)), 1, 0).data().cast(DType::f32);
  }

  void restart() override { cache_ = {}; }

  void select_rows([[maybe_unused]] const kiln::text::Tokens& rows) override {
    if constexpr (std::same_as<Cache, KeyValueCaches<Model>>) {
      const auto chosen = Tensor<B, 1, Int>::from(rows, {rows.size()}, options_);
      for (nn::KeyValueCache<B>& layer : cache_) layer.select_rows(chosen);
    } else {
      fail("beams need a model whose cache is a KeyValueCache for each layer, as a transformer's is");
    }
  }

 private:
  const Model& model_;
  Read read_;
  TensorOptions options_;
  Cache cache_ = {};
};

/// It refers to `model`, which is a decoder.
template <class Model>
std::unique_ptr<Decoding> decoding_of(const Model& model) {
  const auto read = [&model](const auto& ids, auto* cache) { return model.hidden_states(ids, cache); };
  return std::make_unique<DecodingWith<Model, typename Model::Cache, decltype(read)>>(model, read);
}

/// The same for an encoder-decoder, whose `encode` has given `memory`.
template <class Model>
std::unique_ptr<Decoding> decoding_of(const Model& model, auto memory) {
  const auto read = [&model, memory = std::move(memory)](const auto& ids, auto* cache) {
    return model.decode(ids, memory, cache);
  };
  return std::make_unique<DecodingWith<Model, KeyValueCaches<Model>, decltype(read)>>(model, read);
}

}  // namespace kiln::detail
