#pragma once

#include <memory>

#include "kiln/nn/key_value_cache.hpp"
#include "kiln/text/objectives.hpp"

/// A model as the search for its tokens sees it, whatever its type and backend.
namespace kiln::detail {

/// A decoder with what it has read so far of some rows of tokens. All logits are f32 [rows, vocabulary].
class Decoding {
 public:
  Decoding() = default;
  Decoding(const Decoding&) = delete;
  Decoding& operator=(const Decoding&) = delete;
  virtual ~Decoding() = default;

  /// The logits after `tokens`, which are one whole row. What they share with those of the last call is not read again.
  TensorData logits_after(std::span<const std::int64_t> tokens);
  /// How many tokens that call did not have to read.
  std::int64_t reused_tokens() const { return reused_; }

  /// Whether `start_rows` works.
  virtual bool can_join_rows() const = 0;
  /// The logits after each of `prompts`, which then are its rows.
  TensorData start_rows(const std::vector<kiln::text::Tokens>& prompts);
  /// Goes on with the `rows` of these numbers, of which one may come several times, and gives each its one of `ids`.
  TensorData continue_rows(const kiln::text::Tokens& rows, const kiln::text::Tokens& ids);

 protected:
  /// Reads `ids` [rows, T] after those of earlier calls.
  virtual TensorData read(const TensorData& ids) = 0;
  /// Forgets all but the first `count` tokens, or all if it can do no better. Returns how many it has kept.
  virtual std::int64_t truncate(std::int64_t count) = 0;
  virtual void select_rows(const kiln::text::Tokens& rows) = 0;
  /// Calls `read_row` with each number below `count`, and makes one batch of what it has read after each.
  virtual void join_rows(std::size_t count, const std::function<void(std::size_t)>& read_row) = 0;

 private:
  /// What it has read, while that is one row.
  kiln::text::Tokens known_;
  std::int64_t reused_ = 0;
  std::size_t row_count_ = 1;
};

template <class Model>
using KeyValueCaches = std::vector<nn::KeyValueCache<nn::BackendOf<Model>>>;

template <class Model>
Tensor<nn::BackendOf<Model>, 2, Int> ids_for(const Model& model, const TensorData& ids) {
  return Tensor<nn::BackendOf<Model>, 2, Int>::from(ids, {DType::i64, options_of_model(model).device});
}

/// A faster way for a decoder to read one more token into its `Cache`.
template <class Cache>
class TokenShortcut {
 public:
  TokenShortcut() = default;
  TokenShortcut(const TokenShortcut&) = delete;
  TokenShortcut& operator=(const TokenShortcut&) = delete;
  virtual ~TokenShortcut() = default;

  /// The logits [1, vocabulary], or nothing if the model must read this one itself.
  virtual std::optional<TensorData> read(std::int64_t id, Cache& cache) = 0;
  /// Comes before anything else changes the cache.
  virtual void let_go() = 0;
};

/// `read(ids, &cache)` gives the hidden states.
template <class Model, class Cache, class Read>
class DecodingWith final : public Decoding {
  using B = nn::BackendOf<Model>;
  static constexpr bool has_keys_and_values = std::same_as<Cache, KeyValueCaches<Model>>;
  static constexpr bool joins_rows = requires { requires Model::reads_joined_caches; };

 public:
  DecodingWith(const Model& model, Read read, std::unique_ptr<TokenShortcut<Cache>> shortcut = nullptr)
      : model_(model),
        read_(std::move(read)),
        shortcut_(std::move(shortcut)),
        options_{DType::i64, options_of_model(model).device} {}

  bool can_join_rows() const override { return joins_rows; }

 protected:
  TensorData read(const TensorData& ids) override {
    if (shortcut_ != nullptr && ids.shape().numel() == 1) {
      if (std::optional<TensorData> logits = shortcut_->read(ids.item<std::int64_t>(), cache_))
        return std::move(*logits);
    } else {
      end_shortcut();
    }
    const Tensor<B, 3> hidden = read_(Tensor<B, 2, Int>::from(ids, options_), &cache_);
    return select(model_.token_logits(slice(hidden, 1, -1)), 1, 0).data().cast(DType::f32);
  }

  std::int64_t truncate([[maybe_unused]] std::int64_t count) override {
    end_shortcut();
    if constexpr (has_keys_and_values) {
      for (nn::KeyValueCache<B>& layer : cache_) layer.truncate(count);
      if (count > 0) return count;
    }
    cache_ = {};
    return 0;
  }

  void select_rows([[maybe_unused]] const kiln::text::Tokens& rows) override {
    end_shortcut();
    if constexpr (has_keys_and_values) {
      const auto chosen = Tensor<B, 1, Int>::from(rows, {rows.size()}, options_);
      for (nn::KeyValueCache<B>& layer : cache_) layer.select_rows(chosen);
    } else {
      fail("beams need a model whose cache is a KeyValueCache for each layer, as a transformer's is");
    }
  }

  void join_rows([[maybe_unused]] std::size_t count,
                 [[maybe_unused]] const std::function<void(std::size_t)>& read_row) override {
    if constexpr (joins_rows) {
      std::vector<KeyValueCaches<Model>> by_layer;
      for (std::size_t row = 0; row < count; ++row) {
        read_row(row);
        end_shortcut();
        by_layer.resize(cache_.size());
        for (std::size_t i = 0; i < cache_.size(); ++i) by_layer[i].push_back(cache_[i]);
      }
      for (std::size_t i = 0; i < cache_.size(); ++i)
        cache_[i] = nn::KeyValueCache<B>::joined(std::exchange(by_layer[i], {}));
    } else {
      fail("the model writes one text at a time");
    }
  }

 private:
  void end_shortcut() {
    if (shortcut_ != nullptr) shortcut_->let_go();
  }

  const Model& model_;
  Read read_;
  std::unique_ptr<TokenShortcut<Cache>> shortcut_;
  TensorOptions options_;
  Cache cache_ = {};
};

/// It refers to `model`, which is a decoder.
template <class Model>
std::unique_ptr<Decoding> decoding_of(const Model& model,
                                      std::unique_ptr<TokenShortcut<typename Model::Cache>> shortcut = nullptr) {
  const auto read = [&model](const auto& ids, auto* cache) { return model.hidden_states(ids, cache); };
  return std::make_unique<DecodingWith<Model, typename Model::Cache, decltype(read)>>(model, read, std::move(shortcut));
}

/// The same for an encoder-decoder, whose `encode` has given `memory`.
template <EncoderDecoder Model>
std::unique_ptr<Decoding> decoding_of(const Model& model, auto memory) {
  const auto read = [&model, memory = std::move(memory)](const auto& ids, auto* cache) {
    return model.decode(ids, memory, cache);
  };
  return std::make_unique<DecodingWith<Model, KeyValueCaches<Model>, decltype(read)>>(model, read);
}

}  // namespace kiln::detail
