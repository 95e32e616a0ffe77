#pragma once

#include <algorithm>

#include "kiln/tensor/index.hpp"
#include "kiln/tensor/view.hpp"

namespace kiln::detail {
struct CacheAccess;
}

namespace kiln::nn {

/// The keys and values that one attention layer has seen of a sequence. It grows in place, and a copy is independent.
template <class B>
class KeyValueCache {
 public:
  /// How many positions it holds.
  std::int64_t size() const { return size_; }
  /// The same, which stays open while a token is traced for all positions.
  SizeOf<B> sym_size() const { return size_; }

  /// Adds `keys` [N, H, T, E] and `values` [N, H, T, V], and returns all so far, [N, H, size(), ...]. Drop the results
  /// before the next call, or that call has to copy the cache.
  std::pair<Tensor<B, 4>, Tensor<B, 4>> append(Tensor<B, 4> keys, Tensor<B, 4> values) {
    const SizeOf<B> end = size_ + keys.size(2);
    detail::require(keys.shape().before(3) == values.shape().before(3),
                    "KeyValueCache: the keys {} and the values {} may differ only in their last size", keys.shape(),
                    values.shape());
    detail::require(size_ == 0 || (continues(keys_, keys) && continues(values_, values)),
                    "KeyValueCache: it holds keys {} and values {}, which {} and {} do not continue",
                    keys_.meta().with(keys_.shape().with(2, size_)), values_.shape().with(2, size_), keys.meta(),
                    values.shape());
    write(keys_, std::move(keys), end);
    write(values_, std::move(values), end);
    size_ = end;
    return {slice(keys_, 2, 0, end), slice(values_, 2, 0, end)};
  }

  /// Forgets all but the first `count` positions.
  void truncate(std::int64_t count) { size_ = std::clamp<std::int64_t>(count, 0, size_); }

  /// The caches of several sequences as one batch. Shorter ones get padding at their start, so that all end together.
  static KeyValueCache joined(const std::vector<KeyValueCache>& parts) {
    KeyValueCache all;
    std::vector<std::int64_t> padding;
    std::vector<Tensor<B, 4>> keys;
    std::vector<Tensor<B, 4>> values;
    for (const KeyValueCache& part : parts) all.size_ = std::max<std::int64_t>(all.size_, part.size_);
    for (const KeyValueCache& part : parts) {
      detail::require(part.size_ > 0 && !part.padding_, "KeyValueCache: one that is empty or padded cannot be joined");
      padding.insert(padding.end(), part.keys_.size(0), all.size_ - part.size_);
      keys.push_back(part.padded_to(all.size_, part.keys_));
      values.push_back(part.padded_to(all.size_, part.values_));
    }
    all.keys_ = concat(keys, 0);
    all.values_ = concat(values, 0);
    all.padding_ = Tensor<B, 1, Int>::from(padding, {padding.size()}, {.device = all.keys_.device()});
    return all;
  }

  /// [N]: how many positions at the start of each row are such padding, which attention must not look at.
  const std::optional<Tensor<B, 1, Int>>& padding() const { return padding_; }

  /// Keeps these `rows` of the batch, in this order. A beam search calls it when some beams take the place of others.
  void select_rows(const Tensor<B, 1, Int>& rows) {
    if (size_ == 0) return;
    // Padding that all of them have would count against the model's context.
    std::int64_t needless = 0;
    if (padding_) {
      padding_ = index_select(*padding_, 0, rows);
      needless = min(*padding_).item();
      padding_ = *padding_ - needless;
    }
    keys_ = index_select(slice(keys_, 2, needless), 0, rows);
    values_ = index_select(slice(values_, 2, needless), 0, rows);
    size_ -= needless;
  }

 private:
  friend struct detail::CacheAccess;

  Tensor<B, 4> padded_to(std::int64_t length, const Tensor<B, 4>& stored) const {
    return slice_assign(Tensor<B, 4>::zeros(stored.shape().with(2, length), stored.options()),
                        {2, length - size_, length}, slice(stored, 2, 0, size_));
  }

  static bool continues(const Tensor<B, 4>& stored, const Tensor<B, 4>& fresh) {
    return stored.meta() == fresh.meta().with(fresh.shape().with(2, stored.size(2)));
  }

  Tensor<B, 4> with_room(Tensor<B, 4> stored, const Tensor<B, 4>& like, SizeOf<B> positions) const {
    auto larger = Tensor<B, 4>::zeros(like.shape().with(2, positions), like.options());
    if (size_ == 0) return larger;
    return slice_assign(std::move(larger), {2, 0, size_}, slice(std::move(stored), 2, 0, size_));
  }

  void write(Tensor<B, 4>& stored, Tensor<B, 4> fresh, SizeOf<B> end) const {
    // A step reads the whole cache anyway, so a copy now and then costs less than the fresh pages of doubling would.
    if (size_ == 0 || end > stored.size(2)) stored = with_room(std::move(stored), fresh, end + end / 8 + 16);
    stored = slice_assign(std::move(stored), {2, size_, end}, std::move(fresh));
  }

  Tensor<B, 4> keys_;
  Tensor<B, 4> values_;
  std::optional<Tensor<B, 1, Int>> padding_;
  SizeOf<B> size_ = 0;
};

}  // namespace kiln::nn

/// For plans that read a token straight into the tensors of a cache.
struct kiln::detail::CacheAccess {
  /// The keys and the values, with their room to grow.
  template <class B>
  static std::array<Tensor<B, 4>*, 2> tensors(nn::KeyValueCache<B>& cache) {
    return {&cache.keys_, &cache.values_};
  }
  template <class B>
  static void set_size(nn::KeyValueCache<B>& cache, SizeOf<B> size) {
    cache.size_ = size;
  }
  /// Moves a cache that is not empty into tensors of its own, which hold this many `positions`.
  template <class B>
  static void reserve(nn::KeyValueCache<B>& cache, std::int64_t positions) {
    for (Tensor<B, 4>* stored : tensors(cache)) *stored = cache.with_room(*stored, *stored, positions);
  }
};
